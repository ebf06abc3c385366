import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { Viewer } from '../../jobs/model/viewer.ts';
import type { Run } from '../../jobs/model/run.ts';
import type { LiveRun } from '../../jobs/runs/runs.ts';
import { RESULTS, type Launched } from '../../bind/launch/call.ts';
import type { Services } from '../service/services.ts';
import { daemonSeries, jobSeries, nodeSeries, perJobSeries, type SeriesTable } from './series.ts';
import { usageSeries } from './usage-series.ts';

const LATENCY_BUCKETS = [0.0005, 0.001, 0.0025, 0.01, 0.05, 0.25, 1, 5];

/** What /metrics serves: the requests counted here, and the series that each scrape reads. */
export class Metrics {
  readonly registry = new Registry();
  readonly #withOwners = new Registry();
  readonly #withoutOwners = new Registry();
  readonly #results = new Counter({
    name: 'affinityd_bindings_total',
    help: 'Requests to bind a task.',
    labelNames: ['result'],
    registers: [this.registry],
  });
  readonly #latency = new Histogram({
    name: 'affinityd_binding_duration_seconds',
    help: 'Time in the daemon for one request to bind.',
    buckets: LATENCY_BUCKETS,
    registers: [this.registry],
  });
  readonly #refusals = new Counter({
    name: 'affinityd_limit_refusals_total',
    help: 'Connections and requests past a limit.',
    registers: [this.registry],
  });

  /** Those of the scrape under way, which several series read. */
  #runs: readonly Run[] = [];
  #live: readonly LiveRun[] = [];

  constructor(private readonly services: Services) {
    for (const result of RESULTS) this.#results.inc({ result }, 0);
    this.#add(nodeSeries(services));
    this.#add(jobSeries(services, () => this.#live));
    this.#add(perJobSeries(services, () => this.#live));
    this.#add(daemonSeries(services));
    const runs = () => this.#runs;
    this.#add(usageSeries(services, runs, { withOwners: true }), this.#withOwners);
    this.#add(usageSeries(services, runs, { withOwners: false }), this.#withoutOwners);
  }

  /** Only root and the TCP listener learn whose each job is. */
  async render(viewer: Viewer): Promise<string> {
    const { config, runs, jobs } = this.services;
    const recent = config().metrics.job_labels ? runs.recent : [];
    this.#runs = recent.filter((run) => run.usage && jobs.shows(viewer, run));
    this.#live = runs.live.filter(({ run }) => jobs.shows(viewer, run));
    const isTrusted = viewer === 'monitoring' || viewer.uid === 0;
    const usage = isTrusted ? this.#withOwners : this.#withoutOwners;
    return (await Promise.all([this.registry.metrics(), usage.metrics()])).join('\n');
  }

  countBinding(result: Launched['result'], seconds: number): void {
    this.#results.inc({ result });
    this.#latency.observe(seconds);
  }

  readonly countRefusal = (): void => {
    this.#refusals.inc();
  };

  /** Each scrape starts afresh, so that a job's labels end with the job. */
  #add(table: SeriesTable, registry = this.registry): void {
    for (const [name, { help, labels: labelNames = [], read }] of Object.entries(table)) {
      const Kind = name.endsWith('_total') ? Counter : Gauge;
      const metric: Counter | Gauge = new Kind({
        name: `affinityd_${name}`,
        help,
        labelNames,
        registers: [registry],
        collect: () => {
          metric.reset();
          const samples = read();
          if (typeof samples === 'number') metric.inc(samples);
          else for (const [labels, value] of samples) metric.inc(labels, value);
        },
      });
    }
  }
}
