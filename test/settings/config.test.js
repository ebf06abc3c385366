import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { ConfigSchema, parseConfig } from '../../src/settings/config.ts';
import { blocks, documentText, PAGES } from '../support/documents.js';

const EXAMPLE = readFileSync(new URL('../../daemon/affinityd.toml', import.meta.url), 'utf8');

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
  const shown = parseConfig(EXAMPLE.replace(/^# (?=\S+ = )/gm, ''), 'f');
  expect(keysOf(shown, (value) => typeof value === 'object').sort()).toEqual(
    keysOf(ConfigSchema.properties, (schema) => schema.properties).sort(),
  );
});

const SNIPPETS = PAGES.flatMap((page) => [
  ...blocks(page, 'toml', ''),
  ...(documentText(page).match(/(?<=`)(?:audit|binding|http|report)\.\w+ = [^`]+/g) ?? []),
]);

test.each(SNIPPETS)("the manual's %s works at either end of the packaged file", (snippet) => {
  const alone = parseConfig(snippet, 'f');
  // A heading in it would capture the lines that are added below it later.
  const later = 'log_level = "info"\n';
  expect(parseConfig(`${snippet}\n${EXAMPLE}${later}`, 'f')).toEqual(alone);
  expect(parseConfig(`${EXAMPLE}${snippet}`, 'f')).toEqual(alone);
});

test.each([
  ['sokcet = "/a"', 'my.toml:1: unknown key "sokcet"'],
  ['[slurm]\nnodes = "a"', 'unknown key "slurm.nodes" (the keys there are conf, node, version)'],
  ['log_level = "loud"', '"log_level": expected one of debug, info, warn, error'],
  ['socket = "api.sock"', 'expected an absolute path'],
  ['slurm.version = 24.11', 'expected a version in quotes'],
  ['slurm.version = "new"', 'not a Slurm version'],
  [
    '[report]\nbinding.default = "auto"',
    'my.toml:2: unknown key "report.binding". A line belongs to',
  ],
  ['report.prometheus = http://u:secret@p', /^(?![^]*secret)my.toml:1: /],
  ['socket = ', 'my.toml:1: Invalid TOML'],
])('refuses %j', (text, message) => {
  expect(() => parseConfig(text, 'my.toml')).toThrow(message);
});
