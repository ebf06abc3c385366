import type { TaskId } from '../../jobs/state/task-store.ts';
import { refusalLines, type Place } from './user-report.ts';
import type { Clock } from '../../base/clock.ts';
import { Problem } from '../../base/problem.ts';
import { clip } from '../../base/text.ts';

/** A refused task's TaskEpilog follows at once. */
const KEEP_MS = 120_000;
const MAX_MESSAGE = 4000;

/** What is known of a launch that failed. */
export interface Refused {
  readonly task?: TaskId | undefined;
  readonly stepName?: string | undefined;
  readonly error?: unknown;
}

/** Each step's refusal, until it has been told once. */
export class Refusals {
  /** By the step's cgroup. */
  readonly #steps = new Map<string, { job: string; step: string; uid: number; lines: string[] }>();

  constructor(private readonly clock: Clock) {}

  /** The jobs with a refusal that is yet to be told. */
  get jobs(): string[] {
    return [...this.#steps.values()].filter(({ lines }) => lines.length > 0).map(({ job }) => job);
  }

  /** Keeps the first of its step. Each component of a heterogeneous job can have its own spec. */
  add({ task, stepName, error }: Refused, place: Place, isHeterogeneous: boolean): void {
    const path = task?.step;
    if (!task || path === undefined || stepName === undefined || !(error instanceof Problem)) {
      return;
    }
    if (this.#steps.has(path)) return;
    const isSameEverywhere = error.code === 'bad-spec' && !isHeterogeneous;
    const lines = refusalLines(clip(error.message, MAX_MESSAGE), isSameEverywhere, place);
    this.#steps.set(path, { job: task.job, step: stepName, uid: task.uid, lines });
    this.clock.after(KEEP_MS, () => this.#steps.delete(path));
  }

  /** `jobPath` tells the slurmds of one host apart, where the caller's cgroup gives it. */
  take(uid: number, job: string, step: string, jobPath = ''): string[] {
    const [, found] =
      [...this.#steps].find(
        ([path, one]) =>
          one.uid === uid && one.job === job && one.step === step && path.startsWith(jobPath),
      ) ?? [];
    return found?.lines.splice(0) ?? [];
  }
}
