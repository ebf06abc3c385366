import { describe, expect, test } from 'vitest';
import { RULES } from '../../src/doctor/fit/launch-traps.ts';
import { documentText } from '../support/documents.js';
import { LAUNCH_CASES } from './launch-cases.js';
import { SHARED, siteFrom } from './sites.js';

const siteOn = (version, nodes = 'n1') =>
  siteFrom(
    `${SHARED}\nDefMemPerCPU=100\nGresTypes=gpu
NodeName=${nodes} Sockets=2 CoresPerSocket=2 ThreadsPerCore=2 RealMemory=1600 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES`,
    { version },
  );
const site = await siteOn('24.11', 'n[1-4]');
const trapsIn = (options, body) => site.fit(options, body).traps.map(({ trap }) => trap);

test('every trap has a case for the lab, and a row in the manual', () => {
  const names = RULES.map(({ trap }) => trap);
  expect(new Set(LAUNCH_CASES.map(({ trap }) => trap))).toEqual(new Set(names));
  for (const name of names) expect(documentText('docs/fit.md')).toContain(`| \`${name}\` |`);
});

describe.each(['22.05', '24.11', '26.05'])('under Slurm %s', (release) => {
  test.each(LAUNCH_CASES)('$trap', async ({ trap, releases, job, fix, mended }) => {
    const { fit } = await siteOn(release);
    const { fits, traps } = fit(...job);
    const applies = releases?.includes(release) ?? true;
    expect(fits).toBe(true);
    expect(traps.filter((one) => one.trap === trap)).toMatchObject(
      applies ? [{ line: 2, fix }] : [],
    );
    if (applies && mended) expect(fit(...mended).traps).toEqual([]);
  });
});

test('--ntasks-per-gpu with -c is fatal under 24.05, and a note says so', async () => {
  const { notes } = (await siteOn('24.05')).fit('--gpus=1 --ntasks-per-gpu=1 -c2', 'srun -n1 x');
  expect(notes).toEqual([expect.stringMatching(/^On line 2, srun fails at once/)]);
});

test.each([
  ['-n1 -c8', 'mpirun -n 8 ./a.out', 'too-few-slots'],
  [
    '-c8',
    'module load openmpi\ntime /opt/ompi/bin/mpiexec -np 8 \\\n  ./a.out >log 2>&1',
    'too-few-slots',
  ],
  [
    '-N2 --ntasks-per-node=2',
    'cd "$HOME" && mpirun --mca btl self,tcp -x A -np 5 ./a.out',
    'too-few-slots',
  ],
  [
    '-n1 -c4',
    'for i in 1 2; do\n  OMP_NUM_THREADS=1 srun --mpi=pmix --ntasks 4 ./a.out &\ndone',
    'too-many-cpus',
  ],
  ['-n4', 'srun mpirun ./a.out', 'launcher-in-every-task'],
  [
    '-N2 --ntasks-per-node=2 --gres=gpu:2',
    'srun torchrun --nproc_per_node=2 a.py',
    'launcher-in-every-task',
  ],
  ['-N2 -n4 --gpus-per-task=1', 'srun python train.py', 'one-gpu-visible'],
  ['-c2 --exclusive', 'srun $HOME/a.out', 'runs-more-than-once'],
  ['-c1', 'srun -c "${SLURM_CPUS_PER_TASK}" ./a.out', 'runs-more-than-once'],
  ['-n1 -c4', 'export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK\nsrun -n2 x', 'too-many-cpus'],
  ['-n1', 'srun --gpus=1 ./a.out', 'too-many-gpus'],
])('%s with %j is %s', (options, body, trap) => {
  expect(trapsIn(options, body)).toEqual([trap]);
});

test.each([
  ['', 'srun ./a.out'],
  ['-c2', 'srun ./a.out'],
  ['-c1 --hint=nomultithread', 'srun ./a.out'],
  ['-c1', 'srun -n1 ./a.out'],
  ['-n1', 'srun -n2 ./a.out'],
  ['-n4 -c2', 'srun -n $SLURM_NTASKS -c "$SLURM_CPUS_PER_TASK" ./a.out -n 99'],
  ['-n8', 'mpirun -np 8 ./a.out'],
  ['-N1 --exclusive', 'mpirun -np 8 ./a.out'],
  ['-n1 -c8', 'module load mpich\nmpirun -n 8 ./a.out'],
  ['-N2 --ntasks-per-node=1 --gres=gpu:2', 'srun torchrun --nproc_per_node=2 a.py'],
  ['-N2 -n2 --gpus-per-task=1', 'srun python train.py'],
  ['-n2 --gpus-per-task=1', 'srun ./lmp'],
  ['-n1', '# srun -n9 x\necho "srun -n9 x; srun -n9 x"\ncat <<EOF >next.sh\nsrun -n9 x\nEOF'],
])('%s with %j is sound', (options, body) => {
  const { traps, notChecked } = site.fit(options, body);
  expect(traps).toEqual([]);
  expect(notChecked).toHaveLength(1);
});

test.each([
  'srun $OPTIONS -n9 x',
  'srun -n $N x',
  'srun -n9 --overcommit x',
  'srun -lO -n9 x',
  'srun -n9 --jobid=7 x',
  'srun -n1 x : -n9 y',
  'if [ -e big ]; then srun -n9 x; fi',
  'run() { srun -n9 x; }',
  'export SLURM_OVERCOMMIT=1; srun -n9 x',
  'mpirun --oversubscribe -n 9 x',
  'mpirun --hostfile hosts -n 9 x',
  'mpirun --mca rmaps_base_oversubscribe 1 -n 9 x',
  'OMPI_MCA_rmaps_base_oversubscribe=1 mpirun -n 9 x',
])('%s gets no verdict, and is named', (body) => {
  const { traps, notChecked } = site.fit('-n1', body);
  expect(traps).toEqual([]);
  expect(notChecked[0].what).toBe('The launch on line 2');
});
