/** Tries changes to a request in one partition, on the same sums that refused it. */
import { unlessProblem } from '../../../base/problem.ts';
import type { SbatchOption } from '../../../node/slurm/sbatch.ts';
import { lacksRealMemory } from '../capacity.ts';
import { fits, judge, type Verdict } from '../judge.ts';
import { MEMORY_OPTIONS, Options } from '../options.ts';
import type { Policy } from '../policy.ts';
import { poolsFor } from '../pools.ts';
import { requestFrom } from '../request.ts';
import { largestThat } from '../share.ts';
import type { Site } from '../site.ts';
import { changed, effective, joined, NO_CHANGES, type Changes } from './changes.ts';
import type { Concession } from './concessions.ts';
import { layoutsOf, restatedMemory, unevenLayouts } from './layouts.ts';
import { workOf, type Work } from './work.ts';

/** Where the site may have any number of nodes. */
const MAX_NODES = 10_000;

export interface Candidate {
  readonly changes: Changes;
  readonly work: Work;
}

/** What a candidate must leave of the work. */
export type Demand = (kept: Work) => boolean;

export class Trial {
  readonly options: Options;
  /** Of the request as it stands, but for its partition. */
  readonly verdict: Verdict;
  readonly work: Work;
  /** The most that the partition gives a job. */
  readonly mostNodes: number;
  readonly #hasSeveralKinds: boolean;

  /** `route` is what it takes to get the request to the partition. */
  constructor(
    private readonly given: readonly SbatchOption[],
    private readonly site: Site,
    readonly policy: Policy,
    private readonly route: Changes,
  ) {
    this.options = new Options(given, site.version);
    this.verdict = judge(this.options, site, policy);
    this.work = workOf(this.verdict.asked);
    const there = site.isDynamic ? MAX_NODES : (policy.partition?.nodes ?? site.nodes).size;
    this.mostNodes = Math.min(there, policy.maxNodes);
    const unchosen = new Options([], site.version);
    const plain = requestFrom(unchosen, policy, site.version);
    this.#hasSeveralKinds = poolsFor(site, policy, plain, unchosen).pools.length > 1;
  }

  /** The request as it stands. */
  unchanged(): Candidate | undefined {
    return this.#try(NO_CHANGES, () => true);
  }

  /** The same layout, with just the memory that was asked for, where Slurm charges for more. */
  restated(demand: Demand): Candidate | undefined {
    const { work, verdict } = this;
    const [memory] =
      work.memoryMiB > 0 && verdict.memory.refusal ? restatedMemory(work, work.nodes, verdict) : [];
    return memory && this.#try(memory, demand);
  }

  /** The nearest layout that fits, after `base`. The memory is restated only if none does without. */
  relaid(demand: Demand, base = NO_CHANGES): Candidate | undefined {
    const { policy, work } = this;
    const options = unlessProblem(() => this.#optionsAfter(base));
    if (!options) return undefined;
    const even = layoutsOf(options, work, policy.minNodes, this.mostNodes);
    const layouts = [...even, ...(this.#hasSeveralKinds ? unevenLayouts(even, options, work) : [])];
    for (const isRestated of [false, true]) {
      for (const { nodes, changes } of layouts) {
        for (const memory of isRestated
          ? restatedMemory(work, nodes, this.verdict)
          : [NO_CHANGES]) {
          const found = this.#try(joined(base, changes, memory), demand);
          if (found) return found;
        }
      }
    }
    return undefined;
  }

  /** Makes every concession, and then takes back as much of each as the job fits with, in order. */
  conceding(all: readonly Concession[], demand: Demand, mayRelay = true): Candidate | undefined {
    if (all.length === 0) return undefined;
    // Of two concessions of one option, the earlier gives up more.
    const base = joined(...all.map(({ utmost }) => utmost).reverse());
    let best = mayRelay ? this.relaid(demand, base) : this.#try(base, demand);
    // An option may become possible only once another is back.
    for (const concession of all.length > 1 ? [...all, ...all] : all) {
      best &&= this.#takeBack(best, concession, demand);
    }
    return best;
  }

  #takeBack(start: Candidate, { utmost, dials }: Concession, demand: Demand): Candidate {
    const rest = new Map([...start.changes].filter(([name]) => !utmost.has(name)));
    if (rest.size === start.changes.size) return start;
    const restored = this.#try(rest, demand);
    if (restored) return restored;
    return dials.reduce((best, { top, at }) => {
      const tryAt = (value: number) =>
        this.#try(joined(best.changes, at(value, best.changes)), demand);
      const value = largestThat(top, (one) => tryAt(one) !== undefined);
      return (value > 0 ? tryAt(value) : undefined) ?? best;
    }, start);
  }

  #optionsAfter(changes: Changes): Options {
    return new Options(changed(this.given, changes), this.site.version);
  }

  #try(wanted: Changes, demand: Demand): Candidate | undefined {
    const changes = effective(this.given, joined(this.route, wanted));
    const verdict = unlessProblem(() => judge(this.#optionsAfter(changes), this.site, this.policy));
    if (!verdict || !fits(verdict)) return undefined;
    // What fits such a node gets 1 MiB, and dies.
    const isRuined =
      lacksRealMemory(verdict.job.node) &&
      (this.policy.countsMemory || MEMORY_OPTIONS.some((name) => changes.has(name)));
    const work = workOf(verdict.asked);
    return !isRuined && demand(work) ? { changes, work } : undefined;
  }
}
