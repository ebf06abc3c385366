import { spawn } from 'node:child_process';
import { json } from 'node:stream/consumers';
import { nativeFile } from '../linux/addon.ts';
import type { HardwareSources } from '../linux/hardware.ts';

const DEFAULT_LIBRARY = 'libnvidia-ml.so.1';
/** Without persistence mode, waking each GPU takes a second or two. */
const DEFAULT_TIMEOUT_S = 20;

export type NvmlSettings = HardwareSources['nvml'];

export class ProbeTimeout extends Error {}

export function libraryIn(settings: NvmlSettings): string {
  return settings?.nvml_library ?? DEFAULT_LIBRARY;
}

/** Runs native/gpu-probe, and gives its answer. Rejects if it crashes or passes its deadline. */
export function runProbe(words: readonly string[], settings: NvmlSettings): Promise<unknown> {
  const seconds = settings?.nvml_timeout ?? DEFAULT_TIMEOUT_S;
  return new Promise((resolve, reject) => {
    const child = spawn(nativeFile('affinity-gpu-probe'), words, {
      stdio: ['ignore', 'pipe', 'ignore'],
    });
    child.on('error', reject);
    const answer = json(child.stdout).catch((error: unknown) => {
      throw new Error('the process that asks NVML died', { cause: error });
    });
    // A child stuck in the driver may not die at once; we do not wait for it.
    const abandon = () => {
      clearTimeout(deadline);
      process.off('exit', abandon);
      child.kill('SIGKILL');
      child.unref();
      child.stdout.destroy();
    };
    const deadline = setTimeout(() => {
      reject(new ProbeTimeout(`no answer within ${seconds} s`));
      abandon();
    }, seconds * 1000);
    process.once('exit', abandon);
    answer.finally(abandon).then(resolve, reject);
  });
}
