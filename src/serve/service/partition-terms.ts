import type { Terms } from '../../audit/advice/request.ts';
import { rememberingEach } from '../../base/collections.ts';
import { fitsNode } from '../../doctor/fit/fits-node.ts';
import type { JobRequest } from '../../node/slurm/job-request.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import type { SlurmView } from '../../node/slurm/numbering.ts';
import { records, setting } from '../../node/slurm/slurm-conf.ts';

/** Lets the audit ask the doctor, so that it gives no advice that `fit` would refuse. */
export function termsOf(
  machine: Machine,
  request: JobRequest,
  partition: string | undefined,
): Terms {
  const { cluster, partitions } = memoryLimits(machine.slurm);
  return {
    request,
    // A limit of 0 is none.
    maxMemPerCpu: Number(partitions.get(partition) ?? cluster) || undefined,
    fits: (words) => fitsNode(machine, words, partition),
  };
}

/** Each audit asks for each job, and slurm.conf may have thousands of lines. */
const memoryLimits = rememberingEach(({ files }: SlurmView) => {
  const lines = files?.slurm?.lines ?? [];
  const partitions = records(lines, 'partitionname').map(({ settings }) => {
    const limit = settings.has('maxmempernode') ? '0' : settings.get('maxmempercpu');
    return [settings.get('partitionname'), limit] as const;
  });
  return { cluster: setting(lines, 'MaxMemPerCPU'), partitions: new Map(partitions) };
});
