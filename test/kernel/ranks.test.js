// The wrapper and the keyword on real processes. With TORCH_PREFIX, also under the real torchrun.
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { CAN_MAKE_CPUSETS } from '../support/cgroups.js';
import { shellBlocks } from '../support/documents.js';
import {
  A,
  ALL_CPUS,
  B,
  BOTH,
  ctl,
  execute,
  HOOK,
  reportedCpus,
  start,
  startDaemon,
} from '../support/programs.js';
import { scratch } from '../support/scratch.js';
import { slurmLikeNode } from '../support/slurm-like-node.js';

const BUILD = join(HOOK, '..');
const RANK = join(BUILD, 'affinity-rank');
const WHERE = 'grep Cpus_allowed_list /proc/self/status';
const { TORCH_PREFIX } = process.env;

const shell = (script, env) => execute('sh', ['-c', `${script}; exit`], { env });

describe.runIf(B)('affinity-rank', () => {
  test('binds itself, by --bind before the variable, and becomes the program', async () => {
    const { env } = await startDaemon();
    const rank = (id, options) => `LOCAL_RANK=${id} LOCAL_WORLD_SIZE=2 ${RANK} ${options} ${WHERE}`;
    const script = `export SLURM_AFFINITY_BIND=map_cpu:${B},${A}; ${rank(0, '')}; ${rank(0, `--bind map_cpu:${A},${B} --`)}`;
    expect(reportedCpus((await shell(script, env)).stdout)).toEqual([B, A]);
  });

  test.each([
    ['', /no launcher's variable/],
    ['LOCAL_RANK=7 LOCAL_WORLD_SIZE=2', /LOCAL_RANK is "7"/],
    ['LOCAL_RANK=0 LOCAL_WORLD_SIZE=2 AFFINITY_SOCKET=/nonexistent', /no answer from the daemon/],
  ])('with %j, says why and runs where it was', async (variables, reason) => {
    const { status, stdout, stderr } = await shell(
      `${variables} ${RANK} ${WHERE}`,
      (await startDaemon()).env,
    );
    expect([status, reportedCpus(stdout)]).toEqual([0, [ALL_CPUS]]);
    expect(stderr).toMatch(
      new RegExp(`^affinityd: .*${reason.source}.*the rank runs where it was\n$`),
    );
  });

  test.each([
    ['--bind atuo true', 1],
    ['--bind', 2],
    ['--bnid auto true', 2],
    ['no-such-program', 127],
    [`sh -c 'exit 9'`, 9],
  ])('%s exits with %i', async (words, status) => {
    const result = await shell(
      `LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 ${RANK} ${words}`,
      (await startDaemon()).env,
    );
    expect(result).toMatchObject({ status, stdout: '' });
  });
});

describe.runIf(CAN_MAKE_CPUSETS && B)('under a batch script', () => {
  async function batch(script, env) {
    const node = await slurmLikeNode();
    const { join: enter } = node.cgroups.task({ step: 'batch', jobCpus: BOTH });
    const child = start('sh', ['-c', `${enter}; ${script}`], {
      env: { ...node.daemon.env, ...env },
    });
    const ranks = async () =>
      (await node.daemon.get('/v1/jobs/1')).steps[0].tasks.filter((task) => 'rank' in task);
    return { ...node, child, ranks };
  }

  test('the keyword binds ranks, which show in job, status and the page', async () => {
    const { ranks, daemon } = await batch(
      'export SLURM_AFFINITY_BIND=threads,ranks; for i in 0 1; do MPI_LOCALRANKID=$i MPI_LOCALNRANKS=2 sleep 600 & done; wait',
    );
    await expect.poll(ranks).toMatchObject([{ actual: A }, { actual: B }]);
    expect((await ctl(['job', 1], daemon)).stdout).toMatch(
      new RegExp(`rank 1 +\\d+ +${B} +${B} +1 +repair`),
    );
    expect((await ctl(['status'], daemon)).stdout).toMatch(new RegExp(` 1 +1 +\\d+ +${B} +repair`));
    expect(await daemon.get('/')).toContain('job 1 rank 1');
  });

  const TRAIN = `
import os, time, torch, torch.distributed as dist
class Where(torch.utils.data.Dataset):
    def __len__(self): return 2
    def __getitem__(self, _): return str(sorted(os.sched_getaffinity(0)))
dist.init_process_group("gloo")
total = torch.ones(1)
dist.all_reduce(total)
loader = torch.utils.data.DataLoader(Where(), num_workers=2, persistent_workers=True, batch_size=None)
while True:
    os.write(1, f"rank {dist.get_rank()} of {int(total)}: {list(loader)}\\n".encode())
    time.sleep(1)`;

  test.runIf(TORCH_PREFIX).each(shellBlocks('docs/binding.md', 'torchrun --'))(
    'torchrun and its data loaders: %s',
    async (recipe) => {
      const folder = scratch({ 'train.py': TRAIN });
      const env = {
        PATH: `${TORCH_PREFIX}/bin:${BUILD}:${process.env.PATH}`,
        GLOO_SOCKET_IFNAME: 'lo',
      };
      const { child, ranks, daemon } = await batch(
        `cd ${folder}; ${recipe.replace(/srun (-\S+ )*/, '')}`,
        env,
      );
      let output = '';
      child.stdout.on('data', (text) => (output += text));
      child.stderr.resume();
      await expect
        .poll(() => [0, 1].map((rank) => output.match(new RegExp(`rank ${rank}.*`, 'g'))?.at(-1)), {
          timeout: 100_000,
        })
        .toEqual([A, B].map((cpu, rank) => `rank ${rank} of 2: ['[${cpu}]', '[${cpu}]']`));
      await expect
        .poll(ranks)
        .toMatchObject([A, B].map((actual, rank) => ({ rank, actual, hold: 'repair' })));
      expect((await daemon.get('/v1/jobs/1')).findings).toEqual([]);
    },
    180_000,
  );
});
