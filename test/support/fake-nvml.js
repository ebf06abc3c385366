// The stand-in for NVIDIA's library, test/node/fake-nvml.cc, and what it reports.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const SOURCE = join(import.meta.dirname, '../node/fake-nvml.cc');
const FOLDER = join(import.meta.dirname, '../../build/fake-nvml');

/** Builds it once. `define` is a macro for it, such as `WITHOUT_LISTS`. */
export function fakeNvmlLibrary(define = 'WHOLE') {
  const library = join(FOLDER, `${define}.so`);
  if (existsSync(library) && statSync(library).mtimeMs > statSync(SOURCE).mtimeMs) return library;
  mkdirSync(FOLDER, { recursive: true });
  const draft = `${library}.${process.pid}`;
  execFileSync('c++', ['-shared', '-fPIC', '-Wl,--as-needed', `-D${define}`, '-o', draft, SOURCE]);
  renameSync(draft, library);
  return library;
}

/** Writes the file for FAKE_NVML_STATE. The GPUs have the addresses that `gpuFiles` gives them. */
export function writeNvmlState(file, gpus, fault = 'none') {
  const lines = gpus.flatMap(({ busy = 0, persistent = true, mig = false, users = [] }, index) => [
    `gpu ${0x10 + index} ${index} ${busy} ${Number(persistent)} ${Number(mig)}`,
    ...users.map(
      ({ pid, bytes = 2 ** 32, list = 'compute' }) => `process ${list} ${index} ${pid} ${bytes}`,
    ),
  ]);
  writeFileSync(`${file}.new`, [`fault ${fault}`, ...lines, ''].join('\n'));
  renameSync(`${file}.new`, file);
}
