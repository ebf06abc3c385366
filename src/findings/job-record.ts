import type { Machine } from '../slurm/machine.ts';
import { gravestFirst, type Finding } from './finding.ts';
import { reportCpus, reportStep, type JobReport } from './job-report.ts';
import {
  allocatedCpus,
  gpusOfJob,
  isRunning,
  type ObservedJob,
  type ObservedStep,
} from './observed.ts';

/** A job may run a hundred thousand steps. */
const KEPT_STEPS = 8;
const KEPT_FINDINGS = 256;

/** What we remember of one running job, from audit to audit. */
export class JobRecord {
  /** Those that hold now. */
  findings: readonly Finding[] = [];
  repairs = 0;
  #uid: number | undefined;
  #suspectedSince = new Map<string, number>();
  readonly #everRaised = new Map<string, Finding>();
  /** Each step as it was when most of its tasks ran. */
  readonly #fullest = new Map<string, ObservedStep>();
  #lastKnown: ObservedJob;

  constructor(public job: ObservedJob) {
    this.#lastKnown = job;
  }

  get uid(): number | undefined {
    return this.#uid;
  }

  observe(job: ObservedJob): void {
    this.job = job;
    if (allocatedCpus(job)) this.#lastKnown = job;
    // At its start and its end, only root's processes are in a job.
    if (!this.#uid) this.#uid = job.uid ?? this.#uid;
    const running = (step?: ObservedStep) => step?.tasks.filter(isRunning).length ?? 0;
    for (const step of job.steps) {
      const fullest = this.#fullest.get(step.name);
      if (running(step) >= running(fullest) && (step.tasks.length > 0 || !fullest)) {
        this.#fullest.set(step.name, step);
      }
    }
    for (const name of this.#endedSteps().slice(0, -KEPT_STEPS)) this.#fullest.delete(name);
  }

  /**
   * Raises the suspicions that have lasted, and returns those never raised before. Cgroups are
   * made before they are filled in, and runtimes move threads for a moment to probe the CPUs.
   */
  conclude(suspicions: readonly Finding[], now: number, mustLastMs: number): Finding[] {
    const since = new Map<string, number>();
    const news: Finding[] = [];
    this.findings = suspicions.flatMap((suspicion) => {
      const key = keyOf(suspicion);
      const start = this.#suspectedSince.get(key) ?? now;
      since.set(key, start);
      // A pile-up has lasted already, by the time that it is suspected.
      if (now - start < mustLastMs && suspicion.code !== 'pile-up') return [];
      const finding = { ...suspicion, job: this.job.id };
      const isNew = !this.#everRaised.has(key);
      if (isNew && this.#everRaised.size >= KEPT_FINDINGS) return [finding];
      if (isNew) news.push(finding);
      this.#everRaised.set(key, finding);
      return [finding];
    });
    this.#suspectedSince = since;
    return news;
  }

  /** With `endedAt`, it holds every finding that the job ever had. */
  report(machine: Machine, endedAt?: Date): JobReport {
    const live = endedAt ? [] : this.job.steps;
    const steps = [...this.#fullest.values()].map((fullest) => {
      const now = live.find(({ name, tasks }) => name === fullest.name && tasks.some(isRunning));
      return reportStep(now ?? fullest, now !== undefined);
    });
    return {
      id: this.job.id,
      running: !endedAt,
      ...reportCpus(machine, allocatedCpus(this.#lastKnown)),
      gpus: gpusOfJob(this.#lastKnown).map((gpu) => gpu.id),
      uid: this.#uid,
      endedAt: endedAt?.toISOString(),
      repairs: this.repairs,
      steps,
      findings: gravestFirst(endedAt ? [...this.#everRaised.values()] : this.findings),
    };
  }

  #endedSteps(): string[] {
    if (this.#fullest.size <= KEPT_STEPS) return [];
    const live = new Set(this.job.steps.map((step) => step.name));
    return [...this.#fullest.keys()].filter((name) => !live.has(name));
  }
}

/** Joins two stretches of one job. */
export function mergeReports(earlier: JobReport, later: JobReport): JobReport {
  const latest = <T>(items: readonly T[], key: (item: T) => string, limit: number) =>
    [...new Map(items.map((item) => [key(item), item])).values()].slice(-limit);
  const steps = [...(earlier.steps ?? []), ...(later.steps ?? [])];
  const findings = [...(earlier.findings ?? []), ...(later.findings ?? [])];
  return {
    ...later,
    cpus: later.cpus ?? earlier.cpus,
    abstractCpus: later.abstractCpus ?? earlier.abstractCpus,
    repairs: (earlier.repairs ?? 0) + (later.repairs ?? 0),
    steps: latest(steps, (step) => step.name, Math.max(KEPT_STEPS, later.steps?.length ?? 0)),
    findings: latest(findings, keyOf, KEPT_FINDINGS),
  };
}

function keyOf({ code, step, task, details }: Finding): string {
  return [code, step, task, details?.pid, details?.otherJob].join();
}
