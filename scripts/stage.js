// Lays out an installation, with this Node as its runtime, under the given root folder.
// Usage: node scripts/stage.js ROOT     (after `npm run build`)
import { chmodSync, copyFileSync, existsSync, mkdirSync, readdirSync } from 'node:fs';
import { rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const PROJECT = join(import.meta.dirname, '..');
const HOME = '/usr/lib/affinityd';

export function stage(root) {
  /** Unlinks first, because a running program's file cannot be written. */
  const vacate = (path) => {
    const target = join(root, path);
    mkdirSync(dirname(target), { recursive: true });
    rmSync(target, { force: true });
    return target;
  };
  const copy = (source, path, mode = 0o644) => {
    const target = vacate(path);
    copyFileSync(source.startsWith('/') ? source : join(PROJECT, source), target);
    chmodSync(target, mode);
  };
  const copyAll = (folder, path) => {
    for (const name of readdirSync(join(PROJECT, folder)))
      copy(join(folder, name), join(path, name));
  };

  copy(process.execPath, `${HOME}/node`, 0o755);
  copy('package.json', `${HOME}/package.json`);
  copyAll('dist', `${HOME}/dist`);
  copy('build/Release/affinityd.node', `${HOME}/build/Release/affinityd.node`);
  copy('build/Release/affinity-hook', `${HOME}/build/Release/affinity-hook`, 0o755);
  symlinkSync('../lib/affinityd/build/Release/affinity-hook', vacate('/usr/bin/affinity-hook'));
  for (const name of ['affinityd', 'affinityctl']) {
    const launcher = `#!/bin/sh\nexec ${HOME}/node ${HOME}/dist/${name}.js "$@"\n`;
    writeFileSync(vacate(`/usr/bin/${name}`), launcher, { mode: 0o755 });
  }
  copyAll('daemon/slurm', '/usr/share/affinityd/slurm');
  copyAll('native/hook', '/usr/share/affinityd/hook');
  copyAll('native/spank', '/usr/share/affinityd/spank');
  copyAll('systemd', '/usr/lib/systemd/system');
  const config = '/etc/affinityd/affinityd.toml';
  if (!existsSync(join(root, config))) copy('daemon/affinityd.toml', config);
}

if (process.argv[1] === import.meta.filename) {
  if (process.argv.length !== 3) throw new Error('usage: node scripts/stage.js ROOT');
  stage(process.argv[2]);
}
