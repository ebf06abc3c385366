import { keepGravest, keyOf, lostIn, withCostsOf } from '../../jobs/model/kept-findings.ts';
import type { Finding } from '../../base/finding.ts';

/** What a detector has seen of one unbroken stretch of trouble, from its very start. */
export interface Episode {
  readonly startedAt: number;
  /** Absent where it cannot be priced honestly. */
  readonly lostCpuSeconds?: number | undefined;
}

/** A finding that is yet to be confirmed. One with an `episode` has lasted already. */
export interface Suspicion extends Finding {
  readonly episode?: Episode;
}

/** A job's findings over time: which hold, which ever did, for how long, and at what cost. */
export class FindingLedger {
  current: readonly Finding[] = [];
  dropped: number;
  #everRaised: Map<string, Finding>;
  /** When each was first suspected, and up to when it has been counted. */
  #suspected = new Map<string, { readonly since: number; readonly countedTo: number }>();
  /** How much of each code's latest episode has been counted. */
  readonly #episodes = new Map<string, Episode & { readonly countedTo: number }>();

  constructor(earlier: readonly Finding[] = [], dropped = 0) {
    this.#everRaised = byKey(earlier);
    this.dropped = dropped;
  }

  get ever(): Finding[] {
    return [...this.#everRaised.values()];
  }

  get lostCpuSeconds(): number {
    return lostIn(this.ever);
  }

  /**
   * Raises the suspicions that have lasted, and returns those never raised before. Cgroups are
   * made before they are filled in, and runtimes move threads for a moment to probe the CPUs.
   */
  conclude(suspicions: readonly Suspicion[], now: number, mustLastMs: number): Finding[] {
    const [before, held] = [this.#suspected, new Set(this.current.map(keyOf))];
    this.#suspected = new Map();
    const news: Finding[] = [];
    const unkept: Finding[] = [];
    this.current = suspicions.flatMap(({ episode, ...suspicion }) => {
      const key = keyOf(suspicion);
      const { since, countedTo } = before.get(key) ?? { since: now, countedTo: now };
      const hasLasted = episode !== undefined || now - since >= mustLastMs;
      this.#suspected.set(key, { since, countedTo: hasLasted ? now : countedTo });
      if (!hasLasted) return [];
      const more = episode
        ? this.#uncounted(suspicion.code, episode, now)
        : { ms: now - countedTo, lost: undefined };
      const known = this.#everRaised.get(key);
      const seconds = (known?.seconds ?? 0) + more.ms / 1000;
      const lostCpuSeconds =
        more.lost === undefined ? undefined : (known?.lostCpuSeconds ?? 0) + more.lost;
      const finding = { ...suspicion, seconds, lostCpuSeconds };
      if (known) this.#everRaised.set(key, finding);
      else if (!held.has(key)) news.push(finding);
      else unkept.push(finding);
      return [finding];
    });
    if (unkept.length > 0) this.#everRaised = byKey(withCostsOf(unkept, this.ever));
    return this.add(news);
  }

  /** Gives those that there was room for. */
  add(news: readonly Finding[]): Finding[] {
    if (news.length === 0) return [];
    const { kept, dropped } = keepGravest([...this.ever, ...news]);
    this.#everRaised = byKey(kept);
    this.dropped += dropped;
    return news.filter((finding) => this.#everRaised.has(keyOf(finding)));
  }

  #uncounted(code: string, episode: Episode, now: number) {
    const last = this.#episodes.get(code);
    const counted = last?.startedAt === episode.startedAt ? last : undefined;
    const lostBefore = counted?.lostCpuSeconds ?? 0;
    const { lostCpuSeconds: given } = episode;
    const lostCpuSeconds = given === undefined ? undefined : Math.max(given, lostBefore);
    this.#episodes.set(code, { ...episode, lostCpuSeconds, countedTo: now });
    const ms = now - (counted?.countedTo ?? episode.startedAt);
    return { ms, lost: lostCpuSeconds === undefined ? undefined : lostCpuSeconds - lostBefore };
  }
}

function byKey(findings: readonly Finding[]): Map<string, Finding> {
  return new Map(findings.map((finding) => [keyOf(finding), finding]));
}
