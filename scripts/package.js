// Builds a .deb and an .rpm for compute nodes, and one of each for login nodes. Needs dpkg-deb and
// rpmbuild. It prints the paths of the first two on stdout, and all else on stderr.
// Usage: npm run package [-- --out FOLDER] [--release N] [--only deb|rpm]
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { machine, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { endOfLifeWarning } from './node-life.js';
import { stage, stageClient } from './stage.js';

const PROJECT = join(import.meta.dirname, '..');
const { version, description, license } = JSON.parse(
  readFileSync(join(PROJECT, 'package.json'), 'utf8'),
);
const CONFIG = '/etc/affinityd/affinityd.toml';

const { values: options } = parseArgs({
  options: {
    out: { type: 'string', default: join(PROJECT, 'packages') },
    release: { type: 'string', default: '1' },
    only: { type: 'string' },
  },
});
const out = resolve(options.out);

const run = (program, ...args) => execFileSync(program, args, { encoding: 'utf8', stdio: 'pipe' });
const script = (file) =>
  readFileSync(join(PROJECT, 'packaging', file), 'utf8').replace(/^#!.*\n/, '');

/** The oldest glibc on which the runtime and the addon load. */
function neededGlibc(root) {
  const files = ['node', 'build/Release/affinityd.node'].map((file) =>
    join(root, 'usr/lib/affinityd', file),
  );
  const headers = run('objdump', '-p', ...files);
  if (/NEEDED\s+lib(node|uv|icu)/.test(headers)) {
    throw new Error(
      'this Node needs shared libraries of its own; package with a build from nodejs.org',
    );
  }
  return `2.${Math.max(...[...headers.matchAll(/GLIBC_2\.(\d+)/g)].map(([, minor]) => minor))}`;
}

const DAEMON = {
  name: 'affinityd',
  description,
  stage,
  print: console.log,
  // It has all of the client's files, so a login node can become a compute node.
  debFields: ['Conflicts', 'Replaces', 'Provides'].map((field) => `${field}: affinityd-client`),
  debFiles: {
    conffiles: `${CONFIG}\n`,
    // dpkg names an earlier version also after a removal that kept the settings.
    postinst: `#!/bin/sh
[ "$1" = configure ] || exit 0
if [ -z "$2" ] || [ -e /var/lib/affinityd/removed ]; then set -- first; else set -- upgrade; fi
rm -f /var/lib/affinityd/removed
${script('after-install')}`,
    prerm: `#!/bin/sh\n[ "$1" = remove ] || exit 0\n${script('before-remove')}`,
    postrm: `#!/bin/sh
if [ "$1" = purge ]; then rm -rf /var/lib/affinityd; fi
[ "$1" = remove ] || exit 0
${script('after-remove')}mkdir -p /var/lib/affinityd && : >/var/lib/affinityd/removed
`,
  },
  rpmFields: [],
  rpmScripts: `%post
if [ "$1" = 1 ]; then set -- first; else set -- upgrade; fi
${script('after-install')}
%preun
[ "$1" = 0 ] || exit 0
${script('before-remove')}
%postun
[ "$1" = 0 ] || exit 0
${script('after-remove')}`,
  rpmFiles: ['%dir /etc/affinityd', `%config(noreplace) ${CONFIG}`, '/usr/lib/systemd/system/*'],
};

const CLIENT = {
  name: 'affinityd-client',
  description: 'The command affinityctl for login nodes, with no service',
  stage: stageClient,
  print: console.error,
  debFields: ['Conflicts: affinityd'],
  debFiles: {},
  rpmFields: ['Conflicts: affinityd'],
  rpmScripts: '',
  rpmFiles: [],
};

function buildDeb({ name, description, debFields, debFiles }, root) {
  const architecture = run('dpkg', '--print-architecture').trim();
  const control = `Package: ${name}
Version: ${version}-${options.release}
Architecture: ${architecture}
Maintainer: The affinityd project
Installed-Size: ${parseInt(run('du', '-sk', root))}
Depends: libc6 (>= ${neededGlibc(root)}), libstdc++6
${debFields.join('\n')}
Section: admin
Priority: optional
Description: ${description}
`;
  const files = { control, ...debFiles };
  mkdirSync(join(root, 'DEBIAN'));
  for (const [file, text] of Object.entries(files)) {
    writeFileSync(join(root, 'DEBIAN', file), text, {
      mode: text.startsWith('#!') ? 0o755 : 0o644,
    });
  }
  const file = join(out, `${name}_${version}-${options.release}_${architecture}.deb`);
  run('dpkg-deb', '--root-owner-group', '-Zgzip', '-z6', '--build', root, file);
  rmSync(join(root, 'DEBIAN'), { recursive: true });
  return file;
}

function buildRpm({ name, description, rpmFields, rpmScripts, rpmFiles }, root) {
  const file = `${name}-${version}-${options.release}.${machine()}.rpm`;
  const spec = `%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio
Name: ${name}
Version: ${version}
Release: ${options.release}
Summary: ${description}
License: ${license}
AutoReqProv: no
Requires: glibc >= ${neededGlibc(root)}, libstdc++
${rpmFields.join('\n')}

%description
${description}.

%install
cp -a '${root}/.' %{buildroot}

${rpmScripts}
%files
${rpmFiles.join('\n')}
/usr/bin/*
/usr/lib/affinityd
/usr/share/affinityd
/usr/share/bash-completion/completions/*
%license /usr/share/licenses/${name}
%doc /usr/share/doc/${name}
%doc /usr/share/man/*/*
`;
  writeFileSync(`${root}.spec`, spec);
  const settings = [
    `_topdir ${root}.rpm`,
    `_rpmdir ${out}`,
    `_rpmfilename ${file}`,
    '_buildhost localhost',
  ];
  run(
    'rpmbuild',
    '-bb',
    '--nodeps',
    ...settings.flatMap((text) => ['--define', text]),
    `${root}.spec`,
  );
  return join(out, file);
}

process.umask(0o022);
const scratch = mkdtempSync(join(tmpdir(), 'affinityd-package-'));
try {
  mkdirSync(out, { recursive: true });
  for (const kind of [DAEMON, CLIENT]) {
    const root = join(scratch, kind.name);
    kind.stage(root);
    for (const [format, build] of Object.entries({ deb: buildDeb, rpm: buildRpm })) {
      if ((options.only ?? format) === format) kind.print(build(kind, root));
    }
  }
  const warning = endOfLifeWarning(process.versions.node, new Date());
  if (warning) console.error(warning);
} finally {
  rmSync(scratch, { recursive: true });
}
