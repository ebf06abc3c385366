// Ordinary ways to ask Slurm for a job and its steps, drawn from a seed.
import fc from 'fast-check';

const STEPS_PER_JOB = 6;

/** Most are left out most of the time, as in real scripts. */
const sometimes = (odds, ...options) =>
  fc.constantFrom(...options, ...Array(options.length * (odds - 1)).fill(''));
const words = (...parts) => parts.filter(Boolean).join(' ');
const upTo = (max) => fc.constantFrom(...Array.from({ length: Math.max(max, 1) }, (_, n) => n + 1));

const anyLayout = fc.tuple(
  sometimes(
    3,
    ...['none', 'cores', 'threads', 'sockets', 'ldoms', 'verbose'].map(
      (type) => `--cpu-bind=${type}`,
    ),
    '--cpu-bind=map_cpu:$FIRST_CPU',
  ),
  sometimes(5, '-m block:block', '-m block:cyclic', '-m block:fcyclic', '-m cyclic'),
  sometimes(10, '--hint=multithread', '--mem-bind=local'),
);
const ONE_THREAD = ['--hint=nomultithread', '--hint=compute_bound', '--threads-per-core=1'];

/** Larger counts are likelier, as they leave more to decide. */
const mostly = (max) => fc.tuple(upTo(max), upTo(max)).map((pair) => Math.max(...pair));

/** The options that size a job: `cpus` is what it may use, in Slurm's count. */
function anyRequest({ cpus, threads, gpus }) {
  return fc
    .tuple(sometimes(4, ...ONE_THREAD), fc.constantFrom(0, 0, 1, 2, 2, 3, 4))
    .chain(([hint, size]) => {
      const room = hint ? cpus / threads : cpus;
      const each = Math.min(size, room);
      return fc
        .tuple(
          mostly(Math.floor(room / (each || 1))),
          fc.constantFrom(0, 0, 1, 2, gpus),
          sometimes(8, '--exclusive'),
        )
        .map(([tasks, wanted, exclusive]) => ({
          tasks,
          cpus: tasks * (each || 1),
          each,
          gpus: wanted,
          options: words(
            `-n${tasks}`,
            each && `-c${each}`,
            hint,
            wanted && `--gres=gpu:${wanted}`,
            exclusive,
          ),
        }));
    });
}

/** The options of one srun inside a job. */
function anyStepOptions(job, threads) {
  const anySize = fc.oneof(
    fc.constant({ tasks: job.tasks, options: '' }),
    mostly(job.tasks).map((tasks) => ({ tasks, options: `-n${tasks}` })),
    upTo(Math.min(job.cpus, 4)).chain((each) =>
      mostly(Math.floor(job.cpus / each)).map((tasks) => ({
        tasks,
        options: `-n${tasks} -c${each}`,
      })),
    ),
    upTo(job.cpus).map((tasks) => ({ tasks, options: `-n${tasks} -c1` })),
    upTo(job.cpus + 2).map((tasks) => ({ tasks, options: `-n${tasks} --overcommit` })),
  );
  return anySize.chain(({ tasks, options }) =>
    fc
      .tuple(
        anyLayout,
        sometimes(4, '--exact', '--overlap'),
        tasks * threads <= job.cpus ? sometimes(6, ...ONE_THREAD) : fc.constant(''),
        job.gpus >= tasks
          ? sometimes(2, '--gpus-per-task=1', '--gpu-bind=closest')
          : fc.constant(''),
      )
      .map(([layout, ...more]) => words(options, ...layout, ...more)),
  );
}

/** Each gives a command whose tasks call `probe` with the label, or one that starts with it. */
const FORMS = {
  plain: (label, options) => `srun ${options} probe ${label}`,
  failing: (label, options) => `srun ${options} probe ${label} 3`,
  multiProg: (label, options) =>
    `printf '%s\\n' '0 probe ${label}' '* probe ${label} 0' >${label}.conf; srun ${options} --multi-prog ${label}.conf`,
  nested: (label, options, tasks) =>
    `srun -n1 --overlap sh -c 'probe ${label}-outer; srun -n${tasks} ${options} --overlap probe ${label}'`,
  together: (label, options) =>
    `srun --overlap probe ${label}-beside & srun ${options} --overlap probe ${label}; wait $!`,
};
const anyForm = fc.constantFrom(...Array(6).fill('plain'), ...Object.keys(FORMS));

function anyJob(node) {
  const batch = anyRequest(node).chain((job) =>
    fc
      .array(fc.tuple(anyForm, anyStepOptions(job, node.threads)), {
        minLength: STEPS_PER_JOB,
        maxLength: STEPS_PER_JOB,
      })
      .map((steps) => ({
        sbatch: job.options,
        steps: steps.map(
          ([form, options]) =>
            (label) =>
              FORMS[form](label, options, job.tasks),
        ),
      })),
  );
  const alone = fc.tuple(anyRequest(node), anyLayout).map(([job, layout]) => ({
    steps: [(label) => FORMS.plain(label, words(job.options, ...layout))],
  }));
  return fc.constantFrom(batch, batch, batch, alone).chain((kind) => kind);
}

/** Slurm gives the parts of a heterogeneous job a node each. */
function anyHeterogeneousJob(node) {
  const anyPart = anyRequest(node).map(({ options }) => options.replace(/--gres\S+/, ''));
  return fc.tuple(anyPart, anyPart, anyLayout, anyLayout).map(([first, second, both, alone]) => ({
    sbatch: `-N1 ${first} : -N1 ${second}`,
    steps: [
      (label) => `srun probe ${label}-0 : ${words(...both)} probe ${label}-1`,
      (label) => `srun --het-group=1 ${words(...alone)} probe ${label}`,
    ],
  }));
}

/**
 * Jobs with `count` shapes in all. A shape is one command of a job, under a label of its own.
 * A job without `sbatch` is a lone srun.
 */
export function drawJobs(node, count, seed) {
  const jobs = [];
  let drawn = 0;
  for (const { sbatch, steps } of fc.sample(
    fc.noBias(node.twoNodes ? anyHeterogeneousJob(node) : anyJob(node)),
    { seed, numRuns: count },
  )) {
    const shapes = steps.slice(0, count - drawn).map((commandFor) => {
      const label = `s${++drawn}`;
      return { label, command: commandFor(label) };
    });
    if (shapes.length > 0) jobs.push({ sbatch, shapes });
  }
  return jobs;
}
