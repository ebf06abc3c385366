import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { decideIntent } from '../../src/bind/decide/launch.ts';
import { boundOutcome } from '../../src/bind/decide/outcome.ts';
import { reportPlan } from '../../src/audit/report/plan-report.ts';
import { plan } from '../../src/planner/plan.ts';
import { range, sum } from '../../src/base/collections.ts';
import { IdSet } from '../../src/node/ids/id-set.ts';
import { TaskEnvironment } from '../../src/node/slurm/task-environment.ts';
import { visibleGpus } from '../../src/node/slurm/task-gpus.ts';
import {
  anyMachine,
  anySubset,
  ids,
  machine,
  pciFiles,
  pciOf,
  SEEDED,
} from '../support/machines.js';
import { withGpusOn } from './gpu-machines.js';

const shares = (node, step, spec = 'auto') =>
  plan(node, { ...step, cpus: ids(step.cpus) }, spec).tasks.map(({ cpus }) => String(cpus));

describe('shares', () => {
  const smt = machine('2x4x2', { order: 'split' });
  test.each([
    ['whole cores', { cpus: '0-15', tasks: 4 }, ['0-1,8-9', '2-3,10-11', '4-5,12-13', '6-7,14-15']],
    ['no socket is crossed for a spare core', { cpus: '0-6', tasks: 3 }, ['0-1', '2-3', '4-6']],
    ['both sockets are used', { cpus: '0-7', tasks: 2, cpusPerTask: 1 }, ['0', '4']],
    ['cores before siblings', { cpus: '0-2,8-10', tasks: 4 }, ['0', '8', '1', '2']],
    ['nomultithread', { cpus: '0-15', tasks: 2, oneThreadPerCore: true }, ['0-3', '4-7']],
    ['--cpus-per-task', { cpus: '0-3,8-11', tasks: 2, cpusPerTask: 3 }, ['0-1,8', '2-3,10']],
    ['an overcommit is even', { cpus: '0-1', tasks: 4 }, ['0', '0', '1', '1']],
  ])('%s', (_, step, expected) => {
    expect(shares(smt, step)).toEqual(expected);
  });

  test('are disjoint, even and inside the step, whatever the machine', () => {
    const cases = anyMachine.chain((node) =>
      anySubset(node.topology.online).chain((cpus) =>
        fc.record({
          node: fc.constant(node),
          cpus: fc.constant(cpus),
          tasks: fc.integer({ min: 1, max: cpus.size }),
        }),
      ),
    );
    fc.assert(
      fc.property(cases, ({ node, cpus, tasks }) => {
        const given = plan(node, { cpus, tasks }, 'auto').tasks.map((task) => task.cpus);
        const all = IdSet.union(given);
        expect([cpus.contains(all), sum(given.map((share) => share.size))]).toEqual([
          true,
          all.size,
        ]);
        const cores = (share) =>
          node.topology.cores.filter((core) => core.cpus.overlaps(share)).length;
        const each = Math.floor(cores(cpus) / tasks);
        if (each > 0) {
          expect(given.map(cores).sort((a, b) => a - b)).toEqual(
            range(tasks).map((task) => Math.floor((cores(cpus) + task) / tasks)),
          );
        } else {
          expect(given.map(({ size }) => size)).toEqual(
            Array(tasks).fill(Math.floor(cpus.size / tasks)),
          );
        }
      }),
      SEEDED,
    );
  });
});

describe('NUMA nodes', () => {
  const nodesOf = ({ topology }, cpus) =>
    topology.numaNodes.filter((node) => node.cpus.overlaps(ids(cpus))).map(({ id }) => id);

  test.each(['1x64x2', '2x64x2', '2x48x1', '2x56x1'])(
    'no share of %s is scraps of three',
    (shape) => {
      const node = machine(shape, { order: 'split', numa: 4, l3: 8 });
      const { online, numaNodes } = node.topology;
      for (let tasks = numaNodes.length; tasks <= 40; tasks++) {
        const size = Math.floor(node.topology.cores.length / tasks);
        for (const sizes of [{}, { cpusPerTask: size, oneThreadPerCore: true }]) {
          const spans = shares(node, { cpus: String(online), tasks, ...sizes }).map(
            (cpus) => nodesOf(node, cpus).length,
          );
          expect(Math.max(...spans), `${tasks} tasks`).toBeLessThanOrEqual(2);
        }
      }
    },
  );

  test('small tasks go one to a node, however uneven the nodes are', () => {
    const node = machine('1x32x1', { order: 'linear', numa: 4 });
    const placed = shares(node, { cpus: '0-11,16-19,24-25', tasks: 4, cpusPerTask: 2 });
    expect(placed.map((cpus) => nodesOf(node, cpus))).toEqual([[0], [1], [2], [3]]);
  });

  test('and to both sockets before either has two', () => {
    const node = machine('2x8x1', { order: 'linear', numa: 2 });
    expect(shares(node, { cpus: '0-15', tasks: 2, cpusPerTask: 2 })).toEqual(['0-1', '8-9']);
  });

  test('no other pairs of cores cross fewer boundaries', () => {
    const node = machine('2x8x1', { numa: 2, l3: 4 });
    const { l3Caches, numaNodes, packages } = node.topology;
    const crossings = (cpus) =>
      [l3Caches, numaNodes.map((each) => each.cpus), packages].filter(
        (level) => !level.some((domain) => domain.contains(cpus)),
      ).length;
    const least = ([first, ...rest], pairs) => {
      if (pairs === 0) return 0;
      if (first === undefined) return Infinity;
      const withFirst = rest.map(
        (other, index) =>
          crossings(IdSet.of([first, other])) + least(rest.toSpliced(index, 1), pairs - 1),
      );
      return Math.min(least(rest, pairs), ...withFirst);
    };
    fc.assert(
      fc.property(
        fc.subarray(range(16), { minLength: 6, maxLength: 8 }),
        fc.integer({ min: 1, max: 3 }),
        (cpus, tasks) => {
          const placed = shares(node, { cpus: cpus.join(), tasks, cpusPerTask: 2 });
          expect(sum(placed.map((share) => crossings(ids(share))))).toBe(least(cpus, tasks));
        },
      ),
      SEEDED,
    );
  });
});

describe('with GPUs', () => {
  const split = machine('2x4x1', { order: 'linear', gpus: ['0-3', '0-3', '4-7', '4-7'] });
  const codes = ({ findings }) => findings.map(({ code, severity }) => `${code} ${severity}`);

  test('split GPUs that each have a near CPU are paired with it, and are not far', () => {
    const report = reportPlan(split, { cpuIds: '0,5', tasks: 2, bind: 'auto', gpus: '0,3' });
    expect(report.tasks).toMatchObject([
      { cpus: '0', gpus: [pciOf(0)] },
      { cpus: '5', gpus: [pciOf(3)] },
    ]);
    expect(report.findings).toMatchObject([
      { code: 'gpus-split', fix: '--gpus-per-socket=2 --sockets-per-node=1' },
    ]);
  });

  test('a far GPU says whether rebinding helps', () => {
    const far = (cpus, bind) => reportPlan(split, { cpus, tasks: 1, bind, gpus: '3' }).findings;
    expect(far('0,5', 'map_cpu:0')).toMatchObject([
      { code: 'gpu-far', severity: 'warning', details: { rebindable: true } },
    ]);
    expect(far('0-1', 'auto')).toMatchObject([
      { fix: '--gres-flags=enforce-binding', details: { rebindable: false } },
    ]);
  });

  test('unknown locality raises nothing', () => {
    const blind = machine('2x4x1', { gpus: [undefined, undefined] });
    expect(codes(reportPlan(blind, { cpus: '0', tasks: 1, bind: 'auto', gpus: '0,1' }))).toEqual(
      [],
    );
  });

  const whole = (node, tasks, bind, more) =>
    reportPlan(node, {
      cpus: String(node.topology.online),
      gpus: range(node.devices.gpus.length).join(),
      tasks,
      bind,
      ...more,
    });
  const cpusIn = ({ tasks }) => tasks.map(({ cpus }) => cpus);

  test("a share that covers its GPU's node in part is near it", () => {
    const report = whole(withGpusOn('1x8x1', [3, 1], { numa: 4 }), 2, 'auto');
    expect([cpusIn(report), report.findings]).toEqual([['4-7', '0-3'], []]);
  });

  describe('on half of the NUMA nodes', () => {
    const node = withGpusOn('2x64x2', [3, 3, 1, 1, 7, 7, 5, 5], { order: 'split', numa: 4 });

    test('auto advises near, which ends the finding', () => {
      const { findings } = whole(node, 8, 'auto');
      expect(findings.map(({ fix }) => fix)).toEqual(
        Array(4).fill('export SLURM_AFFINITY_BIND=auto,near'),
      );
      expect(JSON.stringify(findings)).not.toContain('resubmit');
      const report = whole(node, 8, findings[0].fix.split('=')[1]);
      expect(report.findings).toEqual([]);
      expect(report.tasks.map(({ numaNodes }) => numaNodes).join('')).toBe('33117755');
      expect(cpusIn(report).map((cpus) => ids(cpus).size)).toEqual(Array(8).fill(16));
    });

    test('near is advised at once where auto would leave tasks far', () => {
      const fixes = whole(node, 8, 'cores').findings.map(({ fix }) => fix);
      expect(new Set(fixes)).toEqual(new Set(['export SLURM_AFFINITY_BIND=auto,near']));
    });

    test('near gives a task with several GPUs cores beside each', () => {
      expect(whole(node, 2, 'auto,near').tasks.map(({ numaNodes }) => numaNodes)).toEqual([
        '1,3',
        '5,7',
      ]);
      expect(ids(whole(node, 1, 'auto,near').tasks[0].cpus).size).toBe(128);
    });

    test('near keeps to --cpus-per-task', () => {
      const report = whole(node, 8, 'auto,near', { cpusPerTask: 3 });
      expect([report.findings, ...cpusIn(report).map((cpus) => ids(cpus).size)]).toEqual([
        [],
        ...Array(8).fill(3),
      ]);
    });
  });

  test('tasks that share a GPU are neighbours, where each sees only its own', () => {
    const { tasks } = whole(split, 8, 'auto,one_gpu');
    expect(tasks).toMatchObject(
      range(8).map((task) => ({ cpus: String(task), gpus: [pciOf(task >> 1)] })),
    );
  });

  test('spare GPUs go to the tasks near them', () => {
    const node = withGpusOn('2x8x1', [0, 0, 1, 1, 2, 2, 3, 3], { order: 'linear', numa: 2 });
    const gpusIn = (bind) => whole(node, 4, bind).tasks.map(({ gpus }) => gpus);
    expect(gpusIn('auto')).toEqual(range(4).map((task) => [pciOf(2 * task), pciOf(2 * task + 1)]));
    expect(gpusIn('auto,one_gpu')).toEqual(range(4).map((task) => [pciOf(2 * task)]));
  });

  // The firmware tells only the NUMA node; the site's configuration adds the L3 cache.
  const caches = [6, 7, 2, 3, 0, 1, 4, 5];
  const lumi = machine('1x64x2', {
    order: 'split',
    numa: 4,
    l3: 8,
    gpus: caches.map((l3) => `${(l3 >> 1) * 16}-${(l3 >> 1) * 16 + 15}`),
    gpuLocality: Object.fromEntries(
      caches.map((l3, gpu) => [pciOf(gpu), `${l3 * 8}-${l3 * 8 + 7}`]),
    ),
  });
  const step = {
    cpus: range(8)
      .map((l3) => `${l3 * 8 + 1}-${l3 * 8 + 7}`)
      .join(),
    tasks: 8,
    gpus: range(8).join(),
  };

  test("auto finds the masks that LUMI's users paste", () => {
    const report = reportPlan(lumi, { ...step, bind: 'auto' });
    expect(report.tasks.map(({ cpus }) => cpus)).toEqual([
      '49-55',
      '57-63',
      '17-23',
      '25-31',
      '1-7',
      '9-15',
      '33-39',
      '41-47',
    ]);
    expect(report.tasks[0].reason).toBe(
      `7 cores in one L3 cache of NUMA node 3, beside GPU ${pciOf(0)}`,
    );
    expect(report.findings).toEqual([]);
  });

  test('with rank i on cache i and GPU i, six ranks are far, and a new order mends it', () => {
    const report = reportPlan(lumi, { ...step, bind: 'cores', cpusPerTask: 7 });
    expect(codes(report)).toEqual(Array(6).fill('gpu-far info'));
    expect(report.findings[0].fix).toContain('VISIBLE_DEVICES=4,5,2,3,6,7,0,1');
  });
});

describe('variables', () => {
  const nic = (pci, name, cpus) => ({
    ...pciFiles(pci, { code: '0x020700', cpus }),
    [`sys/bus/pci/devices/${pci}/infiniband/${name}/x`]: '',
  });
  const files = {
    ...nic('0000:80:00.0', 'mlx5_0', '0-3'),
    ...nic('0000:81:00.0', 'mlx5_1', '4-7'),
  };
  const node = machine('2x4x1', { order: 'linear', gpus: ['0-3', '4-7', '4-7'], files });

  function exported(spec, localId, variables = {}) {
    const environment = new TaskEnvironment({ CUDA_VISIBLE_DEVICES: '0,1,2', ...variables });
    const visible = visibleGpus(node, { variables: environment.variables, underSlurm: false });
    const step = { cpus: ids('4-7'), tasks: 2, gpus: visible.map(({ gpu }) => gpu) };
    const launch = {
      step,
      localId,
      environment,
      visibleGpus: visible,
      whyNoCpuset: () => undefined,
    };
    const result = plan(node, step, spec);
    return boundOutcome(node, launch, result, decideIntent(node, launch, result), 'n1').export;
  }

  test("every task gets one order, in which device i is task i's", () => {
    expect([0, 1].map((task) => exported('auto', task))).toEqual(
      ['4-5', '6-7'].map((cpus, task) => ({
        AFFINITY_CPUS: cpus,
        AFFINITY_LOCAL_ID: String(task),
        AFFINITY_GPUS: [`${pciOf(1)},${pciOf(0)}`, pciOf(2)][task],
        AFFINITY_NIC: 'mlx5_1',
        CUDA_VISIBLE_DEVICES: '1,2,0',
      })),
    );
  });

  test('nic names it to UCX and libfabric, unless the user has', () => {
    expect(exported('cores,nic', 1)).toMatchObject({
      AFFINITY_NIC: 'mlx5_1',
      UCX_NET_DEVICES: 'mlx5_1:1',
      FI_VERBS_DEVICE_NAME: 'mlx5_1',
    });
    const own = { UCX_NET_DEVICES: 'mlx5_0:1' };
    expect(exported('auto,nic', 0, own)).not.toHaveProperty('UCX_NET_DEVICES');
    const inherited = { ...own, AFFINITY_EXPORTED: 'UCX_NET_DEVICES=mlx5_0:1' };
    expect(exported('auto,nic', 0, inherited).UCX_NET_DEVICES).toBe('mlx5_1:1');
  });

  test('under no_env task i keeps device i, as it cannot be told a new order', () => {
    const firstGpus = (spec) =>
      reportPlan(node, { cpus: '4-7', tasks: 2, bind: spec, gpus: '0,1,2' }).tasks.map(
        ({ gpus }) => gpus[0],
      );
    expect(firstGpus('auto')).toEqual([pciOf(1), pciOf(2)]);
    expect(firstGpus('auto,no_env')).toEqual([pciOf(0), pciOf(1)]);
  });

  test("a plan names each task's NIC", () => {
    const { tasks } = reportPlan(node, { cpus: '0-7', tasks: 2, bind: 'auto', gpus: '0,1' });
    expect(tasks.map((task) => task.nic)).toEqual(['mlx5_0', 'mlx5_1']);
  });

  test('the keywords, and a thread count that the user set', () => {
    expect(exported('auto,one_gpu,omp', 1)).toMatchObject({
      CUDA_VISIBLE_DEVICES: '2',
      OMP_NUM_THREADS: '2',
      OMP_PLACES: 'cores',
      OMP_PROC_BIND: 'spread',
    });
    expect(exported('auto,no_env', 1)).toEqual({});
    expect(exported('auto,omp', 0, { OMP_NUM_THREADS: '9' })).not.toHaveProperty('OMP_NUM_THREADS');
  });
});
