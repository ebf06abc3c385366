import { beforeAll, describe, expect, test } from 'vitest';
import { tasksIn, useGuest } from './guest.js';
import { LAUNCHERS } from './launchers.js';
import { RELEASES } from './targets.js';

const SHOW = `sh -c 'echo threads=$OMP_NUM_THREADS; exec where'`;

describe.runIf(LAUNCHERS.length > 0).each(RELEASES)('Slurm $name: real launchers', (target) => {
  const guest = useGuest(target, { shape: '2x2x1', launchers: true });

  /** Where the ranks ran. Each node has four CPUs, and the job a rank for each. */
  async function ranksOf({ mpirun }, nodes, request = '') {
    const output = await guest.sbatch(
      `-N${nodes} --ntasks-per-node=4 -c1 --export=ALL,SLURM_AFFINITY_REPORT=never`,
      `${request} ${mpirun} -n ${4 * nodes} ${SHOW}`,
    );
    const ranks = tasksIn(output).tasks.map(({ node, cpus }) => `${node}:${cpus}`);
    expect(ranks, output).toHaveLength(4 * nodes);
    return { ranks, threads: output.match(/^threads=.*/gm), ours: output.match(/affinityd.*/g) };
  }

  describe.each([1, 2])('on %i of its nodes', (nodes) => {
    const stock = new Map();
    beforeAll(async () => {
      if (nodes === 2) await guest.startTwoNodes();
      await guest.configure('');
      for (const launcher of LAUNCHERS) stock.set(launcher, await ranksOf(launcher, nodes));
      await guest.configure('binding.default = "auto"');
    });

    test.each(LAUNCHERS)("a site's default changes nothing for $name", async (launcher) => {
      expect(await ranksOf(launcher, nodes)).toEqual(stock.get(launcher));
    });

    test.runIf(nodes === 2).each(LAUNCHERS)(
      "nor does a user's auto for $name",
      async (launcher) => {
        expect(await ranksOf(launcher, nodes, 'SLURM_AFFINITY_BIND=auto')).toEqual(
          stock.get(launcher),
        );
      },
    );
  });
});
