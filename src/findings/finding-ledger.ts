import { sum } from '../collections.ts';
import { keepGravest, keyOf } from './finding-history.ts';
import type { Finding } from './finding.ts';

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
  #lostInDropped: number;

  constructor(earlier: readonly Finding[] = [], dropped = 0, lostCpuSeconds = 0) {
    this.#everRaised = new Map(earlier.map((finding) => [keyOf(finding), finding]));
    this.dropped = dropped;
    this.#lostInDropped = Math.max(0, lostCpuSeconds - lostIn(earlier));
  }

  get ever(): Finding[] {
    return [...this.#everRaised.values()];
  }

  get lostCpuSeconds(): number {
    return lostIn(this.ever) + this.#lostInDropped;
  }

  /**
   * Raises the suspicions that have lasted, and returns those never raised before. Cgroups are
   * made before they are filled in, and runtimes move threads for a moment to probe the CPUs.
   */
  conclude(suspicions: readonly Suspicion[], now: number, mustLastMs: number): Finding[] {
    const [before, held] = [this.#suspected, new Set(this.current.map(keyOf))];
    this.#suspected = new Map();
    const news: Finding[] = [];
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
      else this.#lostInDropped += more.lost ?? 0;
      return [finding];
    });
    return this.add(news);
  }

  /** Gives those that there was room for. */
  add(news: readonly Finding[]): Finding[] {
    if (news.length === 0) return [];
    const all = [...this.ever, ...news];
    const { kept, dropped } = keepGravest(all);
    this.#everRaised = new Map(kept.map((finding) => [keyOf(finding), finding]));
    this.dropped += dropped;
    this.#lostInDropped += lostIn(all) - lostIn(kept);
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

function lostIn(findings: readonly Finding[]): number {
  return sum(findings.map((finding) => finding.lostCpuSeconds ?? 0));
}
