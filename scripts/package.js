// Builds a .deb and an .rpm for compute nodes, and one of each for login nodes. Needs dpkg-deb and
// rpmbuild. It prints the paths of the first two on stdout, and all else on stderr.
// Usage: npm run package [-- --out FOLDER] [--release N] [--only deb|rpm]
//   [--node FOLDER|system] [--allow-expired-node] [--arch x64|arm64]
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { judgeNode } from './node-life.js';
import { stage, stageClient } from './stage.js';
import { ARCHITECTURES, bundledNode, nativeParts, neededGlibc } from './target.js';

const PROJECT = join(import.meta.dirname, '..');
const { version, description, license, engines } = JSON.parse(
  readFileSync(join(PROJECT, 'package.json'), 'utf8'),
);
const CONFIG = '/etc/affinityd/affinityd.toml';

const { values: options } = parseArgs({
  options: {
    out: { type: 'string', default: join(PROJECT, 'packages') },
    release: { type: 'string', default: '1' },
    only: { type: 'string' },
    node: { type: 'string', default: process.execPath },
    'allow-expired-node': { type: 'boolean' },
    arch: { type: 'string', default: process.arch },
  },
});
const out = resolve(options.out);
const names = ARCHITECTURES[options.arch];
const oldestNode = engines.node.replace('>=', '');

const run = (program, ...args) => execFileSync(program, args, { encoding: 'utf8', stdio: 'pipe' });
const script = (file) =>
  readFileSync(join(PROJECT, 'packaging', file), 'utf8').replace(/^#!.*\n/, '');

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
  rpmFiles: [
    '%dir /etc/affinityd',
    '%dir /etc/affinityd/conf.d',
    `%config(noreplace) ${CONFIG}`,
    '/usr/lib/systemd/system/*',
  ],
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

function buildDeb({ name, description, debFields, debFiles }, root, { node, glibc }) {
  const control = `Package: ${name}
Version: ${version}-${options.release}
Architecture: ${names.deb}
Maintainer: The affinityd project
Installed-Size: ${parseInt(run('du', '-sk', root))}
Depends: libc6 (>= ${glibc}), libstdc++6${node ? '' : `, nodejs (>= ${oldestNode})`}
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
  const file = join(out, `${name}_${version}-${options.release}_${names.deb}.deb`);
  run('dpkg-deb', '--root-owner-group', '-Zgzip', '-z6', '--build', root, file);
  rmSync(join(root, 'DEBIAN'), { recursive: true });
  return file;
}

function buildRpm({ name, description, rpmFields, rpmScripts, rpmFiles }, root, { node, glibc }) {
  const file = `${name}-${version}-${options.release}.${names.rpm}.rpm`;
  const spec = `%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio
Name: ${name}
Version: ${version}
Release: ${options.release}
Summary: ${description}
License: ${license}
AutoReqProv: no
Requires: glibc >= ${glibc}, libstdc++${node ? '' : `, nodejs(engine) >= ${oldestNode}`}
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
    `--target=${names.rpm}`,
    ...settings.flatMap((text) => ['--define', text]),
    `${root}.spec`,
  );
  return join(out, file);
}

/** Undefined where the packages are to use the distribution's. */
function chooseNode() {
  if (options.node === 'system') return undefined;
  const { program, version } = bundledNode(resolve(options.node), options.arch);
  const warning = judgeNode(version, new Date(), { allowExpired: options['allow-expired-node'] });
  if (warning) console.error(`warning: ${warning}`);
  return program;
}

process.umask(0o022);
const scratch = mkdtempSync(join(tmpdir(), 'affinityd-package-'));
try {
  if (!names) throw new Error(`--arch takes ${Object.keys(ARCHITECTURES).join(' or ')}`);
  const node = chooseNode();
  const natives = nativeParts(options.arch, join(scratch, 'build'));
  const glibc = neededGlibc([node ?? [], join(natives, 'affinityd.node')].flat());
  mkdirSync(out, { recursive: true });
  for (const kind of [DAEMON, CLIENT]) {
    const root = join(scratch, kind.name);
    kind.stage(root, { node, natives });
    for (const [format, build] of Object.entries({ deb: buildDeb, rpm: buildRpm })) {
      if ((options.only ?? format) === format) kind.print(build(kind, root, { node, glibc }));
    }
  }
} catch (error) {
  console.error(`No packages: ${error.message}`);
  process.exitCode = 1;
} finally {
  rmSync(scratch, { recursive: true });
}
