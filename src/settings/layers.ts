/** Several files of settings as one. A later file's value, or whole list, replaces an earlier one's. */
import { groupBy } from '../base/collections.ts';
import { printable } from '../base/text.ts';
import { withoutPasswords, type Table } from './config.ts';

export interface Layer {
  readonly path: string;
  readonly table: Table;
}

export interface Setting {
  /** As TOML spells it, with dots. */
  readonly key: string;
  readonly value: unknown;
  readonly path: string;
  /** The files whose value for it does not hold. */
  readonly overridden: readonly string[];
}

export function mergeLayers(layers: readonly Layer[]): Table {
  return layers.map(({ table }) => table).reduce(merge, {});
}

function merge(earlier: Table, later: Table): Table {
  const entries = Object.entries(later).map(([name, value]): [string, unknown] => {
    const old = earlier[name];
    return [name, isTable(old) && isTable(value) ? merge(old, value) : value];
  });
  return { ...earlier, ...Object.fromEntries(entries) };
}

function isTable(value: unknown): value is Table {
  return typeof value === 'object' && !Array.isArray(value);
}

/** Each setting that some file gives. */
export function settingsOf(layers: readonly Layer[]): Setting[] {
  const given = layers.flatMap(({ path, table }) =>
    leavesOf(table).map(([key, value]) => ({ key, value, path })),
  );
  const byKey = groupBy(given, ({ key }) => key);
  return given.flatMap((one) => {
    const same = byKey.get(one.key) ?? [];
    const overridden = same.slice(0, -1).map(({ path }) => path);
    return same.at(-1) === one ? { ...one, overridden } : [];
  });
}

function leavesOf(table: Table, prefix = ''): [key: string, value: unknown][] {
  return Object.entries(table).flatMap(([name, value]) => {
    const key = prefix + (/^[\w-]+$/.test(name) ? name : JSON.stringify(name));
    return isTable(value) ? leavesOf(value, `${key}.`) : [[key, value]];
  });
}

/** The settings in force as TOML, under the name of the file that each came from. */
export function describeLayers(layers: readonly Layer[]): string[] {
  const lineOf = ({ key, value, overridden }: Setting) =>
    `${key} = ${withoutPasswords(spell(value))}` +
    (overridden.length > 0 ? `  # overrides ${overridden.join(', ')}` : '');
  return [...groupBy(settingsOf(layers), ({ path }) => path)]
    .flatMap(([path, settings]) => [`# ${path}`, ...settings.map(lineOf), ''])
    .map(printable);
}

function spell(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(spell).join(', ')}]`;
  if (!isTable(value)) return JSON.stringify(value);
  const pairs = Object.entries(value).map(([name, inner]) => `${name} = ${spell(inner)}`);
  return `{ ${pairs.join(', ')} }`;
}
