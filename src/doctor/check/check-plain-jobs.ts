/** Whether a job that asks for nothing can run on each kind of node, and whether two can. */
import { cyclic, groupBy, rememberingEach } from '../../base/collections.ts';
import type { Finding } from '../../base/finding.ts';
import { clip } from '../../base/text.ts';
import { placeOf, withSettings } from '../../node/slurm/conf-edit.ts';
import { recordKind, type ConfLine } from '../../node/slurm/conf-syntax.ts';
import { compressHosts } from '../../node/slurm/hostlist.ts';
import type { SlurmView } from '../../node/slurm/numbering.ts';
import { lineSetting } from '../../node/slurm/slurm-conf.ts';
import { capacityOf, lacksRealMemory } from '../fit/capacity.ts';
import { jobsPerNode } from '../fit/holdings.ts';
import { plainJobOn } from '../fit/plain-job.ts';
import type { Policy } from '../fit/policy.ts';
import { poolsOf } from '../fit/pools.ts';
import type { Share } from '../fit/share.ts';
import { siteOf, siteOfNode } from '../fit/site.ts';
import type { SharedFinding } from './siblings.ts';

const LIST_LIMIT = 60;

/** Each fix for a default needs every node, and a file can call for many. */
const wholeSite = rememberingEach((slurm: SlurmView) => siteOf(slurm));

/** What becomes of such a job on the nodes of one kind in one partition. */
export interface PlainJob extends Share {
  readonly names: readonly string[];
  /** How many one node runs at a time. */
  readonly jobs: number;
}

interface Fault extends Pick<Finding, 'severity' | 'fix'> {
  readonly code: 'plain-job-refused' | 'one-job-per-node';
  readonly line: Pick<ConfLine, 'where'> | undefined;
  readonly cause: string;
}

/** On the node of the view, or on all where it is of none. */
export function plainJobsOf(slurm: SlurmView): PlainJob[] {
  const { nodeLine, files, version } = slurm;
  if (!files?.slurm || files.slurm.isFragment) return [];
  const site = nodeLine ? siteOfNode(slurm, capacityOf(nodeLine, slurm)) : wholeSite(slurm);
  const hasPartitions = files.slurm.lines.some((line) => recordKind(line) === 'partitionname');
  return site.policies
    .filter(({ partition, closedAs }) => closedAs === undefined && (partition ?? !hasPartitions))
    .flatMap((policy) =>
      poolsOf(site, policy).map(({ node, names }) => {
        const share = plainJobOn(node, policy, version);
        return { ...share, names, jobs: share.refusals.length > 0 ? 0 : jobsPerNode(share).jobs };
      }),
    );
}

export function checkPlainJobs(slurm: SlurmView): SharedFinding[] {
  const cases = plainJobsOf(slurm).flatMap((plain) => {
    const fault =
      plain.jobs === 0 ? whyNone(plain, slurm) : plain.jobs === 1 && whyOne(plain, slurm);
    return fault ? { ...fault, plain } : [];
  });
  const alike = groupBy(cases, ({ line, cause, fix }) => JSON.stringify([line?.where, cause, fix]));
  return [...alike.values()].map((group) => {
    const { code, severity, line, cause, fix } = cyclic(group, 0);
    const nodes = [...new Set(group.flatMap(({ plain }) => plain.names))];
    const partitions = new Set(
      group.flatMap(({ plain }) => plain.job.policy.partition?.name ?? []),
    );
    const place = [
      compressHosts(nodes),
      ...(partitions.size > 0 ? [[...partitions].join(', ')] : []),
    ]
      .map((list) => clip(list, LIST_LIMIT))
      .join(' in partition ');
    const outcome =
      code === 'plain-job-refused'
        ? `A job that asks for nothing can never run on ${place}.`
        : `Only one job that asks for nothing runs at a time on ${place}.`;
    const at = line ? placeOf(line) : { file: slurm.files?.slurm?.path };
    const details = { nodeInvalid: false };
    return {
      finding: { code, severity, ...at, message: `${outcome} ${cause}`, fix, details },
      nodes,
    };
  });
}

function whyNone({ job: { node, policy }, memory, refusals }: PlainJob, slurm: SlurmView): Fault {
  const fault = { code: 'plain-job-refused', severity: 'error' } as const;
  const { defaultMemory, partition } = policy;
  const cause = cyclic(refusals, 0).message;
  if (!memory.refusal) {
    const fix = "# raise the partition's limits on CPUs, or reserve fewer cores";
    return { ...fault, line: partition?.line ?? node.line, cause, fix };
  }
  if (lacksRealMemory(node)) {
    const fix = 'affinityctl conf   # on the node; it adds RealMemory';
    return { ...fault, line: node.line, cause: `${cause} Its line has no RealMemory.`, fix };
  }
  return { ...fault, line: defaultMemory?.line, cause, fix: withSoundDefault(policy, slurm) };
}

/** A partition that is made exclusive, and a node with one core, are meant to run one job. */
function whyOne(plain: PlainJob, slurm: SlurmView): Fault | undefined {
  const { node, policy } = plain.job;
  const lineOf = (key: string) => lineSetting(slurm.files?.slurm?.lines ?? [], key);
  const [select, unit] = [lineOf('SelectType'), lineOf('SelectTypeParameters')];
  const fault = { code: 'one-job-per-node', severity: 'warning' } as const;
  const { defaultMemory, partition } = policy;
  // A file without partitions is only a part of one, and the rest may set what it does not.
  if (!partition && !unit && !defaultMemory) return undefined;
  if (policy.plugin === 'linear') {
    return {
      ...fault,
      severity: select ? 'info' : 'warning',
      line: select,
      cause: `Under select/linear${select ? '' : `, which Slurm ${slurm.version} takes by default`}, each job gets whole nodes.`,
      fix: select
        ? withSettings(select.text, { SelectType: 'select/cons_tres' })
        : 'SelectType=select/cons_tres',
    };
  }
  if (jobsPerNode(plain).limit !== 'memory' || lacksRealMemory(node)) return undefined;
  const cause = defaultMemory
    ? `${defaultMemory.key}=${defaultMemory.mebibytes} gives each job over half of a node's memory.`
    : "Slurm shares out memory, and without DefMemPerCPU or DefMemPerNode a job takes all of a node's.";
  return { ...fault, line: defaultMemory?.line, cause, fix: withSoundDefault(policy, slurm) };
}

/** The most for each CPU that every node and partition under the setting allows. */
function withSoundDefault({ defaultMemory, partition }: Policy, slurm: SlurmView): string {
  const site = wholeSite(slurm);
  const isOwn = defaultMemory && recordKind(defaultMemory.line) === 'partitionname';
  const policies = site.policies.filter((one) => !isOwn || one.partition?.name === partition?.name);
  const own = slurm.nodeLine ? [capacityOf(slurm.nodeLine, slurm)] : [];
  const shares = policies.flatMap((policy) => {
    const { mebibytes: limit = Infinity, isPerCpu } = policy.maxMemory ?? {};
    return [...poolsOf(site, policy).map(({ node }) => node), ...own]
      .filter((node) => !lacksRealMemory(node))
      .map(({ memoryMiB = Infinity, cpus }) =>
        Math.min(memoryMiB / cpus, isPerCpu ? limit : limit / cpus),
      );
  });
  const DefMemPerCPU = Math.floor(Math.min(...shares));
  if (!Number.isFinite(DefMemPerCPU)) return "# set DefMemPerCPU to a node's memory over its CPUs";
  return withSettings(defaultMemory?.line.text ?? '', { DefMemPerNode: undefined, DefMemPerCPU });
}
