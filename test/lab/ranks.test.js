import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import { shellBlocks } from '../support/documents.js';
import { as, shellQuote, tasksIn, useGuest } from './guest.js';
import { LAUNCHERS } from './launchers.js';
import { RELEASES } from './targets.js';

// The keyword has two seconds, and the guest is slow.
const LATER = `sh -c 'sleep 5; exec where'`;

// CPUs 0-1 and GPU 0 are on socket 0.
describe.runIf(LAUNCHERS.length > 0).each(RELEASES)('Slurm $name: ranks', (target) => {
  const guest = useGuest(target, { shape: '2x2x1', order: 'linear', gpus: 1, launchers: true });
  afterEach(() => guest.cancelJobs());

  const placed = async (options, script) => {
    const output = await guest.sbatch(options, script);
    return output
      .split('==')
      .map((part) => tasksIn(part).tasks.map(({ node, cpus }) => `${node}:${cpus}`));
  };
  const bothWays = (mpirun, ranks) =>
    `${mpirun} -n ${ranks} affinity-rank where; echo ==; SLURM_AFFINITY_BIND=auto,ranks ${mpirun} -n ${ranks} ${LATER}`;

  test.each(LAUNCHERS)("both ways put $name's ranks by their GPUs", async ({ mpirun }) => {
    const script = `export CUDA_VISIBLE_DEVICES=1,0; ${bothWays(`${mpirun} ${mpirun.includes('openmpi') ? '' : '-bootstrap fork'}`, 2)}`;
    expect(await placed('-n2 -c2 --gres=gpu:2', script)).toEqual(
      Array(2).fill(['node1:2-3', 'node1:0-1']),
    );
  });

  test("the manual's recipes bind each rank", async () => {
    await guest.run('ln -s /usr/local/bin/where /tmp/prog');
    const { mpirun } = LAUNCHERS.find(({ name }) => name === 'MPICH');
    const recipes = shellBlocks('docs/binding.md', 'mpirun -n').map((recipe) =>
      recipe.replace('mpirun', mpirun).replace(/(?<!affinity-rank )\.\/prog/, LATER),
    );
    expect(await placed('-n4', recipes.join('echo ==\n'))).toEqual(
      Array(2).fill([0, 1, 2, 3].map((cpu) => `node1:${cpu}`)),
    );
  });

  test('two launchers of one job end up on their own cores', async () => {
    const { mpirun } = LAUNCHERS.find(({ name }) => name === 'Open MPI 4');
    const launch = `${mpirun} -n 2 affinity-rank sh -c 'echo spinning; exec sleep 300'`;
    const id = await guest.allocate('-n4');
    await guest.start(
      `srun --jobid=${id} -n1 -c4 bash -c ${shellQuote(`${launch.replace(' -n 2', ' --oversubscribe -n 2')} & `.repeat(2) + 'wait')}`,
      4,
    );
    const rows = (await guest.run(as('alice', `affinityctl job ${id}`))).match(
      /rank \d +\d+ +\S+ +\S+/g,
    );
    expect(rows.map((row) => row.split(/ +/).at(-1)).sort()).toEqual(['0', '1', '2', '3']);
  });

  describe('on two nodes, where the launchers use srun', () => {
    beforeAll(() => guest.startTwoNodes());

    // Intel MPI passes the first node's name on to all ranks, so only their CPUs are compared.
    test.each(LAUNCHERS)('$name', async ({ mpirun }) => {
      const parts = await placed('-N2 --ntasks-per-node=2 -c2', bothWays(mpirun, 4));
      expect(parts.map((part) => part.map((rank) => rank.split(':')[1]).sort())).toEqual(
        Array(2).fill(['0-1', '0-1', '2-3', '2-3']),
      );
    });
  });
});
