import { expect, test } from 'vitest';
import { formatDirectives } from '../../src/bind/decide/directives.ts';
import { decideIntent, spreadsTasks } from '../../src/bind/decide/launch.ts';
import { plan } from '../../src/planner/plan.ts';
import { parseSpec } from '../../src/planner/spec.ts';
import { TaskEnvironment } from '../../src/node/slurm/task-environment.ts';
import { cpusOf, ids, machineFrom, numaFiles, sysfsOf } from '../support/machines.js';

// Even CPUs are on node 0, odd ones on node 1, and node 8 is a GPU's memory.
const node = machineFrom({ ...sysfsOf(cpusOf('2x2x1')), ...numaFiles(8, '0', 4096) });
const NO_CPUSET = { whyNoCpuset: () => 'there is no cgroup' };

function decide(spec, { env = {}, ...facts } = {}) {
  const step = { cpus: ids('0-3'), tasks: 2 };
  const launch = {
    step,
    localId: 0,
    environment: new TaskEnvironment(env),
    presentCpus: ids('2'),
    allowedMemory: () => ids('0-1,8'),
    whyNoCpuset: () => undefined,
    ...facts,
  };
  return JSON.parse(JSON.stringify(decideIntent(node, launch, plan(node, step, spec))));
}

test('a spec that places nothing holds what the task has', () => {
  expect(decide('repair')).toEqual({ cpus: '2', hold: 'repair', ownsCgroup: false });
});

test('without a cpuset, fence becomes repair, unless the request is strict', () => {
  expect(decide('map_cpu:1', NO_CPUSET)).toEqual({
    cpus: '1',
    hold: 'repair',
    ownsCgroup: false,
    whyNotFenced: 'there is no cgroup',
  });
  expect(() => decide('strict,map_cpu:1', NO_CPUSET)).toThrow('cannot apply fence');
  expect(decide('strict,repair,map_cpu:1', NO_CPUSET).hold).toBe('repair');
});

test("mem_local keeps a GPU's memory allowed, and needs a cpuset or a memory policy", () => {
  expect(decide('mem_local,map_cpu:1').memory).toBe('1,8');
  expect(decide('mem_local,map_cpu:1', { ...NO_CPUSET, setsMemoryPolicy: true }).memory).toBe(
    '1,8',
  );
  expect(decide('mem_local,map_cpu:1', NO_CPUSET).whyNoMemory).toBe('there is no cgroup');
  expect(() => decide('mem_local,map_cpu:1', { allowedMemory: () => ids('0') })).toThrow(
    'no memory',
  );
});

test('mem_prefer needs a memory policy, and narrows no cpuset', () => {
  expect(decide('repair,mem_prefer,map_cpu:1', { setsMemoryPolicy: true })).toEqual({
    cpus: '1',
    preferredMemory: '1',
    hold: 'repair',
    ownsCgroup: false,
  });
  expect(decide('mem_prefer,map_cpu:1').whyNoMemory).toContain('a TaskProlog cannot');
  expect(() => decide('strict,mem_prefer,map_cpu:1')).toThrow('cannot apply mem_prefer');
  const directives = formatDirectives({
    export: {},
    unset: [],
    messages: [],
    preferredMemory: '1',
  });
  expect(directives).toBe('memprefer 1\n');
});

test("a GOMP_CPU_AFFINITY that leaves any task's fence fails this task too", () => {
  const env = { GOMP_CPU_AFFINITY: '0 1-2:2' };
  expect(() => decide('mask_cpu:3,5', { env })).toThrow('CPU 1, outside the fence of task 1');
  expect(decide('mask_cpu:3,7', { env }).hold).toBe('fence');
  expect(decide('observe,mask_cpu:3,5', { env }).hold).toBe('observe');
});

test('--mem-bind=local is refused only when some task changes NUMA node', () => {
  const env = {
    SLURM_MEM_BIND_TYPE: 'local',
    SLURM_CPU_BIND_TYPE: 'mask_cpu:',
    SLURM_CPU_BIND_LIST: '0x1,0x2',
  };
  expect(decide('map_cpu:2,3', { env }).cpus).toBe('2');
  expect(() => decide('map_cpu:2,0', { env })).toThrow('task 1 on NUMA node 1');
});

test.each([
  ['map_cpu:0,1', true],
  ['cores', true],
  ['strict,cores', false],
  ['map_cpu:0', false],
  ['sockets', false],
])('whether %s on a lone task suggests a launcher', (spec, expected) => {
  expect(spreadsTasks(parseSpec(spec))).toBe(expected);
});

test('no text can start a directive of its own', () => {
  const lines = formatDirectives({
    export: { A: '1\nfail' },
    unset: [],
    messages: ['x\nexport B=2'],
  });
  expect(lines).toBe('export A=1\\x0afail\nprint affinityd: x\\x0aexport B=2\n');
});
