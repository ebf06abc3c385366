import { Type, type Static, type TProperties, type TSchema } from '@sinclair/typebox';
import { Value, ValueErrorType, ValuePointer, type ValueError } from '@sinclair/typebox/value';
import { parse, TomlError } from 'smol-toml';
import { HOLDS, parseSpec } from '../planner/spec.ts';
import { JOB_CODES } from '../base/finding.ts';
import { IdSet } from '../node/ids/id-set.ts';
import { DEFAULT_SOCKET } from '../base/paths.ts';
import { messageOf, Problem } from '../base/problem.ts';
import { oneOf } from '../base/schema.ts';
import { SlurmVersion } from '../node/slurm/version.ts';
import { quote } from '../base/text.ts';
import { normalisePci } from '../node/topology/devices.ts';

/** Finding a fault's line takes a parse for each line before it. */
const MAX_SEARCHED_LINES = 1000;
const MAX_FAULTS = 5;
const BELOW_A_HEADING =
  'A line belongs to the [heading] above it: move it to the top, or to a file of its own in conf.d';

export const REPORT_MODES = ['always', 'findings', 'never'] as const;

const section = <Keys extends TProperties>(keys: Keys) =>
  Type.Object(keys, { additionalProperties: false, default: {} });
const path = (fallback?: string) =>
  Type.String({
    pattern: '^/.*[^/]$',
    description: 'an absolute path with no / at its end',
    default: fallback,
  });
const seconds = (fallback?: number) =>
  Type.Number({
    minimum: 0.05,
    maximum: 3600,
    description: 'a number of seconds from 0.05 to 3600',
    default: fallback,
  });

const Name = Type.String({ pattern: '^[^\\s,]+$' });
const Names = Type.Optional(
  Type.Union([Name, Type.Array(Name, { minItems: 1 })], {
    description: 'a name in quotes, or a list of names such as ["gpu", "debug"]',
  }),
);
const rules = <Default extends TSchema>(table: string, value: Default) =>
  Type.Array(
    Type.Object(
      { partition: Names, account: Names, qos: Names, user: Names, default: value },
      { additionalProperties: false },
    ),
    { default: [], description: `tables, each headed [[${table}.rules]]` },
  );

/** daemon/affinityd.toml explains each key. */
export const ConfigSchema = section({
  socket: path(DEFAULT_SOCKET),
  state_dir: path('/var/lib/affinityd'),
  log_level: oneOf(['debug', 'info', 'warn', 'error'], { default: 'info' }),
  topology: section({ xml: Type.Optional(path()), sysroot: Type.Optional(path()) }),
  slurm: section({
    conf: Type.Optional(path()),
    node: Type.Optional(Type.String()),
    version: Type.Optional(Type.String({ description: 'a version in quotes, such as "24.11.5"' })),
  }),
  cgroup: section({
    base: Type.Optional(path()),
    write_allocations: Type.Boolean({ default: false }),
  }),
  binding: section({
    default: Type.Optional(Type.String()),
    cpu_bind_hold: oneOf(HOLDS, { default: 'observe' }),
    dry_run: Type.Boolean({ default: false }),
    rules: rules(
      'binding',
      Type.String({ description: 'a spec in quotes, such as "auto" or "off"' }),
    ),
  }),
  gpu: section({
    nvml_library: Type.Optional(Type.String({ minLength: 1 })),
    nvml_timeout: Type.Optional(seconds()),
    locality: Type.Record(Type.String(), Type.String(), { default: {} }),
  }),
  http: section({
    listen: Type.Optional(Type.String({ description: 'a port or host:port in quotes' })),
    token_file: Type.Optional(path()),
    hosts: Type.Array(Type.String(), { default: [] }),
  }),
  metrics: section({
    job_labels: Type.Boolean({ default: true }),
    user_names: Type.Boolean({ default: true }),
  }),
  audit: section({
    interval: seconds(2),
    pile_up_after: seconds(6),
    respread: Type.Boolean({ default: false }),
    oversubscribed: Type.Boolean({ default: false }),
    oversubscribed_after: seconds(20),
    oversubscribed_ratio: Type.Number({
      minimum: 1.2,
      default: 2,
      description: 'a number from 1.2 up',
    }),
    interference_after: seconds(45),
    idle_after: Type.Number({
      minimum: 0.05,
      default: 300,
      description: 'a number of seconds from 0.05 up',
    }),
    idle_share: Type.Number({
      minimum: 0.1,
      exclusiveMaximum: 1,
      default: 0.5,
      description: 'a number from 0.1 to below 1',
    }),
    ignore: Type.Array(oneOf(JOB_CODES), { default: [] }),
  }),
  report: section({
    default: oneOf(REPORT_MODES, { default: 'findings' }),
    rules: rules('report', oneOf(REPORT_MODES)),
    notify: Type.Boolean({ default: false }),
    notify_after: seconds(600),
    prometheus: Type.Optional(
      Type.String({ pattern: '^https?://', description: 'a URL such as "http://prometheus:9090"' }),
    ),
    token_file: Type.Optional(path()),
    tenant: Type.Optional(Type.String({ minLength: 1, description: 'a name in quotes' })),
    ca_file: Type.Optional(path()),
  }),
});

export type Config = Static<typeof ConfigSchema>;

/** The settings that one file gives, without the defaults. */
export type Table = Record<string, unknown>;

export function parseConfig(text: string, file: string): Config {
  return withDefaults(parseTable(text, file));
}

export function withDefaults(table: Table): Config {
  return Value.Default(ConfigSchema, structuredClone(table)) as Config;
}

/** A fault names its line and its cause. */
export function parseTable(text: string, file: string): Table {
  const table = parseToml(text, file);
  const config: unknown = withDefaults(table);
  const faults = Value.Check(ConfigSchema, config)
    ? faultsOfValues(config)
    : [...Value.Errors(ConfigSchema, config)].map(faultOfShape);
  if (faults.length === 0) return table;
  const lines = faults.slice(0, MAX_FAULTS).map(({ keys, cause }) => {
    const line = lineOfKey(text, keys);
    return `${line === undefined ? file : `${file}:${line}`}: ${cause}`;
  });
  throw new Problem('unreadable-input', [...new Set(lines)].join('\n'));
}

/** What is said of the settings ends up in logs, and a URL in them may hold a password. */
export function withoutPasswords(text: string): string {
  return text.replace(/(?<=:\/\/)[^\s/]*@/g, '***@');
}

interface Fault {
  readonly keys: readonly string[];
  readonly cause: string;
}

function parseToml(text: string, file: string): Table {
  try {
    return parse(text);
  } catch (error) {
    const where = error instanceof TomlError ? `${file}:${error.line}` : file;
    throw new Problem(
      'unreadable-input',
      `${where}: ${withoutPasswords(messageOf(error).trimEnd())}`,
    );
  }
}

function faultOfShape({ type, path, schema, message }: ValueError): Fault {
  const keys = [...ValuePointer.Format(path)];
  const name = quote(keys.join('.'));
  if (type === ValueErrorType.ObjectAdditionalProperties) {
    if (keys.length > 1 && Object.hasOwn(ConfigSchema.properties, keys.at(-1) ?? '')) {
      return { keys, cause: `unknown key ${name}. ${BELOW_A_HEADING}` };
    }
    const known = Object.keys(schema.properties as object).join(', ');
    return { keys, cause: `unknown key ${name} (the keys there are ${known})` };
  }
  const expected = schema.description ? `expected ${schema.description}` : message.toLowerCase();
  return { keys, cause: `${name}: ${expected}` };
}

function faultsOfValues({ slurm, binding, gpu, http }: Config): Fault[] {
  const check = (keys: string[], text: string | undefined, read: (text: string) => unknown) => {
    try {
      if (text !== undefined) read(text);
      return [];
    } catch (error) {
      return [{ keys, cause: `${keys.join('.')}: ${messageOf(error)}` }];
    }
  };
  return [
    check(['slurm', 'version'], slurm.version, (text) => SlurmVersion.parse(text)),
    check(['http', 'listen'], http.listen, parseListenAddress),
    check(['binding', 'default'], binding.default, parseSpec),
    ...binding.rules.map((rule, index) =>
      check(['binding', 'rules', String(index), 'default'], rule.default, parseSpec),
    ),
    ...Object.entries(gpu.locality).map(([pci, cpus]) =>
      check(['gpu', 'locality', pci], cpus, (text) => {
        if (!normalisePci(pci)) throw new Error(`${quote(pci)} is not a PCI address`);
        IdSet.parse(text);
      }),
    ),
  ].flat();
}

/** A bare port means loopback. */
export function parseListenAddress(listen: string): { host: string; port: number } {
  const [, name = '', bracketed, digits] =
    /^(?:(?:([^:[\]]*)|\[([^\]]+)]):)?(\d{1,5})$/.exec(listen.trim()) ?? [];
  if (digits === undefined || Number(digits) > 65_535) {
    throw new Problem('bad-request', `cannot listen on ${quote(listen)}: give PORT or HOST:PORT`);
  }
  const host = bracketed ?? (name === '' || name === 'localhost' ? '127.0.0.1' : name);
  return { host, port: Number(digits) };
}

/** The parser keeps no places, so this is the first line after which the file has the key. */
function lineOfKey(text: string, keys: readonly string[]): number | undefined {
  const lines = text.split('\n', MAX_SEARCHED_LINES);
  const pointer = keys.map((key) => `/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');
  const index = lines.findIndex((line, last) => {
    if (/^\s*(#|$)/.test(line)) return false;
    try {
      return (
        ValuePointer.Get(parse(`${lines.slice(0, last + 1).join('\n')}\n`), pointer) !== undefined
      );
    } catch {
      return false;
    }
  });
  if (index >= 0) return index + 1;
  // A key that is missing belongs to its table's line.
  return keys.length > 1 ? lineOfKey(text, keys.slice(0, -1)) : undefined;
}
