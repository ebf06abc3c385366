import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { plan, stockOption } from '../../src/planner/plan.ts';
import {
  anyMachine,
  anySubset,
  cpusOf,
  ids,
  machine,
  machineFrom,
  SEEDED,
  sysfsOf,
} from '../support/machines.js';

const placed = (node, step, spec) => plan(node, step, spec).tasks.map((task) => String(task.cpus));

describe('one core on each socket of 2 x 10 x 1', () => {
  const node = machine('2x10x1');
  const step = { cpus: ids('0-1'), tasks: 2 };

  test.each(['abstract,map_cpu:10,0', 'relative,map_cpu:1,0', 'map_cpu:1,0', 'map_ldom:1,0'])(
    '%s',
    (spec) => {
      expect(placed(node, step, spec)).toEqual(['1', '0']);
    },
  );

  test("scontrol's ids alone are refused, with the numbering that fits", () => {
    expect(() => plan(node, step, 'verbose,map_cpu:0,10')).toThrow(
      [
        'map_cpu entry 10 names machine CPU 10, which is outside this step.',
        "The step's CPUs here: machine 0-1; abstract 0,10; relative 0-1; relative_core 0-1 (NUMA node 0-1).",
        'If you meant abstract ids, use: verbose,abstract,map_cpu:0,10',
      ].join('\n'),
    );
  });

  test('an entry that no task would use is checked too', () => {
    expect(() => plan(node, step, 'mask_cpu:1,2,6')).toThrow('entry 0x6 names machine CPU 2');
  });

  test('prints the option for stock Slurm', () => {
    expect(stockOption(plan(node, step, 'relative,map_cpu:1,0'))).toBe(
      '--cpu-bind=mask_cpu:0x2,0x1',
    );
  });
});

describe('three cores of 2 x 2 x 2: {2,6} on socket 0, {1,5} and {3,7} on socket 1', () => {
  const node = machine('2x2x2');
  test.each([
    ['threads', {}, ['2', '6', '1']],
    ['threads', { cpusPerTask: 2 }, ['2,6', '1,5', '3,7']],
    ['threads,one_thread', {}, ['2', '1', '3']],
    ['cores', {}, ['2,6', '1,5', '3,7']],
    ['cores', { oneThreadPerCore: true }, ['2', '1', '3']],
    ['cores', { cpusPerTask: 4, tasks: 1 }, ['1-2,5-6']],
    ['sockets', {}, ['2,6', '1,3,5,7', '2,6']],
    ['ldoms', {}, ['2,6', '1,3,5,7', '2,6']],
    ['rank_ldom', { tasks: 2 }, ['2,6', '1,3,5,7']],
    ['none', { tasks: 1 }, ['1-3,5-7']],
    ['mask_ldom:3,1', { tasks: 2 }, ['1-3,5-7', '2,6']],
    ['relative,map_ldom:0', { cpus: ids('1,5'), tasks: 1 }, ['1,5']],
    ['relative_core,map_cpu:2,0', {}, ['3,7', '2,6', '3,7']],
    ['relative_core,map_cpu:0', { cpus: ids('1,6'), tasks: 1 }, ['6']],
    ['relative,map_cpu:5*2,0', {}, ['7', '7', '2']],
  ])('%s with %j', (spec, options, cpus) => {
    expect(placed(node, { cpus: ids('1-3,5-7'), tasks: 3, ...options }, spec)).toEqual(cpus);
  });
});

test('an irregular node honours the abstract ids that it can, and refuses the others', () => {
  // Slurm's map is 0,3,2,3: CPU 2 is offline, and CPU 3 has two ids.
  const node = machineFrom(
    sysfsOf(cpusOf('1x4x1').map((cpu) => ({ ...cpu, id: [0, 3, 8, 9][cpu.id] }))),
  );
  const step = { cpus: ids('0,3'), tasks: 1 };
  expect(placed(node, step, 'abstract,map_cpu:0')).toEqual(['0']);
  expect(() => plan(node, step, 'abstract,map_cpu:2')).toThrow(/irregular.*not online/);
  expect(() => plan(node, step, 'abstract,map_cpu:1')).toThrow(/irregular.*all of 1,3/);
});

test('every plan lies inside its allocation, and every refusal suggests a spec that works', () => {
  const anySpec = fc.oneof(
    fc.constantFrom('threads', 'cores', 'sockets', 'ldoms', 'rank_ldom', 'none', 'nonsense'),
    fc
      .tuple(
        fc.constantFrom('machine', 'abstract', 'relative', 'relative_core'),
        fc.constantFrom('map_cpu', 'mask_cpu', 'map_ldom', 'mask_ldom'),
        fc.array(fc.nat(4), { minLength: 1, maxLength: 3 }),
      )
      .map(([numbering, type, list]) => `${numbering},${type}:${list}`),
  );
  const anyStep = (node) =>
    fc.record({
      cpus: anySubset(node.topology.online),
      tasks: fc.integer({ min: 1, max: 9 }),
      cpusPerTask: fc.integer({ min: 1, max: 5 }),
    });
  const cases = anyMachine.chain((node) => anyStep(node).map((step) => ({ node, step })));
  fc.assert(
    fc.property(cases, anySpec, ({ node, step }, spec) => {
      let result;
      try {
        result = plan(node, step, spec);
      } catch ({ message }) {
        result = plan(node, step, /(?:use|would work): (\S+)$/.exec(message)[1]);
      }
      expect(result.tasks).toHaveLength(step.tasks);
      expect(result.tasks.every(({ cpus }) => !cpus.isEmpty && step.cpus.contains(cpus))).toBe(
        true,
      );
    }),
    { ...SEEDED, numRuns: 500 },
  );
});
