import type { Config } from '../settings/config.ts';
import type { Repairs } from '../bind/hold/repair.ts';
import type { Suspicion } from './findings/finding-ledger.ts';
import type { ObservedJob } from '../jobs/model/observed.ts';
import type { Snapshot } from '../jobs/snapshot/observer.ts';
import { SLOW_BEAT_MS } from './pace.ts';
import type { Reading } from './usage-meter.ts';

/** So that each look at a settled job is a thorough one. */
const MAX_REST_MS = SLOW_BEAT_MS - 1000;

/** One audit, as a detector sees it. */
export interface Round extends Snapshot {
  readonly settings: Config['audit'];
}

/** What this audit has already done and read for a job. */
export interface Evidence {
  readonly repairs: Repairs;
  readonly reading: Reading | undefined;
}

/** Gathers the evidence for one kind of finding. The judgement itself is pure, in src/findings. */
export interface Detector {
  /** Once for each audit, before any job. */
  begin?(round: Round): void;
  /** What is wrong with the job now. An error costs only this detector's say on this job. */
  detect(round: Round, job: ObservedJob, evidence: Evidence): Suspicion[] | Promise<Suspicion[]>;
  /** After `detect`: whether it is timing something, and so needs the very next audit. */
  isTiming?(job: ObservedJob): boolean;
}

/** What is derived from a snapshot, kept for as long as nothing changes. */
export class PerSnapshot<Value> {
  #revision: number | undefined;
  #values = new Map<string, Value>();

  get({ revision }: Snapshot, key: string): Value | undefined {
    if (revision !== this.#revision) this.#values = new Map();
    this.#revision = revision;
    return this.#values.get(key);
  }

  /** After a `get` that found nothing. */
  set(key: string, value: Value): Value {
    this.#values.set(key, value);
    return value;
  }

  derive(snapshot: Snapshot, key: string, work: () => Value): Value {
    return this.get(snapshot, key) ?? this.set(key, work());
  }
}

/** A job that a costly look has found innocent is spared for a quarter of the time that it has been so. */
export function isResting(
  innocentSince: number | undefined,
  lookedAt: number,
  now: number,
): boolean {
  if (innocentSince === undefined) return false;
  return now - lookedAt < Math.min(MAX_REST_MS, (lookedAt - innocentSince) / 4);
}
