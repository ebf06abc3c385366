import { Type, type Static, type TProperties } from '@sinclair/typebox';
import { Value, ValueErrorType, type ValueError } from '@sinclair/typebox/value';
import { parse } from 'smol-toml';
import { DEFAULT_SOCKET } from './paths.ts';
import { blaming } from './problem.ts';
import { oneOf } from './schema.ts';
import { SlurmVersion } from './slurm/version.ts';
import { quote } from './text.ts';

const section = <Keys extends TProperties>(keys: Keys) =>
  Type.Object(keys, { additionalProperties: false, default: {} });
const path = (fallback?: string) =>
  Type.String({
    pattern: '^/.*[^/]$',
    description: 'an absolute path with no / at its end',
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
  cgroup: section({ base: Type.Optional(path()) }),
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
