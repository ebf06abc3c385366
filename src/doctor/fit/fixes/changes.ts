import { shellWord } from '../../../base/text.ts';
import { lastOfEach, type SbatchOption } from '../../../node/slurm/sbatch.ts';

/** New values by option. Undefined removes the option. */
export type Changes = ReadonlyMap<string, string | undefined>;

export const NO_CHANGES: Changes = new Map();

export function changes(values: Readonly<Record<string, string | number | undefined>>): Changes {
  return new Map(Object.entries(values).map(([name, value]) => [name, value?.toString()]));
}

/** The later ones win. */
export function joined(...all: readonly Changes[]): Changes {
  return new Map(all.flatMap((some) => [...some]));
}

export function changed(given: readonly SbatchOption[], wanted: Changes): SbatchOption[] {
  return [
    ...given.filter(({ name }) => !wanted.has(name)),
    ...[...wanted].flatMap(([name, value]) => (value === undefined ? [] : { name, value })),
  ];
}

/** Without those that change nothing. */
export function effective(given: readonly SbatchOption[], wanted: Changes): Changes {
  const before = lastOfEach(given);
  return new Map([...wanted].filter(([name, value]) => before.get(name)?.value !== value));
}

/** To be pasted. What must go is named in a comment. */
export function spell(wanted: Changes): string {
  const set = [...wanted].flatMap(([name, value]) =>
    value === undefined ? [] : `--${name}=${shellWord(value)}`,
  );
  const dropped = [...wanted].flatMap(([name, value]) => (value === undefined ? `--${name}` : []));
  if (dropped.length === 0) return set.join(' ');
  return `${set.length > 0 ? `${set.join(' ')}   # and` : '#'} remove ${dropped.join(' ')}`;
}
