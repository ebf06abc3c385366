import { join } from 'node:path';
import { Linter } from 'eslint';
import { expect, test } from 'vitest';
import layout from '../scripts/layout-rule.js';

test.each([
  ['audit/findings/new.ts', '../../planner/spec.ts', undefined],
  ['audit/findings/new.ts', '../../bind/hold/apply.ts', 'src/audit may not import from src/bind.'],
  ['jobs/model/new.ts', '../state/notes.ts', 'src/jobs/model may not import from src/jobs/state.'],
  ['audit/findings/new.ts', 'node:fs', 'This folder is pure.'],
  ['base/text.ts', './files.ts', 'That file imports this one, however indirectly.'],
  [
    'audit/other/new.ts',
    '../sample/meter.ts',
    'Give the new folder its floor in scripts/layout-rule.js.',
  ],
])('the linter on %s importing %s', (file, path, message) => {
  const config = {
    files: ['**/*.ts'],
    plugins: { own: { rules: { layout } } },
    rules: { 'own/layout': 2 },
  };
  const found = new Linter().verify(
    `import '${path}';`,
    config,
    join(import.meta.dirname, '../src', file),
  );
  expect(found.map((one) => one.message)).toEqual(message ? [message] : []);
});
