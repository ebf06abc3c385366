/** A node laid out for drawing. It is built from the API's answers, so any client can draw it. */
import type { Run } from '../../jobs/model/run.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet, MachineCpu, NumaId } from '../../node/ids/ids.ts';
import { formatGeometry } from '../../node/slurm/node-line.ts';
import type { TopologyReport } from '../../node/slurm/topology-report.ts';
import { count } from '../../base/text.ts';
import { isExpected } from '../../node/topology/devices.ts';
import { numaTitle, sectionsOf, sectionTitle } from '../../node/topology/sections.ts';
import type { Topology } from '../../node/topology/topology.ts';

const MARKS = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz';
const SHOWN_USERS = 4;

/** A job or a task, whose CPUs are marked. */
export interface Holder {
  readonly mark: string;
  readonly label: string;
  readonly cpus: CpuSet;
  /** The ids of the GPUs that it uses. */
  readonly gpus?: readonly string[] | undefined;
}

export interface DrawnCore {
  /** For each thread, its machine id and its holders, as places in `Picture.holders`. */
  readonly threads: readonly { readonly cpu: MachineCpu; readonly holders: readonly number[] }[];
  readonly machine: string;
  readonly abstract: string;
  readonly core: string;
  readonly kind: string | undefined;
}

export interface Block {
  readonly title: string;
  /** Blocks of one group share a package and a NUMA node. */
  readonly group: string;
  readonly l3: number | undefined;
  readonly cores: readonly DrawnCore[];
  /** GPUs and NICs, each beside the last block that is near it. */
  readonly devices: readonly string[];
}

export interface Picture {
  readonly summary: readonly string[];
  readonly blocks: readonly Block[];
  /** What belongs to no block. */
  readonly notes: readonly string[];
  readonly holders: readonly Holder[];
}

/** The running ranks of a job and its processes that use GPUs, as far as the viewer may see them. */
export function ranksOf({ steps = [] }: Run) {
  const tasks = steps.flatMap((step) => (step.running ? step.tasks : []));
  return tasks.filter(
    ({ rank, usesGpus, threads }) => (rank ?? usesGpus) !== undefined && threads > 0,
  );
}

/** Such as `rank 1`. */
function nameOf({ rank, localId, pid }: ReturnType<typeof ranksOf>[number]): string {
  if (rank !== undefined) return `rank ${rank}`;
  return localId === undefined ? `pid ${pid}` : `task ${localId}`;
}

/** The jobs, and then their ranks. A job keeps the CPUs that none of its ranks may use. */
export function holdersOf(jobs: readonly Run[]): Holder[] {
  const ranks = jobs.map((job) =>
    ranksOf(job).map((rank) => ({
      label: `job ${job.id} ${nameOf(rank)}`,
      cpus: IdSet.parse<MachineCpu>(rank.actual),
      gpus: rank.usesGpus,
    })),
  );
  const own = jobs.map(({ id, cpus = '' }, index) => ({
    label: `job ${id}`,
    cpus: IdSet.parse<MachineCpu>(cpus).without(
      IdSet.union((ranks[index] ?? []).map((rank) => rank.cpus)),
    ),
  }));
  return [...own, ...ranks.flat()].map((holder, index) => ({
    ...holder,
    mark: MARKS.charAt(index % MARKS.length),
  }));
}

export function pictureOf(report: TopologyReport, holders: readonly Holder[] = []): Picture {
  const topology = topologyIn(report);
  const sections = sectionsOf(topology);
  const described = new Map(topology.cores.map((core, index) => [core, report.cores[index]]));
  const devices = [
    ...report.gpus.map((gpu) => ({
      label: gpuLabel(gpu) + usersOf(gpu.id, holders),
      cpus: gpu.cpus,
    })),
    ...report.nics.map(({ name, pci, cpus }) => ({ label: `NIC ${name} (${pci})`, cpus })),
  ].map(({ label, cpus }) => {
    const near: CpuSet = IdSet.parse(cpus ?? '');
    return { label, section: sections.findLast((section) => section.cpus.overlaps(near)) };
  });
  const labelsAt = (section: unknown) =>
    devices.filter((device) => device.section === section).map((device) => device.label);

  const blocks = sections.map((section) => ({
    title: sectionTitle(section),
    group: sectionTitle({ ...section, die: undefined, l3: undefined }),
    l3: section.l3,
    devices: labelsAt(section),
    cores: section.cores.map((core) => ({
      threads: core.cpus.ids.map((cpu) => ({
        cpu,
        holders: holders.flatMap(({ cpus }, index) => (cpus.has(cpu) ? [index] : [])),
      })),
      machine: String(core.cpus),
      abstract: described.get(core)?.abstractCpus ?? '',
      core: described.get(core)?.abstractCores ?? '',
      kind: core.kind,
    })),
  }));
  const memoryOnly = topology.numaNodes.filter((node) => node.cpus.isEmpty).map(numaTitle);
  const notes = [
    ...(memoryOnly.length === 0 ? [] : [`Without CPUs: ${memoryOnly.join(', ')}`]),
    ...labelsAt(undefined).map((label) => `Locality unknown: ${label}`),
    ...report.sources
      .filter((s) => !isExpected(s, report.gpus))
      .map((s) => `${s.source}: ${s.status} (${s.detail ?? ''})`),
    ...report.warnings,
  ];
  return { summary: summaryOf(report, topology), blocks, notes, holders };
}

function gpuLabel({ id, file, nvmlIndex, slurmIndices, parts }: TopologyReport['gpus'][number]) {
  const names = [
    file === undefined || file === id ? [] : file.replace(/.*\//, ''),
    nvmlIndex === undefined ? [] : `NVML ${nvmlIndex}`,
    slurmIndices.length === 0 ? [] : `IDX ${IdSet.of(slurmIndices)}`,
    parts ? count(parts.length, 'part') : [],
  ].flat();
  return names.length === 0 ? `GPU ${id}` : `GPU ${id} (${names.join(', ')})`;
}

function usersOf(gpu: string, holders: readonly Holder[]): string {
  const marks = holders.flatMap(({ mark, gpus }) => (gpus?.includes(gpu) ? mark : []));
  const more = marks.length > SHOWN_USERS ? ` and ${marks.length - SHOWN_USERS} more` : '';
  return marks.length === 0 ? '' : `, used by ${marks.slice(0, SHOWN_USERS).join(' ')}${more}`;
}

function summaryOf({ slurm, offline }: TopologyReport, topology: Topology): string[] {
  const counts = [
    count(topology.packages.length, 'package'),
    count(topology.numaNodes.length, 'NUMA node'),
    count(topology.cores.length, 'core'),
    count(topology.online.size, 'CPU'),
  ];
  const irregular =
    "Slurm's numbering is irregular here: its ids do not match the online CPUs one to one.";
  return [
    counts.join(', ') + (offline === '' ? '' : ` (offline: ${offline})`),
    `Slurm ${slurm.version}: ${formatGeometry(slurm)}`,
    ...(slurm.regular ? [] : [irregular]),
  ];
}

function topologyIn(report: TopologyReport): Topology {
  const parse = (text: string): CpuSet => IdSet.parse(text);
  return {
    online: parse(report.online),
    offline: parse(report.offline),
    packages: report.packages.map(parse),
    dies: report.dies.map(parse),
    l3Caches: report.l3Caches.map(parse),
    cores: report.cores.map(({ cpus, kind }) => ({ cpus: parse(cpus), kind })),
    numaNodes: report.numaNodes.map(({ id, cpus, memoryMiB }) => ({
      id,
      cpus: parse(cpus),
      memoryMiB,
      distances: new Map<NumaId, number>(),
    })),
  };
}
