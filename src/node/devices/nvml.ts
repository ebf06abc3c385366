import { spawn } from 'node:child_process';
import { createRequire } from 'node:module';
import type { Readable } from 'node:stream';
import { json } from 'node:stream/consumers';
import type { Hardware, HardwareSources } from '../linux/hardware.ts';
import type { DeviceReport } from '../topology/devices.ts';
import { interpretNvml, nvmlStatus, type NvmlReport } from './nvml-report.ts';

const DEFAULT_LIBRARY = 'libnvidia-ml.so.1';
/** Without persistence mode, waking each GPU takes a second or two. */
const DEFAULT_TIMEOUT_S = 20;

/** NVML describes this machine, so it is not mixed with another's files unless a site says so. */
export function usesNvml({ xml, sysroot, nvml }: HardwareSources): boolean {
  return nvml?.nvml_library !== undefined || (xml === undefined && sysroot === undefined);
}

/**
 * Asks NVML from a child process. Its calls can hang for good, and a client that stays attached
 * blocks GPU resets and MIG changes. Never rejects.
 */
export function askNvml(
  { topology, sys }: Hardware,
  { nvml }: HardwareSources,
): Promise<DeviceReport> {
  const { nvml_library: library = DEFAULT_LIBRARY, nvml_timeout: seconds = DEFAULT_TIMEOUT_S } =
    nvml ?? {};
  const probe = createRequire(import.meta.filename).resolve('#dist/nvml-probe.cjs');
  // The answer comes on descriptor 3, because the library may print on the others.
  const child = spawn(process.execPath, [probe, library], {
    stdio: ['ignore', 'ignore', 'ignore', 'pipe'],
  });
  const pipe = child.stdio[3] as Readable;
  return new Promise((resolve) => {
    const finish = (report: DeviceReport) => {
      resolve(report);
      clearTimeout(deadline);
      process.off('exit', abandon);
      abandon();
    };
    // A child stuck in the driver may not die at once; we do not wait for it.
    const abandon = () => {
      child.kill('SIGKILL');
      child.unref();
      pipe.destroy();
    };
    const deadline = setTimeout(() => {
      finish(nvmlStatus('timeout', `no answer within ${seconds} s`));
    }, seconds * 1000);
    process.once('exit', abandon);
    child.on('error', (error) => {
      finish(nvmlStatus('failed', error.message));
    });
    void json(pipe)
      .then((report) => interpretNvml(report as NvmlReport, sys, topology))
      .catch(() => nvmlStatus('failed', 'the process that asks NVML died'))
      .then(finish);
  });
}
