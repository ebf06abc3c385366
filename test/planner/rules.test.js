// The rules of auto and near, stated without any of the code that keeps them.
import { describe, expect, test } from 'vitest';
import { plan } from '../../src/planner/plan.ts';
import { range, sum } from '../../src/base/collections.ts';
import { IdSet } from '../../src/node/ids/id-set.ts';
import { CORPUS } from '../support/corpus.js';
import { paired, partsOf, realMachine, wholeSteps } from './cases.js';
import { withGpusOn } from './gpu-machines.js';

const MADE_UP = [
  ['2x8x1', [0, 0, 3, 2], { numa: 2, l3: 4 }],
  ['1x8x1', [3, 1], { numa: 4 }],
  ['2x12x2', [0, 1, 0, 1], { order: 'split' }],
  ['2x16x2', [3, 3, 1, 1, 7, 7, 5, 5], { numa: 4, order: 'split' }],
  ['3x6x1', [0, 2, 5], { numa: 2 }],
].map(([shape, ...rest]) => ({ name: shape, load: () => withGpusOn(shape, ...rest) }));
const REAL = CORPUS.map((entry) => ({ name: entry.file, load: () => realMachine(entry) }));

function tasksOf(node, step, spec) {
  const { tasks, ownGpus } = plan(node, step, spec);
  return tasks.map(({ localId, cpus }) => ({
    cpus,
    gpus: step.taskGpus?.[localId] ?? ownGpus?.[localId].map((place) => step.gpus[place]) ?? [],
  }));
}

const label = (step, spec) =>
  `${spec}, ${step.tasks} on ${step.cpus}, ${(step.gpus ?? step.taskGpus.flat()).map(({ id }) => id)}${step.gpus ? '' : ' paired'}`;
const spread = (numbers) => Math.max(...numbers) - Math.min(...numbers);
const touching = (sets, cpus) => sets.filter((set) => set.overlaps(cpus));
const nodesOf = ({ topology }) => topology.numaNodes.map((node) => node.cpus);
const coresOf = ({ topology }, cpus) =>
  touching(
    topology.cores.map((core) => core.cpus),
    cpus,
  );
const homeOf = (node, gpu) =>
  IdSet.union(touching(nodesOf(node), gpu.cpus ?? node.topology.online));

/** 0: wholly on the GPU's NUMA node. 1: partly. 2: on its socket. 3: elsewhere. */
function distance(node, cpus, gpu) {
  const home = homeOf(node, gpu);
  if (home.overlaps(cpus)) return home.contains(cpus) ? 0 : 1;
  return touching(node.topology.packages, gpu.cpus).some((socket) => socket.overlaps(cpus)) ? 2 : 3;
}

function expectApart(node, step, tasks) {
  const cores = tasks.flatMap(({ cpus }) => coresOf(node, cpus));
  expect(new Set(cores).size).toBe(cores.length);
  expect(String(IdSet.union(tasks.map(({ cpus }) => cpus)))).toBe(
    String(IdSet.union(cores).intersect(step.cpus)),
  );
}

function expectEvenGpus(step, tasks, spec) {
  if (!step.gpus?.length) return;
  const users = step.gpus.map((gpu) => tasks.filter(({ gpus }) => gpus.includes(gpu)).length);
  const sizes = tasks.map(({ gpus }) => gpus.length);
  const inUse = spec.includes('one_gpu') ? step.tasks : Math.max(step.tasks, step.gpus.length);
  expect([sum(users), spread(users) <= 1, spread(sizes) <= 1]).toEqual([inUse, true, true]);
}

function expectNoBetterExchange(node, tasks) {
  const better = tasks.flatMap((a) =>
    tasks.flatMap((b) =>
      a.gpus.flatMap((own) =>
        b.gpus
          .filter((other) => distance(node, a.cpus, other) < distance(node, a.cpus, own))
          .filter((other) => distance(node, b.cpus, own) <= distance(node, b.cpus, other))
          .map((other) => `${a.cpus} and ${b.cpus} could swap ${own.id} and ${other.id}`),
      ),
    ),
  );
  const single = tasks.filter(({ gpus }) => gpus.length === 1);
  const moves = single.flatMap(({ cpus, gpus: [own] }) =>
    single
      .filter((b) => distance(node, b.cpus, own) < distance(node, cpus, own))
      .filter((b) => distance(node, cpus, b.gpus[0]) <= distance(node, b.cpus, b.gpus[0]))
      .map((b) => `the tasks on ${cpus} and ${b.cpus} could swap them`),
  );
  expect([...better, ...moves]).toEqual([]);
}

/** The tasks inside each NUMA node follow each other, in the order of its cores. */
function expectNeighbours(node, tasks) {
  const inside = tasks.filter(({ cpus }) => touching(nodesOf(node), cpus).length === 1);
  for (const cpus of nodesOf(node)) {
    const ranks = range(inside.length).filter((rank) => cpus.contains(inside[rank].cpus));
    const firsts = ranks.map((rank) =>
      node.topology.cores.findIndex((core) => core.cpus.overlaps(inside[rank].cpus)),
    );
    expect(ranks).toEqual(ranks.map((_, index) => ranks[0] + index));
    expect(firsts).toEqual(firsts.toSorted((a, b) => a - b));
  }
}

function checking(step, spec, check) {
  try {
    check();
  } catch (error) {
    error.message = `${label(step, spec)}: ${error.message}`;
    throw error;
  }
}

describe.each([...MADE_UP, ...REAL])('on $name and parts of it', ({ load }) => {
  async function eachPlan(specs, check) {
    const node = await load();
    const hasGpus = node.devices.gpus.length > 0;
    for (const step of [...wholeSteps(node), ...partsOf(node, hasGpus ? 60 : 10)]) {
      const [spec] = specs;
      const cases = hasGpus
        ? [...specs.map((each) => [step, each]), [paired(step), spec]]
        : [[step, spec]];
      for (const [asked, text] of cases) {
        checking(asked, text, () => check(node, asked, tasksOf(node, asked, text), text));
      }
    }
  }

  test('auto is even and apart, uses every core, and no exchange improves it', () =>
    eachPlan(['auto', 'auto,one_gpu'], (node, step, tasks, spec) => {
      expectApart(node, step, tasks);
      const sizes = tasks.map(({ cpus }) => coresOf(node, cpus).length);
      expect([sum(sizes), spread(sizes) <= 1]).toEqual([coresOf(node, step.cpus).length, true]);
      expectEvenGpus(step, tasks, spec);
      expectNoBetterExchange(node, tasks);
      // Otherwise task i has GPU i, or GPU i modulo their number.
      const { length } = step.gpus ?? [];
      if (step.gpus && (length === 0 || length >= step.tasks || spec.includes('one_gpu'))) {
        expectNeighbours(node, tasks);
      }
    }));

  test("near keeps every task on its GPU's node while that has a core for it", () =>
    eachPlan(['auto,near', 'auto,near,one_gpu'], (node, step, tasks, spec) => {
      expectApart(node, step, tasks);
      expect(spread(tasks.map(({ cpus }) => coresOf(node, cpus).length))).toBeLessThanOrEqual(1);
      expectEvenGpus(step, tasks, spec);
      const homes = ({ gpus }) => IdSet.union(gpus.map((gpu) => homeOf(node, gpu)));
      const isHome = (task) => task.gpus.length === 0 || homes(task).contains(task.cpus);
      for (const task of tasks.filter((each) => !isHome(each))) {
        const room = homes(task).intersect(step.cpus);
        const residents = tasks.filter((other) => isHome(other) && other.cpus.overlaps(room));
        expect(residents).toHaveLength(coresOf(node, room).length);
      }
    }));
});

describe.each([...MADE_UP, ...REAL.filter((_, index) => CORPUS[index].gpus?.length > 0)])(
  'against exhaustive search on $name',
  ({ load }) => {
    const subsets = (items, size) =>
      size === 0
        ? [[]]
        : items.flatMap((item, index) =>
            subsets(items.slice(index + 1), size - 1).map((rest) => [item, ...rest]),
          );
    const orders = (items) =>
      items.length === 0
        ? [[]]
        : items.flatMap((item, index) =>
            orders(items.toSpliced(index, 1)).map((rest) => [item, ...rest]),
          );

    /** The least cost of giving each task `size` of the cores. */
    const leastCost = (cores, size, [gpu, ...others], costOf) =>
      Math.min(
        ...subsets(cores, size).map((share) => {
          const rest = cores.filter((core) => !share.includes(core));
          const later = others.length === 0 ? 0 : leastCost(rest, size, others, costOf);
          return costOf(IdSet.union(share), gpu) + later;
        }),
      );
    const small = (node) =>
      partsOf(node, 80, Math.min(6, node.topology.cores.length))
        .filter(({ tasks }) => tasks <= 4)
        .map(paired);

    test('no other deal of the shares of auto is nearer', async () => {
      const node = await load();
      const costOf = (cpus, [gpu]) => [0, 1, 101, 201][distance(node, cpus, gpu)];
      for (const step of small(node)) {
        const totalOf = (shares) =>
          sum(shares.map((cpus, task) => costOf(cpus, step.taskGpus[task])));
        const shares = tasksOf(node, step, 'auto').map(({ cpus }) => cpus);
        expect(totalOf(shares), label(step, 'auto')).toBe(Math.min(...orders(shares).map(totalOf)));
      }
    });

    test('no equal shares have fewer tasks across a NUMA node than those of auto', async () => {
      const node = await load();
      // Two shares over two nodes each are better than one over three.
      const crosses = (cpus) => [0, 0, 1][touching(nodesOf(node), cpus).length] ?? 10;
      for (const step of small(node)) {
        const cores = coresOf(node, step.cpus);
        const size = Math.floor(cores.length / step.tasks);
        const cpusPerTask = size * cores[0].size;
        const tasks = tasksOf(node, { ...step, taskGpus: [], cpusPerTask }, 'auto');
        expect(sum(tasks.map(({ cpus }) => crosses(cpus))), label(step, 'auto')).toBe(
          leastCost(cores, size, range(step.tasks), crosses),
        );
      }
    });

    test('no placement has more tasks by their GPUs than near, and no equal one more cores', async () => {
      const node = await load();
      const isAway = (cpus, [gpu]) => Math.sign(distance(node, cpus, gpu));
      for (const step of small(node)) {
        const cores = coresOf(node, step.cpus);
        const tasks = tasksOf(node, step, 'auto,near');
        const away = sum(tasks.map(({ cpus, gpus }) => isAway(cpus, gpus)));
        expect(away, label(step, 'near')).toBe(leastCost(cores, 1, step.taskGpus, isAway));
        const larger = 1 + Math.min(...tasks.map(({ cpus }) => coresOf(node, cpus).length));
        expect(
          leastCost(cores, larger, step.taskGpus, isAway),
          label(step, 'near'),
        ).toBeGreaterThan(away);
      }
    });
  },
);
