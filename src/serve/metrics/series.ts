/** The metrics that are read afresh at each scrape, from what the last audit left in memory. */
import { HOLDS } from '../../planner/spec.ts';
import { JOB_CODES, NODE_CODES } from '../../base/finding.ts';
import { gradeOf } from '../../planner/placement/gpu-distance.ts';
import {
  allocatedCpus,
  cpusOfGroups,
  isRunning,
  tasksOf,
  type ObservedTask,
} from '../../jobs/model/observed.ts';
import type { LiveRun } from '../../jobs/runs/runs.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import type { Services } from '../service/services.ts';
import { clip } from '../../base/text.ts';
import { hostMemoryMiB, type Topology } from '../../node/topology/topology.ts';
import { VERSION } from '../../base/version.ts';
import { dropped } from '../../base/dropped.ts';

const NO_CPUS: CpuSet = IdSet.empty();
const GPU_DISTANCES = ['near', 'same_socket', 'other_socket'];
const LABEL_LIMIT = 200;

/** Samples with the same labels add up. */
type Sample = readonly [labels: Record<string, string | number>, value: number];

interface Series {
  readonly help: string;
  readonly labels?: readonly string[];
  readonly read: () => number | Sample[];
}

/** By name, less the prefix. Those that end in `_total` are counters. */
export type SeriesTable = Record<string, Series>;

export function nodeSeries({ node }: Services): SeriesTable {
  return {
    topology_info: {
      help: 'Nodes with one fingerprint number and group their CPUs alike.',
      labels: ['fingerprint', 'regular'],
      read: () => {
        const { shape, numbering } = node.view;
        const regular = String(numbering.hardware.regular);
        return [[{ fingerprint: shape.fingerprint, regular }, 1]];
      },
    },
    packages: { help: 'CPU packages.', read: () => node.view.topology.packages.length },
    cores: { help: 'Online cores.', read: () => node.view.topology.cores.length },
    gpus: { help: 'GPUs.', read: () => node.view.devices.gpus.length },
    memory_bytes: {
      help: 'The memory of the NUMA nodes that have CPUs.',
      read: () => hostMemoryMiB(node.view.topology) * 2 ** 20,
    },
    node_line_info: {
      help: 'Nodes with the same labels share a line of slurm.conf, and so should be alike.',
      labels: ['slurm_cluster', 'node_line'],
      read: () => {
        const { slurm, clusterName } = node.view;
        const names = slurm.nodeLine?.settings.get('nodename');
        if (names === undefined) return [];
        // No two lines have a node in common, so the start of the list tells them apart.
        return [[{ slurm_cluster: clusterName, node_line: clip(names, LABEL_LIMIT) }, 1]];
      },
    },
    cpus: perNumaNode(node, 'Online CPUs.', () => [node.view.topology.online]),
  };
}

/** `shown` gives the jobs that the viewer may know of. sinfo tells anyone of allocated CPUs. */
export function jobSeries(services: Services, shown: () => readonly LiveRun[]): SeriesTable {
  const { runs, repairer, node, nodeFindings } = services;
  const tasks = () => shown().flatMap(({ job }) => tasksOf(job).filter(isRunning));
  return {
    allocated_cpus: perNumaNode(node, 'CPUs that jobs hold.', () =>
      runs.live.flatMap(({ job }) => allocatedCpus(job) ?? []),
    ),
    bound_cpus: perNumaNode(node, 'CPUs that a running task is bound to.', () =>
      tasks().map(({ intent }) => intent?.cpus ?? NO_CPUS),
    ),
    jobs: { help: 'Running jobs.', read: () => shown().length },
    tasks: {
      help: 'Running tasks, by how their binding is held.',
      ...tally('hold', [...HOLDS, 'unbound'], () =>
        tasks().map(({ intent }) => intent?.hold ?? 'unbound'),
      ),
    },
    gpu_tasks: {
      help: 'Tasks with GPUs, by their distance from the nearest of those.',
      ...tally('distance', [...GPU_DISTANCES, 'unknown'], () =>
        tasks().map((task) => gpuDistance(node.view.topology, task)),
      ),
    },
    findings: {
      help: 'Findings that hold now.',
      labels: ['code', 'severity'],
      read: () => [
        ...[...JOB_CODES, ...NODE_CODES].map((code): Sample => [{ code, severity: 'warning' }, 0]),
        ...[...nodeFindings(), ...shown().flatMap(({ holding }) => holding)].map(
          ({ code, severity }): Sample => [{ code, severity }, 1],
        ),
      ],
    },
    repairs_total: {
      help: 'Times that a task was put back in place.',
      read: () => repairer.repairs,
    },
  };
}

/** Prometheus keeps the label `job` for itself. */
export function perJobSeries({ config }: Services, shown: () => readonly LiveRun[]): SeriesTable {
  const labelled = () => (config().metrics.job_labels ? shown() : []);
  return {
    job_cpus: {
      help: 'CPUs that a job holds.',
      labels: ['slurm_job'],
      read: () =>
        labelled().flatMap(({ job }): Sample[] => {
          const cpus = allocatedCpus(job);
          return cpus ? [[{ slurm_job: job.id }, cpus.size]] : [];
        }),
    },
    job_findings: {
      help: "A job's findings that hold now.",
      labels: ['slurm_job', 'code', 'severity'],
      read: () =>
        labelled()
          .flatMap(({ holding }) => holding)
          .map(({ job = '', code, severity }) => [{ slurm_job: job, code, severity }, 1]),
    },
  };
}

export function daemonSeries(services: Services): SeriesTable {
  const { node, audits, config } = services;
  return {
    build_info: {
      help: 'Our version, and the Slurm version that we assume.',
      labels: ['version', 'slurm_version'],
      read: () => [[{ version: VERSION, slurm_version: String(node.view.slurm.version) }, 1]],
    },
    source_up: {
      help: 'Whether a source of facts works.',
      labels: ['source'],
      read: () =>
        Object.entries(services.health()).map(([source, problem]) => [
          { source },
          Number(problem === undefined),
        ]),
    },
    dry_run: {
      help: 'Whether the node is in a dry run.',
      read: () => Number(config().binding.dry_run),
    },
    audits_total: {
      help: 'Audits. None runs while there are no jobs.',
      read: () => audits.cost.runs,
    },
    audit_failures_total: {
      help: 'Audits that ended in an error.',
      read: () => audits.cost.failures,
    },
    audit_seconds_total: {
      help: 'Time from start to end, summed over the audits.',
      read: () => audits.cost.seconds,
    },
    last_audit_timestamp_seconds: {
      help: 'When the last audit ended.',
      read: () => (audits.cost.lastAt ?? 0) / 1000,
    },
    dropped_total: {
      help: 'What was left out to stay within a bound.',
      labels: ['what'],
      read: () => [...dropped].map(([what, amount]) => [{ what }, amount]),
    },
    cpu_seconds_total: {
      help: "The daemon's CPU time.",
      read: () => {
        const { user, system } = process.cpuUsage();
        return (user + system) / 1e6;
      },
    },
  };
}

function perNumaNode(node: Services['node'], help: string, sets: () => CpuSet[]): Series {
  const read = (): Sample[] => {
    const all = IdSet.union(sets());
    const nodes = node.view.topology.numaNodes.filter(({ cpus }) => !cpus.isEmpty);
    return nodes.map(({ id, cpus }) => [{ numa_node: id }, cpus.intersect(all).size]);
  };
  return { help, labels: ['numa_node'], read };
}

/** How often each of `values` is seen. One that is never seen is served as 0. */
function tally(label: string, values: readonly string[], see: () => (string | undefined)[]) {
  const read = (): Sample[] => {
    const seen = see();
    return values.map((value) => [{ [label]: value }, seen.filter((one) => one === value).length]);
  };
  return { labels: [label], read };
}

function gpuDistance(topology: Topology, task: ObservedTask): string | undefined {
  const { groups, usesGpus: gpus = task.gpus } = task;
  if (gpus.length === 0) return undefined;
  if (gpus.some((gpu) => !gpu.cpus)) return 'unknown';
  return GPU_DISTANCES[gradeOf(topology, { cpus: cpusOfGroups(groups), gpus })];
}
