import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ConfigSchema, parseConfig } from '../src/settings/config.ts';
import { FINDING_CODES } from '../src/base/finding.ts';
import { PROBLEMS } from '../src/base/problem.ts';
import { blocks, documentText, PAGES, shellBlocks } from './support/documents.js';
import { CTL, execute, startDaemon } from './support/programs.js';
import { scratch } from './support/scratch.js';

const matches = (file, pattern) =>
  [...documentText(file).matchAll(pattern)].map(([, found]) => found).sort();
const firstCells = (file) =>
  matches(file, /^\| (`[^|]*`) \|/gm)
    .flatMap((cell) => cell.replaceAll('`', '').split(', '))
    .sort();

test('the page of findings has every code, and no other', () => {
  expect(firstCells('docs/findings.md')).toEqual([...FINDING_CODES].sort());
});

test('the page of settings has every key, and its examples load', () => {
  const keys = Object.entries(ConfigSchema.properties).flatMap(([name, { properties }]) =>
    properties ? Object.keys(properties).map((key) => `${name}.${key}`) : name,
  );
  expect(firstCells('docs/configuration.md')).toEqual(keys.sort());
  for (const text of PAGES.flatMap((page) => blocks(page, 'toml', ''))) {
    parseConfig(text, 'example');
  }
});

test('the page of the API has every route, metric and error', async () => {
  const daemon = await startDaemon();
  const metrics = [...(await daemon.get('/metrics')).matchAll(/^# TYPE (\w+)/gm)].map(
    ([, name]) => name,
  );
  const routes = Object.entries((await daemon.get('/openapi.json')).paths).flatMap(
    ([path, methods]) => Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`),
  );
  expect(firstCells('docs/api.md')).toEqual([...metrics, ...routes].sort());
  for (const code of Object.keys(PROBLEMS)) {
    expect(documentText('docs/api.md')).toContain(`\`${code}\``);
  }
});

// The lab runs the blocks that use srun, and .ci/run those that use npm.
test.each(PAGES.flatMap((page) => shellBlocks(page, 'affinityctl ')))('%s', async (commands) => {
  const folder = scratch({ affinityctl: `#!/bin/sh\nexec ${process.execPath} ${CTL} "$@"` });
  chmodSync(join(folder, 'affinityctl'), 0o755);
  const result = await execute('sh', ['-ec', commands], {
    env: { PATH: `${folder}:${process.env.PATH}` },
  });
  expect(result.status, result.stderr).toBe(0);
});

test.each(PAGES)('the links in %s lead somewhere', (page) => {
  const targets = matches(page, /]\(([^)]+)\)/g).map((target) => join(page, '..', target));
  expect(() => targets.map(documentText)).not.toThrow();
});
