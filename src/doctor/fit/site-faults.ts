/** The refusals that come from a fault in slurm.conf, and not from the request. */
import { quote } from '../../base/text.ts';
import { lacksRealMemory } from './capacity.ts';
import { fits, type Verdict } from './judge.ts';
import { plainJobOn } from './plain-job.ts';
import type { Refusal } from './refusal.ts';
import { kindsOf, type Site } from './site.ts';

const COUNT_KEYS = 'cpus procs sockets socketsperboard corespersocket threadspercore'.split(' ');

export interface SiteFault {
  readonly where: string;
  readonly cause: string;
  /** Ends the sentence "Ask an admin to". */
  readonly remedy: string;
  /** Whether it hides what the nodes have, so that a job cut down to fit would lose work for nothing. */
  readonly hidesHardware: boolean;
}

export function siteFaultBehind({ code }: Refusal, verdict: Verdict, site: Site) {
  if (code === 'memory-exceeds-node') return memoryFault(verdict);
  if (code === 'gpus-exceed-node') return gresFault(verdict, site);
  return code === 'cpus-exceed-node' ? countFault(verdict) : undefined;
}

function memoryFault({
  job: { node, policy, version },
  asked,
  memory,
}: Verdict): SiteFault | undefined {
  if (node.line && lacksRealMemory(node)) {
    const cause = 'the node line has no RealMemory, so Slurm takes the node to have 1 MiB';
    return {
      where: node.line.where,
      cause,
      remedy: 'add RealMemory to the node line',
      hidesHardware: true,
    };
  }
  const { defaultMemory, maxMemory } = policy;
  if (memory.isUnstated && maxMemory) {
    const cause = 'it has that limit and no default, so no job runs here without --mem';
    return { where: maxMemory.line.where, cause, remedy: 'set DefMemPerCPU', hidesHardware: false };
  }
  const isByDefault = !asked.memory || asked.memory.option === 'mem-per-gpu';
  if (!defaultMemory || !isByDefault || fits(plainJobOn(node, policy, version))) return undefined;
  const { key, line } = defaultMemory;
  const cause = `${key} is so high that not even a job of one CPU runs here without --mem`;
  return { where: line.where, cause, remedy: `lower ${key}`, hidesHardware: false };
}

function gresFault({ asked }: Verdict, site: Site): SiteFault | undefined {
  const kinds = kindsOf(site);
  for (const { name } of asked.gres) {
    if (kinds.some(({ gres }) => gres?.some((own) => own.name === name))) continue;
    const unlisted = kinds.find(({ unlistedGres }) => unlistedGres?.includes(name))?.line;
    if (unlisted) {
      const cause = `the node line has ${quote(name)}, but GresTypes does not list it`;
      return {
        where: unlisted.where,
        cause,
        remedy: `add ${quote(name)} to GresTypes`,
        hidesHardware: true,
      };
    }
    const undeclared = kinds.find(({ hasUndeclaredGpus }) => hasUndeclaredGpus)?.line;
    if (undeclared && name === 'gpu') {
      const cause = 'gres.conf lists GPUs, but no node line has them in its Gres';
      return {
        where: undeclared.where,
        cause,
        remedy: 'add Gres to the lines of the GPU nodes',
        hidesHardware: true,
      };
    }
  }
  return undefined;
}

function countFault({ job: { node } }: Verdict): SiteFault | undefined {
  const { line } = node;
  if (!line || COUNT_KEYS.some((key) => line.settings.has(key))) return undefined;
  const cause = 'the node line gives no CPUs, so Slurm takes the node to have one';
  return {
    where: line.where,
    cause,
    remedy: 'add the counts that slurmd -C prints',
    hidesHardware: true,
  };
}
