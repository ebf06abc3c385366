import { Type, type Static, type TProperties } from '@sinclair/typebox';
import { Value, ValueErrorType, type ValueError } from '@sinclair/typebox/value';
import { parse } from 'smol-toml';
import { HOLDS, parseSpec } from './binding/spec.ts';
import { IdSet } from './ids/id-set.ts';
import { DEFAULT_SOCKET } from './paths.ts';
import { blaming } from './problem.ts';
import { oneOf } from './schema.ts';
import { SlurmVersion } from './slurm/version.ts';
import { quote } from './text.ts';
import { normalisePci } from './topology/devices.ts';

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
  metrics: section({ job_labels: Type.Boolean({ default: true }) }),
  audit: section({
    interval: seconds(2),
    pile_up_after: seconds(6),
    respread: Type.Boolean({ default: false }),
    oversubscribed: Type.Boolean({ default: false }),
  }),
});

export type Config = Static<typeof ConfigSchema>;

export function parseConfig(text: string, file: string): Config {
  return blaming(file, () => {
    const config = Value.Default(ConfigSchema, parse(text));
    if (!Value.Check(ConfigSchema, config)) {
      const errors = [...Value.Errors(ConfigSchema, config)];
      throw new Error([...new Set(errors.map(describe))].join('; '));
    }
    const { version } = config.slurm;
    if (version !== undefined) blaming('slurm.version', () => SlurmVersion.parse(version));
    const spec = config.binding.default;
    if (spec !== undefined) blaming('binding.default', () => parseSpec(spec));
    for (const [pci, cpus] of Object.entries(config.gpu.locality)) {
      if (!normalisePci(pci)) throw new Error(`gpu.locality: ${quote(pci)} is not a PCI address`);
      blaming(`gpu.locality."${pci}"`, () => IdSet.parse(cpus));
    }
    return config;
  });
}

function describe({ type, path, schema, message }: ValueError): string {
  const key = quote(path.slice(1).replaceAll('/', '.'));
  if (type === ValueErrorType.ObjectAdditionalProperties) {
    const known = Object.keys(schema.properties as object).join(', ');
    return `unknown key ${key} (the keys there are ${known})`;
  }
  return `${key}: ${schema.description ? `expected ${schema.description}` : message.toLowerCase()}`;
}
