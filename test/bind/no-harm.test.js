// A launch from the task's variables to its answer. The variables are as real Slurm sets them.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { chooseSpec } from '../../src/bind/decide/choose-spec.ts';
import { decideIntent } from '../../src/bind/decide/launch.ts';
import { boundOutcome, LEFT_ALONE } from '../../src/bind/decide/outcome.ts';
import { plan } from '../../src/planner/plan.ts';
import { stepOfTask } from '../../src/bind/decide/task-step.ts';
import { range, sum } from '../../src/base/collections.ts';
import { IdSet } from '../../src/node/ids/id-set.ts';
import { TaskEnvironment } from '../../src/node/slurm/task-environment.ts';
import { anyMachine, anySubset, ids, machine, SEEDED } from '../support/machines.js';

const linear = (shape, options) =>
  machine(shape, { order: 'linear', version: '24.11', ...options });
const slurmd = (list) => ({ SLURM_CPU_BIND_TYPE: 'mask_cpu:', SLURM_CPU_BIND_LIST: list });
const PLUGIN = { AFFINITY_ASKED_OF_SLURM: '' };

/** Every task's answer, where the site's default is `auto` unless told. */
function launch(node, { spec, site = 'auto', cpus, tasks, each, env, gpus = [] }) {
  const environment = new TaskEnvironment({
    SLURM_AFFINITY_BIND: spec,
    SLURM_STEP_NUM_TASKS: String(tasks),
    SLURM_STEP_NUM_NODES: '1',
    SLURM_CPUS_PER_TASK: each && String(each),
    ...env,
  });
  const task = { environment, stepName: '0', underSlurm: true };
  const choice = chooseSpec(node, task, { default: site, rules: [], cpu_bind_hold: 'observe' });
  return range(tasks).map((localId) => {
    if (choice.outcome) return choice.outcome;
    const all = cpus ? ids(cpus) : node.topology.online;
    const presentCpus = environment.slurmBinding(localId) ?? all;
    const facts = { cpus: all, cpusUnknown: false, presentCpus, localId, tasks, by: choice.by };
    const step = stepOfTask(node, environment, facts);
    const visibleGpus = gpus.map((at, index) => ({
      gpu: node.devices.gpus[at],
      name: String(index),
    }));
    const started = {
      step,
      localId,
      environment,
      presentCpus,
      visibleGpus,
      whyNoCpuset: () => undefined,
    };
    const result = plan(node, { ...step, gpus: visibleGpus.map(({ gpu }) => gpu) }, choice.spec);
    return boundOutcome(node, started, result, decideIntent(node, started, result), 'n1');
  });
}
const placed = (...request) => launch(...request).map(({ cpus }) => cpus);
const threads = (...request) => launch(...request).map((outcome) => outcome.export.OMP_NUM_THREADS);

const flat = linear('2x4x1', { gpus: ['0-3', '0-3', '4-7', '4-7'] });
const smt = linear('2x2x2');

describe("a launcher's proxy", () => {
  const env = { SLURM_MEM_BIND_TYPE: 'none', ...slurmd('0xFF') };

  test.each([undefined, 'auto', 'cores'])('keeps the step under %s', (spec) => {
    expect(launch(flat, { spec, tasks: 1, each: 1, env })).toEqual([LEFT_ALONE]);
  });

  test('that is only inferred from --mem-bind=none is bound under strict, and not cut to -c', () => {
    expect(placed(flat, { spec: 'strict,map_cpu:1', tasks: 1, env })).toEqual(['1']);
    expect(placed(flat, { spec: 'strict,auto', tasks: 1, each: 1, env })).toEqual(['0-7']);
    const marked = { ...env, OMPI_TOOL_NAME: 'mpirun' };
    expect(launch(flat, { spec: 'strict,cores', tasks: 1, env: marked })).toEqual([LEFT_ALONE]);
  });

  test('is not any step with one task, nor any with --mem-bind=none', () => {
    expect(placed(flat, { spec: 'auto', cpus: '0', tasks: 1, each: 1 })).toEqual(['0']);
    expect(placed(flat, { spec: 'auto', tasks: 2, env })).toEqual(['0-3', '4-7']);
  });

  test('on 22.05 gets the whole step, and no thread count for its ranks to inherit', () => {
    const [outcome] = launch(linear('2x4x1', { version: '22.05' }), {
      spec: 'auto,omp',
      tasks: 1,
      each: 1,
    });
    expect(outcome.export).toEqual({ AFFINITY_CPUS: '0-7', AFFINITY_LOCAL_ID: '0' });
    expect(outcome.messages).toEqual([expect.stringContaining('omp not applied')]);
    const request = { spec: 'strict,auto,omp', tasks: 1 };
    expect(threads(linear('2x4x1', { version: '22.05' }), request)).toEqual(['8']);
  });
});

describe.each(['NCCL_IGNORE_CPU_AFFINITY', 'ACCELERATE_CPU_AFFINITY'])('%s', (name) => {
  const holds = (request, value = '1') =>
    launch(flat, { tasks: 2, env: { ...PLUGIN, [name]: value }, ...request }).map(
      ({ hold }) => hold,
    );

  test('turns a fence into repair, as the program would fail inside one', () => {
    expect(holds({ spec: 'auto' })).toEqual(['repair', 'repair']);
    expect(holds({})).toEqual(['repair', 'repair']);
    expect(holds({ spec: 'auto' }, '0')).toEqual(['fence', 'fence']);
    expect(() => holds({ spec: 'strict,auto' })).toThrow(name);
  });
});

describe('the number of threads', () => {
  test('is exported only under omp', () => {
    expect(threads(flat, { spec: 'auto', tasks: 2 })).toEqual([undefined, undefined]);
  });

  test('leaves room for a worker on each GPU', () => {
    expect(threads(flat, { spec: 'auto,omp', tasks: 1, gpus: [0, 1, 2, 3] })).toEqual(['2']);
    expect(threads(flat, { spec: 'auto,omp', tasks: 2, gpus: [0, 1, 2, 3] })).toEqual(['2', '2']);
    expect(threads(flat, { spec: 'auto,omp', cpus: '0-1', tasks: 1, gpus: [0, 1, 2, 3] })).toEqual([
      '1',
    ]);
  });

  test('is the same in all tasks', () => {
    expect(threads(flat, { spec: 'auto,omp', tasks: 3 })).toEqual(['2', '2', '2']);
  });

  test("is left to torchrun under a site's default, and where ranks will divide the task", () => {
    expect(threads(flat, { tasks: 1 })).toEqual([undefined]);
    expect(threads(flat, { spec: 'auto,omp,ranks', tasks: 1 })).toEqual([undefined]);
  });

  describe('in a step inside a bound task', () => {
    const [{ export: env }] = launch(flat, { spec: 'auto,omp', cpus: '0-3', tasks: 1, each: 4 });
    const inner = { cpus: '0-3', tasks: 4, each: 1, env };

    test('is replaced, unless the user has changed it', () => {
      expect(env.OMP_NUM_THREADS).toBe('4');
      expect(threads(flat, { ...inner, spec: 'auto,omp' })).toEqual(Array(4).fill('1'));
      const [own] = launch(flat, { ...inner, spec: 'auto', env: { ...env, OMP_NUM_THREADS: '2' } });
      expect([own.export.OMP_NUM_THREADS, own.unset]).toEqual([
        undefined,
        ['SLURM_AFFINITY_BIND', 'OMP_PLACES', 'OMP_PROC_BIND', 'AFFINITY_EXPORTED'],
      ]);
    });

    test('is taken back under a spec that sets none', () => {
      expect(launch(flat, { ...inner, spec: 'cores' })[0].unset).toContain('OMP_NUM_THREADS');
    });
  });
});

describe('--cpus-per-task', () => {
  const old = linear('2x4x1', { version: '22.05' });

  test.each(['cores', 'threads', 'auto'])(
    "is the job's on 22.05, and %s sees through it",
    (spec) => {
      expect(placed(old, { spec, cpus: '0-3', tasks: 4, each: 2 })).toEqual(['0', '1', '2', '3']);
      expect(placed(old, { spec, cpus: '0-3', tasks: 2, each: 2 })).toEqual(['0-1', '2-3']);
    },
  );

  test('does not idle a step that is larger than it explains, on 22.05', () => {
    expect(placed(old, { spec: 'auto', cpus: '0-3', tasks: 2, each: 1 })).toEqual(['0-1', '2-3']);
  });

  test.each(['auto', 'cores', 'threads'])('with %s,one_thread keeps tasks apart', (kind) => {
    expect(placed(smt, { spec: `${kind},one_thread`, tasks: 2, each: 4 })).toEqual(['0,2', '4,6']);
  });

  test.each(['auto', 'cores'])('counts cores under %s where the node line does', (spec) => {
    const nodeLine = 'NodeName=n1 CPUs=8 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2';
    const node = linear('2x4x2', { nodeLine });
    expect(placed(node, { spec, tasks: 2, each: 4 })).toEqual(['0-7', '8-15']);
    expect(threads(node, { spec: 'auto,omp', tasks: 2, each: 4 })).toEqual(['4', '4']);
  });

  test('never makes tasks overlap while there is a CPU for each', () => {
    const cases = anyMachine.chain((node) =>
      anySubset(node.topology.online).chain((cpus) =>
        fc.tuple(fc.constant(node), fc.constant(cpus), fc.integer({ min: 1, max: cpus.size })),
      ),
    );
    const anySpec = fc.constantFrom(
      'auto',
      'auto,one_thread',
      'threads',
      'threads,one_thread',
      'cores',
      'cores,one_thread',
    );
    fc.assert(
      fc.property(
        cases,
        anySpec,
        fc.integer({ min: 1, max: 9 }),
        ([node, cpus, tasks], spec, cpusPerTask) => {
          const cores = node.topology.cores.filter((core) => core.cpus.overlaps(cpus)).length;
          // As in Slurm, `cores` puts more tasks than cores on whole cores all the same.
          fc.pre(tasks <= cores || spec !== 'cores');
          const shares = plan(node, { cpus, tasks, cpusPerTask }, spec).tasks.map(
            (task) => task.cpus,
          );
          expect(sum(shares.map(({ size }) => size))).toBe(IdSet.union(shares).size);
        },
      ),
      { ...SEEDED, numRuns: 1000 },
    );
  });
});

test('off beats the default, and may be the default', () => {
  expect(launch(flat, { spec: 'off', tasks: 2 })).toEqual([LEFT_ALONE, LEFT_ALONE]);
  expect(launch(flat, { site: 'off', tasks: 2 })).toEqual([LEFT_ALONE, LEFT_ALONE]);
});

describe("a site's default", () => {
  test.each([
    ['--cpu-bind=sockets', { cpus: '0-3', tasks: 2, each: 2, env: slurmd('0x0F,0x0F') }],
    [
      '--cpu-bind=none where Slurm would bind',
      { cpus: '0-3', tasks: 2, each: 2, env: slurmd('0x0F') },
    ],
    ['--cpu-bind=cores where Slurm would not', { tasks: 3, env: slurmd('0x03,0x30,0x0C') }],
    ['--cpu-bind=cores on one task', { tasks: 1, env: slurmd('0x03') }],
    [
      '--cpu-bind=verbose',
      { tasks: 2, env: { ...slurmd('0x0F,0xF0'), SLURM_CPU_BIND_VERBOSE: 'verbose' } },
    ],
    ['--mem-bind', { tasks: 3, env: { ...slurmd('0xFF'), SLURM_MEM_BIND_TYPE: 'local' } }],
    ['more tasks than CPUs', { cpus: '0-1', tasks: 3, env: slurmd('0x03') }],
    ['threads pinned by number', { tasks: 3, env: { ...slurmd('0xFF'), OMP_PLACES: '{0},{4}' } }],
  ])('leaves %s alone', (_, step) => {
    for (const site of ['auto', 'cores']) {
      expect(launch(smt, { ...step, site })).toEqual(Array(step.tasks).fill(LEFT_ALONE));
    }
  });

  test("keeps Slurm's masks where its own are no better", () => {
    expect(placed(smt, { tasks: 4, each: 2, env: slurmd('0x03,0x30,0x0C,0xC0') })).toEqual([
      '0-1',
      '4-5',
      '2-3',
      '6-7',
    ]);
  });

  test("does not touch the GPUs' variables where their order stays", () => {
    const [{ export: variables, unset }] = launch(flat, {
      tasks: 2,
      gpus: [0, 2],
      env: slurmd('0x0F,0xF0'),
    });
    expect([Object.keys(variables), unset]).toEqual([
      ['AFFINITY_CPUS', 'AFFINITY_LOCAL_ID', 'AFFINITY_GPUS'],
      ['SLURM_AFFINITY_BIND'],
    ]);
  });

  test('moves tasks that are across from their GPUs, unless the user laid them out', () => {
    const step = { tasks: 4, each: 2, gpus: [0, 1, 2, 3], env: slurmd('0x03,0x30,0x0C,0xC0') };
    expect(placed(flat, step)).toEqual(['0-1', '2-3', '4-5', '6-7']);
    const env = { ...step.env, SLURM_DISTRIBUTION: 'block:cyclic' };
    expect(placed(flat, { ...step, env })).toEqual(['0-1', '4-5', '2-3', '6-7']);
  });

  test.each([
    ['block:cyclic', 5, '0-5', '0x3F'],
    ['block:cyclic', 2, '0-7', '0xFF'],
    ['block:block', 4, '0-5', '0x3F'],
  ])('leaves -m %s with %i tasks on %s as unbound as Slurm did', (layout, tasks, cpus, mask) => {
    const env = { ...slurmd(mask), ...PLUGIN };
    expect(new Set(placed(flat, { cpus, tasks, env })).size).toBe(tasks);
    const laidOut = { cpus, tasks, env: { ...env, SLURM_DISTRIBUTION: layout } };
    expect(placed(flat, laidOut)).toEqual(Array(tasks).fill(undefined));
  });

  test('divides all of a step that Slurm left unbound, and fences it only if nobody asked for that', () => {
    const step = { cpus: '0-6', tasks: 3, each: 1, env: slurmd('0x7F') };
    expect(placed(flat, step)).toEqual(['0-1', '2-3', '4-6']);
    expect(launch(flat, step)[0].hold).toBe('observe');
    expect(launch(flat, { ...step, env: { ...step.env, ...PLUGIN } })[0].hold).toBe('fence');
  });
});
