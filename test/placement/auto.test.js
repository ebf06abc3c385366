import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { decideIntent } from '../../src/binding/launch.ts';
import { boundOutcome } from '../../src/binding/outcome.ts';
import { reportPlan } from '../../src/findings/plan-report.ts';
import { plan } from '../../src/binding/plan.ts';
import { range, sum } from '../../src/collections.ts';
import { IdSet } from '../../src/ids/id-set.ts';
import { TaskEnvironment } from '../../src/slurm/task-environment.ts';
import { visibleGpus } from '../../src/slurm/task-gpus.ts';
import {
  anyMachine,
  anySubset,
  cpusOf,
  ids,
  machine,
  pciFiles,
  pciOf,
  SEEDED,
} from '../support/machines.js';

const shares = (node, step, spec = 'auto') =>
  plan(node, { ...step, cpus: ids(step.cpus) }, spec).tasks.map(({ cpus }) => String(cpus));

describe('shares', () => {
  const smt = machine('2x4x2', { order: 'split' });
  test.each([
    ['whole cores', { cpus: '0-15', tasks: 4 }, ['0-1,8-9', '2-3,10-11', '4-5,12-13', '6-7,14-15']],
    ['no socket is crossed for a spare core', { cpus: '0-6', tasks: 3 }, ['0-1', '2-3', '4-5']],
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
        if (each > 0) expect(given.map(cores)).toEqual(Array(tasks).fill(each));
        else {
          expect(given.map(({ size }) => size)).toEqual(
            Array(tasks).fill(Math.floor(cpus.size / tasks)),
          );
        }
      }),
      SEEDED,
    );
  });
});

describe('against exhaustive search', () => {
  /** The stated cost, written afresh: GPU distance outweighs any number of crossings. */
  function costOf({ topology, devices }, cpus, gpu) {
    const boundaries = [
      topology.l3Caches,
      topology.numaNodes.map((n) => n.cpus),
      topology.packages,
    ];
    const neighbourhoods = [...new Set(devices.gpus.map((one) => String(one.cpus)))].map(ids);
    const missed = [...boundaries.flat(), ...neighbourhoods].filter(
      (d) => gpu && d.contains(gpu.cpus) && !d.contains(cpus),
    );
    return (
      missed.length * 1000 +
      boundaries.filter((level) => !level.some((d) => d.contains(cpus))).length
    );
  }

  const subsets = (items, size) =>
    size === 0
      ? [[]]
      : items.flatMap((item, i) =>
          subsets(items.slice(i + 1), size - 1).map((rest) => [item, ...rest]),
        );

  function leastCost(node, free, size, [gpu, ...others]) {
    const costs = subsets(free, size).map((share) => {
      const rest = free.filter((cpu) => !share.includes(cpu));
      return (
        costOf(node, IdSet.of(share), gpu) +
        (others.length === 0 ? 0 : leastCost(node, rest, size, others))
      );
    });
    return Math.min(...costs);
  }

  test('auto is as good, with free and with fixed pairing', () => {
    const options = { order: 'interleaved', numa: 2, l3: 4 };
    const layout = cpusOf('2x8x1', options);
    const place = fc
      .tuple(fc.constantFrom('l3', 'node', 'socket'), fc.nat(15))
      .map(([level, cpu]) =>
        layout
          .filter((other) => other[level] === layout[cpu][level])
          .map(({ id }) => id)
          .join(),
      );
    const cases = fc.record({
      places: fc.array(place, { maxLength: 4 }),
      cpus: fc.subarray(range(16), { minLength: 4, maxLength: 7 }),
      tasks: fc.integer({ min: 1, max: 4 }),
      fixed: fc.boolean(),
    });
    fc.assert(
      fc.property(cases, ({ places, cpus, tasks, fixed }) => {
        const node = machine('2x8x1', { ...options, gpus: places });
        const { gpus } = node.devices;
        const byRank = range(tasks).map((task) => gpus[task % gpus.length]);
        const pairing =
          fixed && gpus.length > 0 ? { taskGpus: byRank.map((gpu) => [gpu]) } : { gpus };
        const result = plan(node, { cpus: IdSet.of(cpus), tasks, ...pairing }, 'auto');
        const gpuOf = (task) => gpus[result.gpuOrder?.[task % gpus.length]] ?? byRank[task];
        const cost = sum(result.tasks.map((task) => costOf(node, task.cpus, gpuOf(task.localId))));

        const extra = tasks % gpus.length;
        const pairings = result.gpuOrder
          ? subsets(gpus, extra).map((favoured) => [...byRank.slice(0, tasks - extra), ...favoured])
          : [byRank];
        const size = Math.floor(cpus.length / tasks);
        expect(cost).toBe(Math.min(...pairings.map((each) => leastCost(node, cpus, size, each))));
      }),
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
        AFFINITY_GPUS: pciOf(task + 1),
        AFFINITY_NIC: 'mlx5_1',
        CUDA_VISIBLE_DEVICES: '1,2,0',
        OMP_NUM_THREADS: '2',
      })),
    );
  });

  test('the keywords, and a thread count that the user set', () => {
    expect(exported('auto,one_gpu,omp', 1)).toMatchObject({
      CUDA_VISIBLE_DEVICES: '2',
      OMP_PLACES: 'cores',
      OMP_PROC_BIND: 'spread',
    });
    expect(exported('auto,no_env', 1)).toEqual({});
    expect(exported('auto', 0, { OMP_NUM_THREADS: '9' })).not.toHaveProperty('OMP_NUM_THREADS');
  });
});
