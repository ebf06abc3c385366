import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { EXAMPLES, examplesOn, expectShown } from '../support/examples.js';
import { B, CTL, DAEMON, execute, HOOK, PROJECT } from '../support/programs.js';
import { scratch } from '../support/scratch.js';
import { STAGES } from './stages.js';

const ELSEWHERE = ['demo', 'slurm', 'plugin', 'prometheus'];

test('every example has a stage, and every stage an example', () => {
  const used = new Set(EXAMPLES.map(({ stage }) => stage));
  expect(used).toEqual(new Set([...Object.keys(STAGES), ...ELSEWHERE]));
});

test.each(examplesOn(...Object.keys(STAGES)))(
  '$page shows the output of $commands',
  async (example) => {
    // `options` stand for being logged in to that node.
    const { cwd = scratch(), options = '', socket = '' } = await STAGES[example.stage]();
    const bin = scratch({
      affinityctl: `#!/bin/sh\nname=$1; shift; exec ${process.execPath} ${CTL} "$name" ${options} "$@"`,
      affinityd: `#!/bin/sh\nexec ${process.execPath} ${DAEMON} "$@"`,
    });
    for (const name of ['affinityctl', 'affinityd']) chmodSync(join(bin, name), 0o755);
    const env = { PATH: `${bin}:${process.env.PATH}`, ...(socket && { AFFINITY_SOCKET: socket }) };
    await expectShown(example, async (command) => {
      const script = `exec 2>&1; ${command.replace('/run/affinityd/api.sock', socket)}`;
      const { stdout } = await execute('sh', ['-c', script], { cwd, env });
      // Only a slow machine shows progress.
      return stdout
        .replace(/^Read \d+ of \d+ .*\n/gm, '')
        .replaceAll(HOOK, '/usr/bin/affinity-hook')
        .replaceAll(cwd, '/etc/slurm');
    });
  },
);

test.runIf(B).each(examplesOn('demo'))('$page shows what the demo prints', (example) =>
  expectShown(
    example,
    async () => (await execute(process.execPath, [join(PROJECT, 'scripts/demo.js')])).stdout,
    (text) => text.replace(/\d+([-,.]\d+)*/g, 'N').replace('CPUs N are', 'CPU N is'),
  ),
);
