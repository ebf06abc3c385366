import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { HOLDS } from '../binding/spec.ts';
import { JOB_CODES, NODE_CODES } from '../findings/finding.ts';
import { gradeOf } from '../findings/gpus.ts';
import { allottedCpus, cpusOfGroups, isRunning, tasksOf } from '../findings/observed.ts';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet } from '../ids/ids.ts';
import type { Services } from '../jobs/services.ts';
import { isExpected } from '../topology/devices.ts';
import { VERSION } from '../version.ts';

const RESULTS = ['bound', 'left_alone', 'refused', 'failed'] as const;
const GPU_DISTANCES = ['near', 'same_socket', 'other_socket'] as const;
const LATENCY_BUCKETS = [0.0005, 0.001, 0.0025, 0.01, 0.05, 0.25, 1, 5];

export type BindResult = (typeof RESULTS)[number];

/** Samples with the same labels add up. */
type Sample = readonly [labels: Record<string, string | number>, value: number];

/** What /metrics serves. A scrape reads only what the last audit left in memory. */
export class Metrics {
  readonly registry = new Registry();
  readonly #results;
  readonly #latency;
  #refusals = 0;

  constructor(
    private readonly services: Services,
    withJobLabels: boolean,
  ) {
    const registers = [this.registry];
    this.#results = new Counter({
      name: 'affinityd_bindings_total',
      help: 'Requests to bind a task.',
      labelNames: ['result'],
      registers,
    });
    for (const result of RESULTS) this.#results.inc({ result }, 0);
    this.#latency = new Histogram({
      name: 'affinityd_binding_duration_seconds',
      help: 'Time in the daemon for one request to bind.',
      buckets: LATENCY_BUCKETS,
      registers,
    });
    this.#describeNode();
    this.#describeJobs();
    if (withJobLabels) this.#describeEachJob();
    this.#describeDaemon();
  }

  countBinding(result: BindResult, seconds: number): void {
    this.#results.inc({ result });
    this.#latency.observe(seconds);
  }

  readonly countRefusal = (): void => {
    this.#refusals++;
  };

  #describeNode(): void {
    const { node } = this.services;
    this.#add(
      'topology_info',
      'Nodes with one fingerprint number and group their CPUs alike.',
      ['fingerprint', 'regular'],
      () => [
        [
          {
            fingerprint: node.view.shape.fingerprint,
            regular: String(node.view.numbering.hardware.regular),
          },
          1,
        ],
      ],
    );
    this.#add('packages', 'CPU packages.', [], () => node.view.topology.packages.length);
    this.#add('cores', 'Online cores.', [], () => node.view.topology.cores.length);
    this.#add('gpus', 'GPUs.', [], () => node.view.devices.gpus.length);
    this.#addPerNumaNode('cpus', 'Online CPUs.', () => [node.view.topology.online]);
  }

  #describeJobs(): void {
    const { monitor, node } = this.services;
    const tasks = () => monitor.records.flatMap(({ job }) => tasksOf(job).filter(isRunning));
    this.#addPerNumaNode('allocated_cpus', 'CPUs that jobs hold.', () =>
      monitor.records.flatMap(({ job }) => allottedCpus(job) ?? []),
    );
    this.#addPerNumaNode('bound_cpus', 'CPUs that a running task is bound to.', () =>
      tasks().flatMap(({ intended }) => intended?.cpus ?? []),
    );
    this.#add('jobs', 'Running jobs.', [], () => monitor.records.length);
    this.#add('tasks', 'Running tasks, by how their binding is held.', ['hold'], () => {
      const holds = tasks().map(({ intended }) => intended?.hold ?? 'unbound');
      return [...HOLDS, 'unbound'].map((hold) => [
        { hold },
        holds.filter((own) => own === hold).length,
      ]);
    });
    this.#add(
      'gpu_tasks',
      'Tasks with GPUs, by their distance from the nearest of those.',
      ['distance'],
      () => {
        const distances = tasks().flatMap(({ gpus, groups }) => {
          if (gpus.length === 0) return [];
          if (gpus.some((gpu) => !gpu.cpus)) return 'unknown';
          return (
            GPU_DISTANCES[gradeOf(node.view.topology, { cpus: cpusOfGroups(groups), gpus })] ?? []
          );
        });
        return [...GPU_DISTANCES, 'unknown'].map((distance) => [
          { distance },
          distances.filter((own) => own === distance).length,
        ]);
      },
    );
    this.#add('findings', 'Findings that hold now.', ['code', 'severity'], () => [
      ...[...JOB_CODES, ...NODE_CODES].map((code): Sample => [{ code, severity: 'warning' }, 0]),
      ...[...this.services.nodeFindings(), ...monitor.findings('monitoring')].map(
        ({ code, severity }): Sample => [{ code, severity }, 1],
      ),
    ]);
    this.#add(
      'repairs_total',
      'Times that a task was put back in place.',
      [],
      () => monitor.auditor.repairs,
    );
  }

  /** Prometheus keeps the label `job` for itself. */
  #describeEachJob(): void {
    const { monitor } = this.services;
    this.#add('job_cpus', 'CPUs that a job holds.', ['slurm_job'], () =>
      monitor.records.flatMap(({ job }): Sample[] => {
        const cpus = allottedCpus(job);
        return cpus ? [[{ slurm_job: job.id }, cpus.size]] : [];
      }),
    );
    this.#add(
      'job_findings',
      "A job's findings that hold now.",
      ['slurm_job', 'code', 'severity'],
      () =>
        monitor
          .findings('monitoring')
          .map(({ job = '', code, severity }) => [{ slurm_job: job, code, severity }, 1]),
    );
  }

  #describeDaemon(): void {
    const { node, monitor, stateError } = this.services;
    this.#add(
      'build_info',
      'Our version, and the Slurm version that we assume.',
      ['version', 'slurm_version'],
      () => [[{ version: VERSION, slurm_version: String(node.view.slurm.version) }, 1]],
    );
    this.#add('source_up', 'Whether a source of facts works.', ['source'], () => {
      const { devices, slurmError } = node.view;
      const health = {
        slurm: slurmError === undefined,
        cgroups: this.services.understandsLayout(),
        state: stateError() === undefined,
        ...Object.fromEntries(
          devices.sources.map((one) => [one.source, isExpected(one, devices.gpus)]),
        ),
      };
      return Object.entries(health).map(([source, up]) => [{ source }, Number(up)]);
    });
    this.#add(
      'audits_total',
      'Audits. None runs while there are no jobs.',
      [],
      () => monitor.cost.audits,
    );
    this.#add(
      'audit_failures_total',
      'Audits that ended in an error.',
      [],
      () => monitor.cost.failures,
    );
    this.#add(
      'audit_seconds_total',
      'Time from start to end, summed over the audits.',
      [],
      () => monitor.cost.seconds,
    );
    this.#add(
      'last_audit_timestamp_seconds',
      'When the last audit ended.',
      [],
      () => (monitor.cost.lastAt ?? 0) / 1000,
    );
    this.#add(
      'limit_refusals_total',
      'Connections and requests past a limit.',
      [],
      () => this.#refusals,
    );
    this.#add('cpu_seconds_total', "The daemon's CPU time.", [], () => {
      const { user, system } = process.cpuUsage();
      return (user + system) / 1e6;
    });
  }

  #addPerNumaNode(name: string, help: string, sets: () => CpuSet[]): void {
    this.#add(name, help, ['numa_node'], () => {
      const all = IdSet.union(sets());
      const nodes = this.services.node.view.topology.numaNodes.filter(({ cpus }) => !cpus.isEmpty);
      return nodes.map(({ id, cpus }) => [{ numa_node: id }, cpus.intersect(all).size]);
    });
  }

  /** Each scrape starts afresh, so that a job's labels end with the job. */
  #add(name: string, help: string, labelNames: string[], read: () => number | Sample[]): void {
    const Kind = name.endsWith('_total') ? Counter : Gauge;
    const metric: Counter | Gauge = new Kind({
      name: `affinityd_${name}`,
      help,
      labelNames,
      registers: [this.registry],
      collect: () => {
        metric.reset();
        const samples = read();
        if (typeof samples === 'number') metric.inc(samples);
        else for (const [labels, value] of samples) metric.inc(labels, value);
      },
    });
  }
}
