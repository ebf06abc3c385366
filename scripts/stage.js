// Lays out an installation, with this Node as its runtime, under a root folder.
import {
  chmodSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { commandDocs } from './command-docs.js';

const PROJECT = join(import.meta.dirname, '..');
const HOME = '/usr/lib/affinityd';
const SHARE = '/usr/share/affinityd';
const DOCS = '/usr/share/doc/affinityd';

const FOLDERS = {
  dist: `${HOME}/dist`,
  systemd: '/usr/lib/systemd/system',
  'daemon/slurm': `${SHARE}/slurm`,
  'daemon/monitoring': `${SHARE}/monitoring`,
  'native/hook': `${SHARE}/hook`,
  'native/spank': `${SHARE}/spank`,
  docs: `${DOCS}/docs`,
};

export function stage(root) {
  const place = (path) => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    return join(root, path);
  };
  const copy = (source, path, mode = 0o644) => {
    copyFileSync(resolve(PROJECT, source), place(path));
    chmodSync(place(path), mode);
  };

  for (const [source, folder] of Object.entries(FOLDERS)) {
    for (const name of readdirSync(join(PROJECT, source))) {
      copy(join(source, name), join(folder, name));
    }
  }
  copy('daemon/health/affinityd_hw.nhc', `${SHARE}/health/affinityd_hw.nhc`);
  copy('daemon/health/affinity-health-check', `${SHARE}/health/affinity-health-check`, 0o755);
  copy(process.execPath, `${HOME}/node`, 0o755);
  copy('package.json', `${HOME}/package.json`);
  copy('build/Release/affinityd.node', `${HOME}/build/Release/affinityd.node`);
  for (const name of ['affinity-hook', 'affinity-rank']) {
    copy(`build/Release/${name}`, `${HOME}/build/Release/${name}`, 0o755);
    symlinkSync(`../lib/affinityd/build/Release/${name}`, place(`/usr/bin/${name}`));
  }
  for (const page of readdirSync(join(PROJECT, 'daemon/man'))) {
    copy(`daemon/man/${page}`, `/usr/share/man/man${page.at(-1)}/${page}`);
  }
  for (const name of ['affinityd', 'affinityctl']) {
    const launcher = `#!/bin/sh\nexec ${HOME}/node ${HOME}/dist/${name}.cjs "$@"\n`;
    writeFileSync(place(`/usr/bin/${name}`), launcher, { mode: 0o755 });
  }
  copy('daemon/affinityd.toml', '/etc/affinityd/affinityd.toml');
  copy('README.md', `${DOCS}/README.md`);
  const prefix = join(process.execPath, '../..');
  const nodeLicence = ['LICENSE', 'share/doc/nodejs/LICENSE', 'share/doc/nodejs/copyright']
    .map((name) => join(prefix, name))
    .find(existsSync);
  if (nodeLicence) copy(nodeLicence, `${DOCS}/node-licence.txt`);

  const { manPage, completion } = commandDocs();
  writeFileSync(place('/usr/share/man/man1/affinityctl.1'), manPage);
  writeFileSync(place('/usr/share/bash-completion/completions/affinityctl'), completion);
}
