import { describe, expect, test } from 'vitest';
import { shellBlocks } from '../support/documents.js';
import { as, tasksIn, useGuest } from './guest.js';
import { RELEASES } from './targets.js';

const THREADS = `sh -c 'echo threads=$OMP_NUM_THREADS'`;

// The cores are 0-1, 2-3, 4-5 and 6-7.
describe.each(RELEASES)('Slurm $name: requests that must do no harm, on 2 x 2 x 2', (target) => {
  const guest = useGuest(target, { shape: '2x2x2', order: 'linear', gpus: 2 });
  const coresOf = (cpus) => cpus.map((list) => parseInt(list) >> 1).sort();

  test('one task with four GPUs is told of threads for four workers', async () => {
    const { stdout } = await guest.srun('auto,omp', `-n1 -c8 --gres=gpu:4 ${THREADS}`);
    expect(stdout).toBe('threads=2\n');
  });

  test.runIf(target.release === '22.05')("a step is not sized by its job's -c", async () => {
    const script = 'SLURM_AFFINITY_BIND=cores srun -n4 where';
    const { cpus } = tasksIn(await guest.sbatch('-n2 -c2 --hint=nomultithread', script));
    expect(coresOf(cpus)).toEqual([0, 1, 2, 3]);
  });

  test('one_thread keeps tasks apart', async () => {
    expect((await guest.srun('auto,one_thread', '-n2 -c4 where')).cpus).toEqual(['0,2', '4,6']);
  });

  test('a step inside a bound task does not inherit its threads', async () => {
    const inner = `srun --overlap -n4 -c1 ${THREADS}`;
    const script = `echo outer=$OMP_NUM_THREADS; ${inner}; SLURM_AFFINITY_BIND=auto,omp ${inner}`;
    await guest.run(`cat >/tmp/outer <<'SCRIPT'\n${script}\nSCRIPT`);
    const { stdout, stderr } = await guest.srun('auto,omp', '-n1 -c4 bash /tmp/outer');
    expect(stdout, stderr).toBe(`outer=4\n${'threads=\n'.repeat(4)}${'threads=1\n'.repeat(4)}`);
  });

  test("the manual's recipe for MPI gives each rank a core", async () => {
    const [recipe] = shellBlocks('docs/binding.md', '--mpi=pmi2');
    const { cpus } = tasksIn(await guest.run(as('alice', recipe.replace('./app', 'where'))));
    expect(coresOf(cpus)).toEqual([0, 1, 2, 3]);
  });

  test('mem_prefer is applied by the plugin, and the hook says that it cannot', async () => {
    const prefer = () => guest.srun('auto,mem_prefer', '-n2 -c4 where');
    expect((await prefer()).stdout).toContain('mem_prefer not applied, as a TaskProlog cannot');
    const plugin = `required /mnt/payload/plugins/${target.suite}.so timeout=30`;
    await guest.run(`echo ${plugin} >/etc/slurm/plugstack.conf`);
    const { tasks } = await prefer();
    await guest.run('rm /etc/slurm/plugstack.conf');
    expect(tasks).toMatchObject([
      { policy: 'prefer:0', mems: '0-1' },
      { policy: 'prefer:1', mems: '0-1' },
    ]);
  });

  test('-c counts cores where the node line does', async () => {
    const line = await guest.run('grep ^NodeName /lab/.run/slurm.conf');
    await guest.restartSlurm({ lines: [`${line} CPUs=4`] });
    await guest.configure('binding.default = "auto"');
    for (const spec of ['auto', 'cores']) {
      expect((await guest.srun(spec, '-n2 -c2 where')).cpus, spec).toEqual(['0-3', '4-7']);
    }
  });

  test("off beats the site's default", async () => {
    const exported = async (spec) =>
      (await guest.srun(spec, '-n2 -c2 where')).tasks.map((task) => task.exported);
    expect(await exported(undefined)).toEqual(['0:0-3', '1:4-7']);
    expect(await exported('off')).toEqual([':', ':']);
  });
});
