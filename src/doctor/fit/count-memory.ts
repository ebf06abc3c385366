/** The memory that a job is charged on its fullest node. */
import { count } from '../../base/text.ts';
import type { CpuShare } from './count-cpus.ts';
import type { GresShare } from './count-gres.ts';
import type { MEMORY_OPTIONS } from './options.ts';
import type { Case, Refusal } from './refusal.ts';

export interface MemoryShare {
  readonly mebibytes: number;
  /** Whether it gets all that there is, because neither it nor the site states an amount. */
  readonly isUnstated: boolean;
  readonly steps: readonly string[];
  readonly refusal: Refusal | undefined;
}

/** The job's own amount, or a default with the key that sets it. */
interface Rate {
  readonly option: (typeof MEMORY_OPTIONS)[number];
  readonly mebibytes: number;
  readonly source?: string;
}

export function countMemory(job: Case, cpu: CpuShare, { gpus }: GresShare): MemoryShare {
  const shares = ratesOf(job, gpus).map((rate) => shareAt(rate, job, cpu, gpus));
  return shares.find(({ refusal }) => refusal) ?? shares[0] ?? unstatedShare(job);
}

function unstatedShare({ node, policy }: Case): MemoryShare {
  const isUnstated = policy.isKnown && policy.countsMemory;
  if (!isUnstated) {
    return { mebibytes: 0, isUnstated, steps: ['No memory is asked for'], refusal: undefined };
  }
  const { memoryMiB: mebibytes = 0 } = node;
  const cap = policy.maxMemory?.isPerCpu === false ? policy.maxMemory.mebibytes : Infinity;
  const all = `all of the node's${mebibytes ? ` ${mebibytes} MiB` : ''}, for lack of a default`;
  const refusal: Refusal = {
    code: 'memory-exceeds-node',
    message: `The job is charged ${all}, and MaxMemPerNode is ${cap}.`,
    details: { memoryMiB: mebibytes, available: cap },
  };
  const steps = [`Memory: ${all}`];
  return { mebibytes, isUnstated, steps, refusal: mebibytes > cap ? refusal : undefined };
}

/** The node must have enough by each of these, though the job is given only the first. */
function ratesOf({ request: { memory }, policy }: Case, gpus: number): Rate[] {
  const { defaultMemory: fallback, defaultMemoryPerGpu: perGpu } = policy;
  const isPerGpu = memory?.option === 'mem-per-gpu';
  const rates: Rate[] = memory ? [memory] : [];
  if (gpus > 0 && perGpu && !isPerGpu) {
    rates.push({ option: 'mem-per-gpu', mebibytes: perGpu, source: 'DefMemPerGPU' });
  }
  if (fallback && (!memory || isPerGpu)) {
    const { isPerCpu, mebibytes, key } = fallback;
    rates.push({ option: isPerCpu ? 'mem-per-cpu' : 'mem', mebibytes, source: key });
  }
  return rates;
}

function shareAt(rate: Rate, job: Case, cpu: CpuShare, gpus: number): MemoryShare {
  const { version, node } = job;
  const { option, source } = rate;
  const isPerCpu = option === 'mem-per-cpu';
  const chargesSiblings = !version.atLeast('20.11');
  const cpus = chargesSiblings ? cpu.held : cpu.usable;
  const times = { mem: 1, 'mem-per-gpu': gpus, 'mem-per-cpu': cpus }[option];
  const cap = job.policy.maxMemory?.isPerCpu === false ? job.policy.maxMemory : undefined;
  const all = Math.min(node.memoryMiB ?? 0, cap?.mebibytes ?? Infinity);
  const mebibytes = rate.mebibytes === 0 ? all : rate.mebibytes * times;

  const product =
    option === 'mem' ? '' : `${count(times, isPerCpu ? 'CPU' : 'GPU')} x ${rate.mebibytes} MiB = `;
  const rule =
    isPerCpu && cpu.usable < cpu.held
      ? ` (Slurm ${version} charges ${chargesSiblings ? 'every thread of the cores' : 'only the threads in use'})`
      : '';
  const amount = mebibytes < Number.MAX_SAFE_INTEGER ? `${mebibytes} MiB` : 'endless memory';
  const charge = `${product}${amount}${source ? ` by ${source}` : ''}${rule}`;
  const supply =
    node.memoryMiB === undefined ? "unchecked, as the node's is unknown" : `of ${node.memoryMiB}`;

  const refusal = (available: number, limit: string): Refusal => ({
    code: 'memory-exceeds-node',
    message: `The job is charged ${charge}, and ${limit}.`,
    details: { memoryMiB: mebibytes, available },
  });
  const least = leastAt(rate, job, cpu);
  const { memoryMiB = Infinity, reservedMiB = 0 } = node;
  // Where memory is not shared out, Slurm still looks for a node with as much as the least share.
  const isShort = job.policy.countsMemory ? mebibytes > memoryMiB : least > memoryMiB + reservedMiB;
  return {
    mebibytes,
    isUnstated: false,
    steps: [`Memory: ${charge}, ${supply}`],
    refusal: isShort
      ? refusal(memoryMiB, `the node has ${memoryMiB} for jobs`)
      : cap && least > cap.mebibytes
        ? refusal(cap.mebibytes, `${cap.key} is ${cap.mebibytes}`)
        : undefined,
  };
}

/** What Slurm can tell of a node's share before it has chosen any node. */
function leastAt({ option, mebibytes }: Rate, { request, policy }: Case, cpu: CpuShare): number {
  if (option !== 'mem-per-cpu') return option === 'mem' ? mebibytes : 0;
  if (request.exclusive && policy.maxMemory) return mebibytes * cpu.held;
  const { tasks = 1, tasksPerNode = 1, maxNodes = Infinity, cpusPerTask = 1 } = request;
  const onNode = Math.max(tasksPerNode, policy.maxMemory ? Math.ceil(tasks / maxNodes) : 1);
  return mebibytes * Math.max(onNode * cpusPerTask, request.minCpus ?? 1);
}
