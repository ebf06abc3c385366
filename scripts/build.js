// Installs what is missing, builds the native parts, and bundles the two commands into dist/.
// With --gyp, uses node-gyp even where CMake is installed. With --native-only, bundles nothing.
import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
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
  const { metafile } = await build({
    metafile: true,
    entryPoints: ['affinityd', 'affinityctl', 'capture-worker'].map((name) => `daemon/${name}.ts`),
    outdir: 'dist',
    bundle: true,
    // One CommonJS file starts faster than many ES modules, and a command's code still runs lazily.
    outExtension: { '.js': '.cjs' },
    minifyWhitespace: true,
    lineLimit: 200,
    format: 'cjs',
    platform: 'node',
    target: 'node20.19',
    define: { 'import.meta.filename': '__filename' },
  });
  writeFileSync('dist/third-party-licences.txt', licencesOf(Object.keys(metafile.inputs)));
}

/** The bundle carries these libraries, so it must carry their notices. */
function licencesOf(inputs) {
  const folders = new Set(
    inputs.flatMap((input) => /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? []),
  );
  const notices = [...folders].sort().map((folder) => {
    const { name, version, license } = JSON.parse(
      readFileSync(join(folder, 'package.json'), 'utf8'),
    );
    const file = readdirSync(folder).find((entry) => /^licen[cs]e/i.test(entry));
    return `== ${name} ${version} (${license})\n\n${file ? readFileSync(join(folder, file), 'utf8') : ''}`;
  });
  return notices.join('\n');
}

const nativeOnly = process.argv.includes('--native-only');
if (!nativeOnly && !existsSync('node_modules/esbuild')) {
  console.error('Installing dependencies');
  run('npm', 'ci', '--include=dev', '--ignore-scripts');
}
if (!existsSync('build')) console.error('Building');
buildNative();
if (!nativeOnly) await bundle();
