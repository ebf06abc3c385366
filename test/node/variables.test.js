import { expect, test } from 'vitest';
import { OF_JOBS, OF_RANKS, OF_TASKS } from '../../src/node/slurm/variables.ts';

const define = (macro, names) =>
  `#define ${macro} \\\n${names.map((name) => `  "${name}"`).join(', \\\n')}\n`;

// Sites build the plugin from the installed sources, with no Node, so the header is committed.
test("the C clients' header is current", async () => {
  const header = [
    '// Made from src/node/slurm/variables.ts, which says how to make it again.\n' +
      '// clang-format off\n#pragma once\n',
    define('TASK_VARIABLES', OF_TASKS),
    define('RANK_VARIABLES', OF_RANKS),
    define('JOB_VARIABLES', OF_JOBS),
  ];
  await expect(header.join('\n')).toMatchFileSnapshot('../../native/hook/variables.h');
});
