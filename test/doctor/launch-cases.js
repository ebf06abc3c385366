// For each trap of a launch line: a job that meets it, and the same job after the fix that fit gives.
// test/lab/fit.test.js runs both under real Slurm, on a node of two cores of two threads, with 2 GPUs.

const RAN = 'echo ran';
/** It stands in for JAX and Lightning, which take the GPU that has the task's local number. */
const BY_LOCAL_NUMBER = './jax-like';

/** `shows` is what the job prints. Once mended, it prints `ran` that many times, and nothing else. */
export const LAUNCH_CASES = [
  {
    trap: 'tasks-per-gpu-with-cpus',
    releases: ['24.11'],
    job: ['--gres=gpu:1 --ntasks-per-gpu=1 -c2', `srun ${RAN}`],
    shows: /fatal: .*mutually exclusive with --ntasks-per-gpu/,
    fix: 'give sbatch --ntasks=1 in place of --ntasks-per-gpu',
    mended: ['--gres=gpu:1 --ntasks=1 -c2', `srun ${RAN}`, 1],
  },
  {
    trap: 'two-cpu-counts',
    releases: ['24.11', '26.05'],
    job: ['-n1 -c2', `export SLURM_CPUS_PER_TASK=1; srun ${RAN}`],
    shows: /fatal: cpus.per.task set by two different environment variables/,
    fix: 'give srun --cpus-per-task=1, and leave the variable alone',
    mended: ['-n1 -c2', `srun --cpus-per-task=1 ${RAN}`, 1],
  },
  {
    trap: 'too-many-nodes',
    job: ['-n2', `srun -N2 ${RAN}`],
    shows: /error: .*(asked for 2|node configuration|Node count)/i,
    fix: 'give sbatch --nodes=2',
  },
  {
    trap: 'too-many-cpus',
    job: ['-n1 -c4', `srun -n4 -c2 ${RAN}`],
    shows: /More processors requested than permitted/,
    fix: 'give srun --cpus-per-task=1',
    mended: ['-n1 -c4', `srun -n4 --cpus-per-task=1 ${RAN}`, 4],
  },
  {
    trap: 'too-many-gpus',
    job: ['-n1 --gres=gpu:1', `srun --gres=gpu:2 ${RAN}`],
    shows: /Unable to create step/,
    fix: 'give sbatch --gres=gpu:2',
    mended: ['-n1 --gres=gpu:2', `srun --gres=gpu:2 ${RAN}`, 1],
  },
  {
    trap: 'too-much-memory',
    job: ['-n1 --mem=100', `srun --mem=200 ${RAN}`],
    shows: /Memory required by task is not available/,
    fix: 'give sbatch --mem=200',
    mended: ['-n1 --mem=200', `srun --mem=200 ${RAN}`, 1],
  },
  {
    trap: 'runs-more-than-once',
    releases: ['24.11', '26.05'],
    job: ['-c1', `srun ${RAN}`],
    shows: /^ran\nran$/,
    fix: 'give sbatch --ntasks=1',
    mended: ['-c1 --ntasks=1', `srun ${RAN}`, 1],
  },
  {
    trap: 'runs-more-than-once',
    job: ['-c1', `srun -c1 ${RAN}`],
    shows: /^ran\nran$/,
    fix: 'give sbatch --ntasks=1',
  },
  {
    trap: 'launcher-in-every-task',
    job: ['-n2', `srun ./torchrun ${RAN}`],
    shows: /^ran\nran$/,
    fix: 'ask for one task on each node, with the CPUs and GPUs of them all',
    mended: ['-n1 -c2', `srun -c2 ./torchrun ${RAN}`, 1],
  },
  {
    trap: 'cpus-not-inherited',
    releases: ['22.05'],
    job: ['-n1 -c4', 'srun --exact ./needs-four'],
    shows: /^only 2$/,
    fix: 'give srun --cpus-per-task=4',
    mended: ['-n1 -c4', 'srun --exact --cpus-per-task=4 ./needs-four', 1],
  },
  {
    trap: 'one-gpu-visible',
    job: ['-n2 --gpus-per-task=1', `srun ${BY_LOCAL_NUMBER}`],
    shows: /no GPU 1/,
    fix: 'for those, ask for --gres=gpu:2 in place of --gpus-per-task',
    mended: ['-n2 --gres=gpu:2', `srun ${BY_LOCAL_NUMBER}`, 2],
  },
  {
    trap: 'too-few-slots',
    job: ['-n1 -c2', `mpirun.openmpi --bind-to none -n 2 ${RAN}`],
    // Some builds of Open MPI give up without a word.
    shows: /not enough slots|^$/,
    fix: 'give sbatch --ntasks=2 --cpus-per-task=1',
    mended: ['--ntasks=2 --cpus-per-task=1', `mpirun.openmpi --bind-to none -n 2 ${RAN}`, 2],
  },
];

export const PROGRAMS = {
  torchrun: 'exec "$@"',
  'needs-four': '[ "$(nproc)" = 4 ] && echo ran || echo "only $(nproc)"',
  'jax-like':
    'gpus=(${CUDA_VISIBLE_DEVICES//,/ }); [ "${gpus[SLURM_LOCALID]}" ] && echo ran || echo "no GPU $SLURM_LOCALID"',
};
