import { rememberingEach } from '../../base/collections.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { FindingLedger, type Suspicion } from './finding-ledger.ts';
import { asEnded, gravestFirst, type Finding, type FindingCode } from '../../base/finding.ts';
import type { Labels } from '../../jobs/model/labels.ts';
import { reportCpus, reportStep, type JobReport } from '../../jobs/model/run.ts';
import { KEPT_STEPS, mergeSteps } from '../../jobs/model/merge-runs.ts';
import { allocatedCpus, gpusOfJob, isRunning, rowsOf, tasksOf } from '../../jobs/model/observed.ts';
import type { ObservedJob, ObservedStep, ObservedTask } from '../../jobs/model/observed.ts';

/** What a checkpoint keeps of a run, beside its report. */
export interface Told {
  /** The codes that the job has had on its stderr: at an end, and while it ran. */
  readonly reported: string[];
  readonly notified: string[];
  readonly hasCalled: boolean;
}

const SUMMARY = 'summary';

/** Each checkpoint of a settled job has the same steps. */
const reportRunningStep = rememberingEach((step: ObservedStep) => reportStep(step, true));

/** What we remember of one run of a job, from audit to audit. */
export class JobRecord {
  told: Told;
  #ledger: FindingLedger;
  #facts: Pick<JobReport, 'uid' | 'restarts' | 'startedAt' | 'usage'> & { repairs: number };
  #labels: Labels;
  #measuredAt: number | undefined;
  /** Each step as it was when most of its tasks ran. */
  #fullest = new Map<string, ObservedStep>();
  #lastKnown: ObservedJob;

  /** `earlier` and `told` are what an earlier daemon knew of this run. */
  constructor(
    public job: ObservedJob,
    private readonly earlier?: JobReport,
    told: Told = { reported: [], notified: [], hasCalled: false },
  ) {
    const {
      uid,
      restarts,
      startedAt,
      usage,
      repairs = 0,
      findings,
      droppedFindings,
    } = earlier ?? {};
    const { squeueId, user, account, partition } = earlier ?? {};
    this.told = told;
    this.#lastKnown = job;
    this.#facts = { uid, restarts, startedAt, usage, repairs };
    this.#labels = { squeueId, user, account, partition };
    this.#ledger = new FindingLedger(findings, droppedFindings);
  }

  get uid(): number | undefined {
    return this.#facts.uid;
  }

  /** Those that hold now. */
  get findings(): readonly Finding[] {
    return this.#ledger.current;
  }

  get everRaised(): Finding[] {
    return this.#ledger.ever;
  }

  /** What its owner should hear of, and has not. */
  get untold(): Finding[] {
    const isNews = ({ code, severity }: Finding) =>
      severity !== 'info' && !this.told.reported.includes(code);
    return this.#ledger.ever.filter(isNews).map(asEnded);
  }

  /** Whether any of its tasks or ranks has asked the daemon for a binding. */
  get hasCalled(): boolean {
    return this.told.hasCalled;
  }

  /** Up to when its usage has been counted. */
  get measuredAt(): Date | undefined {
    return this.#measuredAt === undefined ? undefined : new Date(this.#measuredAt);
  }

  /** As of the last measurement. */
  get ageSeconds(): number {
    return ((this.#measuredAt ?? NaN) - Date.parse(this.#facts.startedAt ?? '')) / 1000 || 0;
  }

  wasNotifiedOf(code: FindingCode): boolean {
    return this.told.notified.includes(code);
  }

  /** Whether `job` is this run, and not a later one at the same path. */
  isRunOf({ inode }: ObservedJob): boolean {
    return inode === undefined || inode === (this.job.inode ?? inode);
  }

  observe(job: ObservedJob): void {
    this.job = { ...job, inode: job.inode ?? this.job.inode };
    if (allocatedCpus(job)) this.#lastKnown = job;
    const tasks = tasksOf(job);
    // At its start and its end, only root's processes are in a job.
    if (!this.uid) this.#facts.uid = job.uid ?? this.uid;
    this.#facts.restarts ??= tasks.find((task) => task.restarts)?.restarts;
    this.label(tasks.find((task) => task.labels?.user ?? task.labels?.squeueId)?.labels ?? {});
    this.#labels = { ...this.#labels, ...job.labels };
    if (tasks.some(hasCalled)) this.told = { ...this.told, hasCalled: true };
    for (const step of job.steps) {
      const fullest = this.#fullest.get(step.name);
      this.#fullest.set(step.name, fullest ? fuller(fullest, step) : step);
    }
    for (const name of this.#endedSteps().slice(0, -KEPT_STEPS)) this.#fullest.delete(name);
  }

  /** A copy that has observed `job`, for a question that must change nothing. */
  preview(job: ObservedJob): JobRecord {
    const copy = new JobRecord(this.job, this.earlier, this.told);
    copy.#ledger = this.#ledger;
    copy.#facts = { ...this.#facts };
    copy.#labels = this.#labels;
    copy.#fullest = new Map(this.#fullest);
    copy.#lastKnown = this.#lastKnown;
    copy.observe(job);
    return copy;
  }

  /** A task's word fills in only what is missing. The Prolog's beats it. */
  label(given: Labels): void {
    const known = Object.entries<string | undefined>(this.#labels).filter(
      ([, value]) => value !== undefined,
    );
    this.#labels = { ...given, ...Object.fromEntries(known) };
  }

  /** `wallTime` is now, and `ageSeconds` is asked only once. */
  measure(wallTime: number, ageSeconds: () => number, usedCpuSeconds: number | undefined): void {
    const cpus = this.job.base === undefined ? undefined : allocatedCpus(this.job);
    if (!cpus) return;
    const { usage, startedAt = new Date(wallTime - 1000 * ageSeconds()).toISOString() } =
      this.#facts;
    // What an earlier daemon had counted ends where its checkpoint does.
    const countedTo = this.#measuredAt ?? Date.parse((usage && this.earlier?.endedAt) ?? startedAt);
    const more = (cpus.size * Math.max(0, wallTime - countedTo)) / 1000;
    const used =
      usedCpuSeconds === undefined
        ? usage?.usedCpuSeconds
        : Math.max(usedCpuSeconds, usage?.usedCpuSeconds ?? 0);
    this.#measuredAt = wallTime;
    this.#facts.startedAt = startedAt;
    this.#facts.usage = {
      allocatedCpuSeconds: (usage?.allocatedCpuSeconds ?? 0) + more,
      usedCpuSeconds: used,
      lostCpuSeconds: 0,
    };
  }

  countRepairs(count: number): void {
    this.#facts.repairs += count;
  }

  /** Gives the findings that were never raised before. */
  conclude(suspicions: readonly Suspicion[], now: number, mustLastMs: number): Finding[] {
    const { id: job } = this.job;
    return this.#ledger.conclude(
      suspicions.map((one) => ({ ...one, job })),
      now,
      mustLastMs,
    );
  }

  /** For what can be judged only at the job's end. */
  raise(finding: Finding): Finding[] {
    const isKnown = this.#ledger.ever.some(({ code }) => code === finding.code);
    return isKnown ? [] : this.#ledger.add([{ ...finding, job: this.job.id }]);
  }

  withdraw(code: FindingCode): void {
    this.#ledger.current = this.findings.filter((finding) => finding.code !== code);
  }

  /** Gives what is untold, which is then told. `isFirst` holds for one summary only. */
  tell(withSummary: boolean): { findings: Finding[]; isFirst: boolean } {
    const { reported } = this.told;
    const all = this.#ledger.ever.filter(({ code }) => !reported.includes(code)).map(asEnded);
    const findings = withSummary ? all : this.untold;
    const codes = [
      ...reported,
      ...findings.map(({ code }) => code),
      ...(withSummary ? [SUMMARY] : []),
    ];
    this.told = { ...this.told, reported: [...new Set(codes)] };
    return { findings, isFirst: !reported.includes(SUMMARY) };
  }

  /** All of `report` that takes no look at its tasks. */
  outline(endedAt?: Date): JobReport {
    const { lostCpuSeconds, dropped, ever } = this.#ledger;
    const { usage, ...facts } = this.#facts;
    return {
      id: this.job.id,
      running: !endedAt,
      cpus: allocatedCpus(this.#lastKnown)?.toString() ?? this.earlier?.cpus,
      ...facts,
      ...this.#labels,
      endedAt: endedAt?.toISOString(),
      usage: usage && { ...usage, lostCpuSeconds },
      lostCpuSeconds: usage && lostCpuSeconds,
      findings: gravestFirst(endedAt ? ever.map(asEnded) : this.findings),
      droppedFindings: endedAt && dropped > 0 ? dropped : undefined,
    };
  }

  /** With `endedAt`, it holds every finding that the job ever had. */
  report(machine: Machine, endedAt?: Date): JobReport {
    const { earlier } = this;
    const live = endedAt ? [] : this.job.steps;
    const steps = [...this.#fullest.values()].map((fullest) => {
      const now = live.find(({ name, tasks }) => name === fullest.name && tasks.some(isRunning));
      return now ? reportRunningStep(now) : reportStep(fullest, false);
    });
    const { abstractCpus } = reportCpus(machine, allocatedCpus(this.#lastKnown));
    const gpus = gpusOfJob(this.#lastKnown).map((gpu) => gpu.id);
    return {
      ...this.outline(endedAt),
      abstractCpus: abstractCpus ?? earlier?.abstractCpus,
      gpus: gpus.length > 0 ? gpus : (earlier?.gpus ?? []),
      steps: mergeSteps(earlier?.steps ?? [], steps),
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
  const idOf = ({ localId, rank }: ObservedTask) => (rank ? `rank ${rank.id}` : localId);
  const toldIds = new Set(best.tasks.filter(hasCalled).map(idOf));
  const missed = other.tasks.filter((task) => hasCalled(task) && !toldIds.has(idOf(task)));
  if (missed.length === 0) return best;
  const missedPids = new Set(missed.map((task) => task.pid));
  return { ...best, tasks: [...best.tasks.filter(({ pid }) => !missedPids.has(pid)), ...missed] };
}

function hasCalled({ note, intent }: ObservedTask): boolean {
  return note !== undefined || intent?.source === 'affinityd';
}
