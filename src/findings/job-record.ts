import type { Machine } from '../slurm/machine.ts';
import { keepGravest, keyOf } from './finding-history.ts';
import { gravestFirst, type Finding } from './finding.ts';
import { reportCpus, reportStep, type JobReport } from './job-report.ts';
import { KEPT_STEPS, mergeSteps } from './job-runs.ts';
import { allocatedCpus, gpusOfJob, isRunning, rowsOf, tasksOf } from './observed.ts';
import type { ObservedJob, ObservedStep, ObservedTask } from './observed.ts';

/** What we remember of one run of a job, from audit to audit. */
export class JobRecord {
  /** Those that hold now. */
  findings: readonly Finding[] = [];
  #repairs: number;
  #uid: number | undefined;
  #restarts: number | undefined;
  #suspectedSince = new Map<string, number>();
  #everRaised: Map<string, Finding>;
  #droppedFindings: number;
  /** Each step as it was when most of its tasks ran. */
  #fullest = new Map<string, ObservedStep>();
  #lastKnown: ObservedJob;

  /** `earlier` is what an earlier daemon knew of this run. */
  constructor(
    public job: ObservedJob,
    private readonly earlier?: JobReport,
  ) {
    this.#lastKnown = job;
    this.#repairs = earlier?.repairs ?? 0;
    this.#uid = earlier?.uid;
    this.#restarts = earlier?.restarts;
    this.#everRaised = new Map(earlier?.findings?.map((finding) => [keyOf(finding), finding]));
    this.#droppedFindings = earlier?.droppedFindings ?? 0;
  }

  get uid(): number | undefined {
    return this.#uid;
  }

  /** Whether `job` is this run, and not a later one at the same path. */
  isRunOf({ inode }: ObservedJob): boolean {
    return inode === undefined || inode === (this.job.inode ?? inode);
  }

  observe(job: ObservedJob): void {
    this.job = { ...job, inode: job.inode ?? this.job.inode };
    if (allocatedCpus(job)) this.#lastKnown = job;
    // At its start and its end, only root's processes are in a job.
    if (!this.#uid) this.#uid = job.uid ?? this.#uid;
    this.#restarts ??= tasksOf(job).find((task) => task.restarts)?.restarts;
    for (const step of job.steps) {
      const fullest = this.#fullest.get(step.name);
      this.#fullest.set(step.name, fullest ? fuller(fullest, step) : step);
    }
    for (const name of this.#endedSteps().slice(0, -KEPT_STEPS)) this.#fullest.delete(name);
  }

  /** A copy that has observed `job`, for a question that must change nothing. */
  preview(job: ObservedJob): JobRecord {
    const copy = new JobRecord(this.job, this.earlier);
    copy.findings = this.findings;
    copy.#repairs = this.#repairs;
    copy.#uid = this.#uid;
    copy.#restarts = this.#restarts;
    copy.#everRaised = this.#everRaised;
    copy.#droppedFindings = this.#droppedFindings;
    copy.#fullest = new Map(this.#fullest);
    copy.#lastKnown = this.#lastKnown;
    copy.observe(job);
    return copy;
  }

  countRepairs(count: number): void {
    this.#repairs += count;
  }

  /**
   * Raises the suspicions that have lasted, and returns those never raised before. Cgroups are
   * made before they are filled in, and runtimes move threads for a moment to probe the CPUs.
   */
  conclude(suspicions: readonly Finding[], now: number, mustLastMs: number): Finding[] {
    const since = new Map<string, number>();
    const held = new Set(this.findings.map(keyOf));
    const news: Finding[] = [];
    this.findings = suspicions.flatMap((suspicion) => {
      const key = keyOf(suspicion);
      const start = this.#suspectedSince.get(key) ?? now;
      since.set(key, start);
      // A pile-up has lasted already, by the time that it is suspected.
      if (now - start < mustLastMs && suspicion.code !== 'pile-up') return [];
      const finding = { ...suspicion, job: this.job.id };
      if (this.#everRaised.has(key)) this.#everRaised.set(key, finding);
      else if (!held.has(key)) news.push(finding);
      return [finding];
    });
    this.#suspectedSince = since;
    if (news.length === 0) return news;
    const { kept, dropped } = keepGravest([...this.#everRaised.values(), ...news]);
    this.#everRaised = new Map(kept.map((finding) => [keyOf(finding), finding]));
    this.#droppedFindings += dropped;
    return news.filter((finding) => this.#everRaised.has(keyOf(finding)));
  }

  /** With `endedAt`, it holds every finding that the job ever had. */
  report(machine: Machine, endedAt?: Date): JobReport {
    const { earlier } = this;
    const live = endedAt ? [] : this.job.steps;
    const steps = [...this.#fullest.values()].map((fullest) => {
      const now = live.find(({ name, tasks }) => name === fullest.name && tasks.some(isRunning));
      return reportStep(now ?? fullest, now !== undefined);
    });
    const { cpus, abstractCpus } = reportCpus(machine, allocatedCpus(this.#lastKnown));
    const gpus = gpusOfJob(this.#lastKnown).map((gpu) => gpu.id);
    return {
      id: this.job.id,
      running: !endedAt,
      cpus: cpus ?? earlier?.cpus,
      abstractCpus: abstractCpus ?? earlier?.abstractCpus,
      gpus: gpus.length > 0 ? gpus : (earlier?.gpus ?? []),
      uid: this.#uid,
      restarts: this.#restarts,
      endedAt: endedAt?.toISOString(),
      repairs: this.#repairs,
      steps: mergeSteps(earlier?.steps ?? [], steps),
      findings: gravestFirst(endedAt ? [...this.#everRaised.values()] : this.findings),
      droppedFindings: endedAt && this.#droppedFindings > 0 ? this.#droppedFindings : undefined,
    };
  }

  #endedSteps(): string[] {
    if (this.#fullest.size <= KEPT_STEPS) return [];
    const live = new Set(this.job.steps.map((step) => step.name));
    return [...this.#fullest.keys()].filter((name) => !live.has(name));
  }
}

/** The view with more tasks running, and beside it every task that called the daemon. */
function fuller(earlier: ObservedStep, later: ObservedStep): ObservedStep {
  const running = (step: ObservedStep) => rowsOf(step).filter(isRunning).length;
  const isLater = running(later) >= running(earlier) && later.tasks.length > 0;
  const [best, other] = isLater ? [later, earlier] : [earlier, later];
  const told = (task: ObservedTask) =>
    task.note !== undefined || task.intent?.source === 'affinityd';
  const idOf = ({ localId, rank }: ObservedTask) => (rank ? `rank ${rank.id}` : localId);
  const toldIds = new Set(best.tasks.filter(told).map(idOf));
  const missed = other.tasks.filter((task) => told(task) && !toldIds.has(idOf(task)));
  if (missed.length === 0) return best;
  const missedPids = new Set(missed.map((task) => task.pid));
  return { ...best, tasks: [...best.tasks.filter(({ pid }) => !missedPids.has(pid)), ...missed] };
}
