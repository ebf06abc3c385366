// Installs what is missing, builds the native parts, and bundles the two commands into dist/.
// With --gyp, uses node-gyp even where CMake is installed.
import { spawnSync } from 'node:child_process';
import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';

process.chdir(join(import.meta.dirname, '..'));

/** Runs a tool, and shows its output only if it fails. */
function run(command, ...args) {
  const { status, stdout, stderr, error } = spawnSync(command, args, { encoding: 'utf8' });
  if (status === 0) return;
  console.error(error?.message ?? stdout + stderr);
  console.error(
    `${command} failed. The build needs make, a C and C++ compiler, and CMake or Python.`,
  );
  process.exit(1);
}

function buildNative() {
  const useCmake = !process.argv.includes('--gyp') && !spawnSync('cmake', ['--version']).error;
  // Each tool would trip over the other's Makefile.
  if (existsSync(useCmake ? 'build/config.gypi' : 'build/CMakeCache.txt')) {
    rmSync('build', { recursive: true });
  }
  if (useCmake) return run('cmake-js', 'build');
  // Node's own headers save node-gyp a download.
  const prefix = join(process.execPath, '../..');
  const headers = existsSync(join(prefix, 'include/node/node_api.h'))
    ? [`--nodedir=${prefix}`]
    : [];
  run('node-gyp', 'configure', 'build', ...headers);
}

async function bundle() {
  const { build } = await import('esbuild');
  rmSync('dist', { recursive: true, force: true });
  await build({
    entryPoints: ['daemon/affinityd.ts', 'daemon/affinityctl.ts', 'daemon/nvml-probe.ts'],
    outdir: 'dist',
    bundle: true,
    // Each command loads only the chunks that it needs.
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: 'node20.19',
    // Bundled CommonJS libraries call require() for Node's own modules.
    banner: {
      js: "const require = process.getBuiltinModule('module').createRequire(import.meta.url);",
    },
  });
}

if (!existsSync('node_modules/esbuild')) {
  console.error('Installing dependencies');
  run('npm', 'ci', '--include=dev');
}
if (!existsSync('build')) console.error('Building');
buildNative();
await bundle();
