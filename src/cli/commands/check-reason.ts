import { drainReason } from '../../doctor/check/drain-reason.ts';
import type { Sources } from '../../node/live/discovery.ts';
import { Problem } from '../../base/problem.ts';
import { loadNodeToJudge, withSiteDefaults } from '../machine.ts';
import { show, type OutputOptions } from '../output.ts';

/** NVML tends to hang just when a GPU is lost, and /sys shows that without it. */
const NVML_TIMEOUT_S = 5;

/** Exits with 0 only where it knows that nothing is missing, since a node may be resumed on that. */
export async function run(options: Sources & OutputOptions): Promise<void> {
  const given = await withSiteDefaults(options);
  const sources = { ...given, nvml: { ...given.nvml, nvml_timeout: NVML_TIMEOUT_S } };
  const machine = await loadNodeToJudge(sources);
  if (!machine.slurm.nodeLine) {
    throw new Problem('bad-request', 'no node line was found; name a file with --slurm-conf');
  }
  const failed = machine.devices.sources.find(
    ({ source, status }) => status === 'failed' && source !== 'nvml',
  );
  if (failed) {
    throw new Problem('unreadable-input', `cannot count the GPUs: ${failed.detail ?? ''}`);
  }
  const reason = drainReason(machine);
  if (reason !== undefined || options.json) {
    show(options, { reason: reason ?? null }, () => [reason ?? '']);
  }
  process.exitCode = reason === undefined ? 0 : 1;
}
