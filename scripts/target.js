// What differs between the packages of two architectures: the native parts, and the Node.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';

const PROJECT = join(import.meta.dirname, '..');

/** By Node's name for each. `rpm` is also how its cross-compiler's name begins. */
export const ARCHITECTURES = {
  x64: { deb: 'amd64', rpm: 'x86_64', elf: 'X86-64' },
  arm64: { deb: 'arm64', rpm: 'aarch64', elf: 'AArch64' },
};

const readElf = (...args) =>
  execFileSync('readelf', args, {
    encoding: 'utf8',
    maxBuffer: 2 ** 26,
    env: { ...process.env, LC_ALL: 'C' },
  });

/** Gives the folder that has the native parts. Those of another architecture are built in `scratch`. */
export function nativeParts(arch, scratch) {
  if (arch === process.arch) return join(PROJECT, 'build/Release');
  const [CC, CXX] = ['gcc', 'g++'].map((name) => `${ARCHITECTURES[arch].rpm}-linux-gnu-${name}`);
  execFileSync(join(PROJECT, 'node_modules/.bin/cmake-js'), ['build', '--out', scratch], {
    cwd: PROJECT,
    env: { ...process.env, CC, CXX },
    stdio: 'pipe',
  });
  return join(scratch, 'Release');
}

/** `path` is an unpacked release of Node, or its program. It is not run, as it may be for another CPU. */
export function bundledNode(path, arch) {
  const program = statSync(path).isDirectory() ? join(path, 'bin/node') : path;
  const headers = readElf('--file-header', '--dynamic', program);
  if (!headers.includes(ARCHITECTURES[arch].elf)) {
    throw new Error(`${program} is not for ${arch}; give a Node that is with --node`);
  }
  if (/NEEDED.*\[lib(node|uv|icu)/.test(headers)) {
    throw new Error(
      `${program} needs shared libraries of its own; give --node a build from nodejs.org, or "system"`,
    );
  }
  return {
    program,
    version: program === process.execPath ? process.versions.node : versionOf(program),
  };
}

function versionOf(program) {
  const header = join(program, '../../include/node/node_version.h');
  if (!existsSync(header)) throw new Error(`there is no ${header} to tell that Node's version`);
  const numbers = readFileSync(header, 'utf8').matchAll(
    /NODE_(?:MAJOR|MINOR|PATCH)_VERSION (\d+)/g,
  );
  return [...numbers].map(([, number]) => number).join('.');
}

/** The oldest glibc on which these files load. */
export function neededGlibc(files) {
  const versions = readElf('--version-info', ...files).matchAll(/GLIBC_2\.(\d+)/g);
  return `2.${Math.max(...[...versions].map(([, minor]) => minor))}`;
}
