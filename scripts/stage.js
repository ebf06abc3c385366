// Lays out an installation under a root folder.
import { chmodSync, copyFileSync, existsSync, mkdirSync, readdirSync } from 'node:fs';
import { statSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { commandDocs } from './command-docs.js';

const PROJECT = join(import.meta.dirname, '..');
const HOME = '/usr/lib/affinityd';
const SHARE = '/usr/share/affinityd';

/** Without a `node`, the installation uses the distribution's. */
const THIS_BUILD = { node: process.execPath, natives: 'build/Release' };

class Installation {
  constructor(root) {
    this.root = root;
  }

  place(path) {
    mkdirSync(dirname(join(this.root, path)), { recursive: true });
    return join(this.root, path);
  }

  /** A file, or a folder with all that is in it. */
  copy(source, path, mode = 0o644) {
    const from = resolve(PROJECT, source);
    if (statSync(from).isDirectory()) {
      for (const name of readdirSync(from)) this.copy(join(from, name), join(path, name), mode);
    } else {
      copyFileSync(from, this.place(path));
      chmodSync(this.place(path), mode);
    }
  }

  addCommand(name) {
    const launcher = `#!/bin/sh\nexec ${HOME}/node ${HOME}/dist/${name}.cjs "$@"\n`;
    writeFileSync(this.place(`/usr/bin/${name}`), launcher, { mode: 0o755 });
  }
}

/** For a login node: affinityctl, the manual, and what a site builds or copies where sbatch runs. */
export function stageClient(root, { node, natives } = THIS_BUILD, name = 'affinityd-client') {
  const files = new Installation(root);
  if (node) files.copy(node, `${HOME}/node`, 0o755);
  else symlinkSync('../../bin/node', files.place(`${HOME}/node`));
  files.copy('package.json', `${HOME}/package.json`);
  for (const file of readdirSync(join(PROJECT, 'dist'))) {
    if (file !== 'affinityd.cjs') files.copy(`dist/${file}`, `${HOME}/dist/${file}`);
  }
  files.copy(`${natives}/affinityd.node`, `${HOME}/build/Release/affinityd.node`);
  // `affinityctl run` starts its tasks through it.
  files.copy(`${natives}/affinity-hook`, `${HOME}/build/Release/affinity-hook`, 0o755);
  files.copy(`${natives}/affinity-gpu-probe`, `${HOME}/build/Release/affinity-gpu-probe`, 0o755);
  files.addCommand('affinityctl');
  const { manPage, completion } = commandDocs();
  writeFileSync(files.place('/usr/share/man/man1/affinityctl.1'), manPage);
  writeFileSync(files.place('/usr/share/bash-completion/completions/affinityctl'), completion);

  for (const folder of [
    'daemon/ansible',
    'daemon/slurm',
    'daemon/monitoring',
    'native/hook',
    'native/spank',
  ]) {
    files.copy(folder, `${SHARE}/${folder.split('/')[1]}`);
  }
  const docs = `/usr/share/doc/${name}`;
  for (const source of ['README.md', 'CHANGELOG.md', 'docs']) {
    files.copy(source, `${docs}/${source}`);
  }
  // Debian's tools and rpm's look for it in different places, and the README links to it.
  for (const path of [
    `${docs}/LICENSE`,
    `${docs}/copyright`,
    `/usr/share/licenses/${name}/LICENSE`,
  ]) {
    files.copy('LICENSE', path);
  }
  const nodeLicence = ['LICENSE', 'share/doc/nodejs/LICENSE', 'share/doc/nodejs/copyright']
    .flatMap((path) => (node ? join(node, '../..', path) : []))
    .find(existsSync);
  if (nodeLicence) files.copy(nodeLicence, `${docs}/node-licence.txt`);
  return files;
}

/** For a compute node: all of the client, and the service. */
export function stage(root, target = THIS_BUILD) {
  const { natives } = target;
  const files = stageClient(root, target, 'affinityd');
  files.copy('dist/affinityd.cjs', `${HOME}/dist/affinityd.cjs`);
  files.addCommand('affinityd');
  files.copy('systemd', '/usr/lib/systemd/system');
  files.copy('daemon/affinityd.toml', '/etc/affinityd/affinityd.toml');
  mkdirSync(files.place('/etc/affinityd/conf.d'));
  files.copy(`${natives}/affinity-rank`, `${HOME}/build/Release/affinity-rank`, 0o755);
  for (const name of ['affinity-hook', 'affinity-rank']) {
    symlinkSync(`../lib/affinityd/build/Release/${name}`, files.place(`/usr/bin/${name}`));
  }
  files.copy('daemon/health/affinityd_hw.nhc', `${SHARE}/health/affinityd_hw.nhc`);
  files.copy('daemon/health/affinity-health-check', `${SHARE}/health/affinity-health-check`, 0o755);
  for (const page of readdirSync(join(PROJECT, 'daemon/man'))) {
    files.copy(`daemon/man/${page}`, `/usr/share/man/man${page.at(-1)}/${page}`);
  }
}
