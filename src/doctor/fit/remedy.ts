/** Finds the least change to a request that lets it run, by trying changes on the same sums. */
import { range } from '../../base/collections.ts';
import { unlessProblem } from '../../base/problem.ts';
import type { SbatchOption } from '../../node/slurm/sbatch.ts';
import { judge, largestThat, type Verdict } from './judge.ts';
import { MEMORY_OPTIONS, Options } from './options.ts';
import type { Refusal } from './refusal.ts';
import type { Policy, Site } from './site.ts';

/** Counts must often divide each other, so this many below the limit are tried one by one. */
const MAX_TRIED = 512;
const MAX_NODES = 100_000;
const MAX_AMOUNT = 2 ** 32;
/** These take an amount, and the others a count at their end, or nothing that can be lowered. */
const AMOUNTS = [...MEMORY_OPTIONS, 'tmp', 'time', 'time-min'];
const ONLY_DROPPED = ['constraint', 'nodelist', 'exclude', 'extra-node-info', 'hint', 'exclusive'];
/** They mean nothing without a request for GPUs. */
const FOR_GPUS = ['mem-per-gpu', 'cpus-per-gpu', 'ntasks-per-gpu', 'gres-flags'];

/** New values by option. Undefined drops the option. */
type Changes = ReadonlyMap<string, string | undefined>;

export class Remedies {
  #given: readonly SbatchOption[];

  constructor(
    given: readonly SbatchOption[],
    private readonly site: Site,
    private readonly policy: Policy,
  ) {
    this.#given = given;
  }

  /** The fix for each refusal, in turn. Each builds on those before it, so that all together do. */
  fixFor(refusal: Refusal, later: readonly Refusal[]): string {
    const spared = later.filter(
      ({ code, options }) => code !== refusal.code || options !== refusal.options,
    );
    const isSpared = (one: Refusal) =>
      spared.some(
        ({ code, options }) =>
          one.code === code && (code !== 'request-refused' || options[0] === one.options[0]),
      );
    const ends = (changes: Changes) => this.#verdict(changes)?.refusals.every(isSpared) === true;
    if (ends(new Map())) return '# the fix above mends this too';
    const changes = this.#single(refusal, ends) ?? this.#several(ends);
    if (!changes) return '# ask for less, or for another kind of node';
    const text = spell(changes);
    this.#given = changed(this.#given, changes);
    return text;
  }

  #options(changes: Changes): Options {
    return new Options(changed(this.#given, changes), this.site.version);
  }

  #verdict(changes: Changes): Verdict | undefined {
    return unlessProblem(() => judge(this.#options(changes), this.site, this.policy));
  }

  #single(refusal: Refusal, ends: (changes: Changes) => boolean): Changes | undefined {
    const now = this.#verdict(new Map());
    const { mebibytes = 0, meant = 0 } = now?.memory ?? {};
    const asMeant = new Map([
      ['mem-per-cpu', undefined],
      ['mem', String(meant)],
    ]);
    if (refusal.code === 'memory-exceeds-node' && meant < mebibytes && ends(asMeant)) {
      return asMeant;
    }
    const spread =
      refusal.code === 'memory-exceeds-node' ? undefined : this.#spread(now?.nodes ?? 1, ends);
    if (spread) return spread;
    for (const name of refusal.options) {
      const lowered = this.#lowered(name, new Map(), ends);
      if (lowered) return lowered;
    }
    return refusal.options.map((name) => this.#dropping(name, new Map())).find(ends);
  }

  /** More nodes keep all of the job's work. */
  #spread(now: number, ends: (changes: Changes) => boolean): Changes | undefined {
    const tried = [...range(MAX_TRIED).map((more) => now + more + 1), MAX_NODES];
    const on = (nodes: number) => new Map([['nodes', String(nodes)]]);
    const nodes = tried.find(
      (amount) => ends(on(amount)) && this.#verdict(on(amount))?.nodes === amount,
    );
    return nodes === undefined ? undefined : on(nodes);
  }

  /** Drops options until the job runs, and then gives back as much of each as it can. */
  #several(ends: (changes: Changes) => boolean): Changes | undefined {
    const names = this.#options(new Map())
      .all.map(({ name }) => name)
      .filter((name) => name !== 'partition');
    let changes: Changes = new Map(names.map((name) => [name, undefined]));
    const { minNodes } = this.policy;
    if (minNodes > 1) changes = new Map([...changes, ['nodes', String(minNodes)]]);
    // Even the site's default may be too much.
    if (!ends(changes)) changes = new Map([...changes, ['mem', '1']]);
    if (!ends(changes)) return undefined;
    // An option may become possible only once another is back.
    for (const name of [...names, ...names]) {
      const restored = new Map([...changes].filter(([other]) => other !== name));
      if (ends(restored)) changes = restored;
      else changes = this.#lowered(name, changes, ends) ?? changes;
    }
    return changes.get('mem') ? (this.#lowered('mem', changes, ends) ?? changes) : changes;
  }

  #dropping(name: string, base: Changes): Changes {
    const names = /^(gpus|gres$|tres)/.test(name) ? [name, ...FOR_GPUS] : [name];
    const given = names.filter((one) => this.#given.some((option) => option.name === one));
    return new Map([...base, ...given.map((one) => [one, undefined] as const)]);
  }

  #lowered(name: string, base: Changes, ends: (changes: Changes) => boolean): Changes | undefined {
    const text = this.#options(new Map()).text(name);
    const withValue = (value: string) => new Map([...base, [name, value]]);
    if (AMOUNTS.includes(name)) {
      if (text === undefined && !name.startsWith('mem')) return undefined;
      const amount = largestThat(MAX_AMOUNT, (value) => ends(withValue(String(value))));
      return amount > 0 && amount < MAX_AMOUNT ? withValue(String(amount)) : undefined;
    }
    const [, start = '', digits] =
      /^(.*?)(\d+)$/.exec(name === 'nodes' ? (/\d+/.exec(text ?? '')?.[0] ?? '') : (text ?? '')) ??
      [];
    if (digits === undefined || ONLY_DROPPED.includes(name) || /[a-z]$/i.test(start)) {
      return undefined;
    }
    const untyped = start.replace(/(^|gpu:)[^:,]+:$/, (all, prefix: string) =>
      all === 'gpu:' ? all : prefix,
    );
    const stated = Number(digits);
    for (const prefix of new Set([start, untyped])) {
      const holds = (value: number) => ends(withValue(prefix + String(value)));
      const top = Math.min(stated, largestThat(stated, holds) + MAX_TRIED);
      const value = range(Math.min(top, 2 * MAX_TRIED))
        .map((less) => top - less)
        .find(holds);
      if (value !== undefined) return withValue(prefix + String(value));
    }
    return undefined;
  }
}

function changed(given: readonly SbatchOption[], changes: Changes): SbatchOption[] {
  return [
    ...given.filter(({ name }) => !changes.has(name)),
    ...[...changes].flatMap(([name, value]) => (value === undefined ? [] : { name, value })),
  ];
}

function spell(changes: Changes): string {
  const set = [...changes].flatMap(([name, value]) =>
    value === undefined ? [] : `--${name}=${value}`,
  );
  const dropped = [...changes].flatMap(([name, value]) => (value === undefined ? `--${name}` : []));
  if (dropped.length === 0) return set.join(' ');
  return `${set.length > 0 ? `${set.join(' ')}   # and` : '#'} remove ${dropped.join(' ')}`;
}
