import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { ConfigSchema, parseConfig } from '../src/settings/config.ts';

const EXAMPLE = readFileSync(new URL('../daemon/affinityd.toml', import.meta.url), 'utf8');

test('every setting has a default, and the example file changes none', () => {
  expect(parseConfig('', 'f')).toMatchObject({
    socket: '/run/affinityd/api.sock',
    log_level: 'info',
  });
  expect(parseConfig(EXAMPLE, 'f')).toEqual(parseConfig('', 'f'));
});

test('the example file shows every key, with a valid value', () => {
  const keysOf = (object, isSection) =>
    Object.entries(object).flatMap(([key, value]) =>
      isSection(value)
        ? Object.keys(value.properties ?? value).map((inner) => `${key}.${inner}`)
        : key,
    );
  const shown = parseConfig(EXAMPLE.replace(/^# (?=\w+ = )/gm, ''), 'f');
  expect(keysOf(shown, (value) => typeof value === 'object').sort()).toEqual(
    keysOf(ConfigSchema.properties, (schema) => schema.properties).sort(),
  );
});

test.each([
  ['sokcet = "/a"', 'my.toml:1: unknown key "sokcet"'],
  ['[slurm]\nnodes = "a"', 'unknown key "slurm.nodes" (the keys there are conf, node, version)'],
  ['log_level = "loud"', '"log_level": expected one of debug, info, warn, error'],
  ['socket = "api.sock"', 'expected an absolute path'],
  ['slurm.version = 24.11', 'expected a version in quotes'],
  ['slurm.version = "new"', 'not a Slurm version'],
  ['socket = ', 'my.toml:1: Invalid TOML'],
])('refuses %j', (text, message) => {
  expect(() => parseConfig(text, 'my.toml')).toThrow(message);
});
