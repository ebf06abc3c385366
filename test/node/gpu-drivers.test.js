import { spawn } from 'node:child_process';
import { openSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { readDevices } from '../../src/node/devices/discovery.ts';
import { gpuDrivers } from '../../src/node/devices/gpu-drivers.ts';
import { gpusByProcess } from '../../src/node/devices/gpu-reading.ts';
import { askNvml } from '../../src/node/devices/nvml.ts';
import { discoverHardware } from '../../src/node/linux/hardware.ts';
import { LINUX } from '../../src/node/linux/kernel.ts';
import { mergeGpus } from '../../src/node/topology/merge-gpus.ts';
import { FakeClock } from '../support/fake-clock.js';
import { fakeNvmlLibrary, writeNvmlState } from '../support/fake-nvml.js';
import { filesOf, kfdFiles, pciOf } from '../support/machines.js';
import { scratch } from '../support/scratch.js';

const MIB = 2 ** 20;

async function driversOf(sources) {
  const hardware = await discoverHardware(sources);
  const nvml = sources.nvml ? [await askNvml(hardware, sources)] : [];
  const { gpus } = mergeGpus(hardware.topology, [...readDevices(hardware, sources), ...nvml]);
  const clock = new FakeClock();
  const drivers = gpuDrivers({ ...LINUX, clock }, () => sources);
  async function ask({ held = gpus, pids = [] } = {}) {
    const { readings, problems } = await drivers([{ gpus: held, pids: async () => pids }]);
    const of = (gpu) => readings.find((reading) => reading.gpu === gpu);
    return {
      busy: gpus.map((gpu) => of(gpu)?.busyPercent),
      users: gpus.map((gpu) => of(gpu)?.users),
      problems,
    };
  }
  return { gpus, clock, ask };
}

describe('NVML', () => {
  async function standIn(gpus, { library = fakeNvmlLibrary(), timeout } = {}) {
    const sysroot = scratch(filesOf('2x4x1'));
    const [state, log] = [join(sysroot, 'state'), join(sysroot, 'woken')];
    vi.stubEnv('FAKE_NVML_STATE', state).stubEnv('FAKE_NVML_WOKEN', log);
    onTestFinished(() => vi.unstubAllEnvs());
    writeNvmlState(state, gpus);
    const nvml = { nvml_library: library };
    const drivers = await driversOf({ sysroot, nvml });
    nvml.nvml_timeout = timeout;
    writeFileSync(log, '');
    const woken = () => readFileSync(log, 'utf8').match(/\d+/g)?.map(Number) ?? [];
    return { ...drivers, woken, set: (fault, now = gpus) => writeNvmlState(state, now, fault) };
  }
  const many = range(200).map((index) => ({ pid: 5000 + index, bytes: (index + 1) * MIB }));

  test.each(['none', 'wide', 'growing'])('lists every process (fault: %s)', async (fault) => {
    const lists = [many, many.slice(0, 2), many.slice(0, 1), []];
    const { ask, set } = await standIn(lists.map((users, index) => ({ users, busy: 10 * index })));
    set(fault);
    expect(await ask()).toEqual({ busy: [0, 10, 20, 30], users: lists, problems: [] });
  });

  test("lists MPS's clients and graphics programs, and leaves unknown memory out", async () => {
    const users = [
      { pid: 1, bytes: MIB },
      { pid: 2, bytes: MIB, list: 'graphics' },
      { pid: 3, bytes: -1, list: 'mps' },
    ];
    const { ask } = await standIn([{ users }]);
    expect((await ask()).users).toEqual([
      [{ pid: 1, bytes: MIB }, { pid: 2, bytes: MIB }, { pid: 3 }],
    ]);
  });

  test('a GPU that only decodes video is busy, and one under MIG is unknown', async () => {
    const { ask, set } = await standIn([{}, { mig: true, users: many }]);
    set('decoding');
    expect(await ask()).toEqual({ busy: [40, undefined], users: [[], many], problems: [] });
  });

  test('wakes no GPU that no job holds, nor one that sleeps', async () => {
    const { ask, gpus, woken } = await standIn([{}, {}, { persistent: false }]);
    expect((await ask({ held: gpus.slice(1), pids: [process.pid] })).busy).toEqual([
      undefined,
      0,
      0,
    ]);
    expect(woken()).toEqual([1]);
  });

  test('asks about a GPU without persistence mode once the job has opened it', async () => {
    const { ask, woken } = await standIn(range(2).map(() => ({ persistent: false, busy: 90 })));
    const device = join(scratch({ 'dev/nvidia1': '' }), 'dev/nvidia1');
    const child = spawn('sleep', ['60'], { stdio: [openSync(device), 'ignore', 'ignore'] });
    onTestFinished(() => child.kill());
    expect((await ask({ pids: [child.pid] })).busy).toEqual([0, 90]);
    expect(woken()).toEqual([1]);
  });

  test.each([
    ['crash', 'the process that asks NVML died'],
    ['hang', 'no answer within 1 s'],
    ['no-driver', 'the driver is not loaded'],
  ])('after a %s nothing is known, and the next try waits', async (fault, problem) => {
    const { ask, set, clock } = await standIn([{ busy: 5 }], {
      timeout: fault === 'hang' ? 1 : 20,
    });
    set(fault);
    const failed = { busy: [undefined], users: [undefined], problems: [problem] };
    expect(await ask()).toEqual(failed);
    set('none');
    expect(await ask()).toEqual(failed);
    await clock.advance(15_000);
    expect(await ask()).toEqual({ busy: [5], users: [[]], problems: [] });
  });

  test('a lost GPU costs only its own reading', async () => {
    const { ask, set } = await standIn([{ busy: 5 }, { busy: 5 }]);
    set('lost');
    expect(await ask()).toMatchObject({
      busy: [5, undefined],
      problems: [`GPU ${pciOf(1)}: the GPU is lost`],
    });
  });

  test('a library without the lists says so, and still tells the load', async () => {
    const { ask } = await standIn([{ busy: 5 }], { library: fakeNvmlLibrary('WITHOUT_LISTS') });
    expect(await ask()).toEqual({
      busy: [5],
      users: [undefined],
      problems: [`GPU ${pciOf(0)}: the library lacks a function`],
    });
  });
});

describe("AMD's files", () => {
  const PROC = 'sys/class/kfd/kfd/proc';
  const device = (index) => `sys/bus/pci/devices/${pciOf(index)}`;
  function amd(files) {
    const gpus = range(3).map((index) => ({
      bus: 0x10 + index,
      node: 0,
      partitions: index === 2 ? 2 : 1,
    }));
    const ids = range(4).map((node) => [
      `sys/class/kfd/kfd/topology/nodes/${node + 2}/gpu_id`,
      `${700 + node}\n`,
    ]);
    const all = {
      ...filesOf('2x4x1', { files: kfdFiles(gpus) }),
      ...Object.fromEntries(ids),
      ...files,
    };
    return driversOf({ sysroot: scratch(all) });
  }

  test.each(['', '\n', '\r\n'])('give memory, queues and load (line end: %j)', async (end) => {
    const { ask } = await amd({
      [`${device(0)}/gpu_busy_percent`]: `97${end}`,
      [`${device(1)}/gpu_busy_percent`]: `0${end}`,
      [`${device(2)}/gpu_busy_percent`]: `0${end}`,
      [`${PROC}/41/vram_700`]: `${MIB}${end}`,
      [`${PROC}/41/vram_701`]: `0${end}`,
      [`${PROC}/42/queues/0/gpuid`]: `703${end}`,
    });
    expect(await ask()).toEqual({
      busy: [97, 0, undefined],
      users: [[{ pid: 41, bytes: MIB }], [], [{ pid: 42, bytes: 0 }]],
      problems: [],
    });
  });

  test('a GPU that sleeps is idle and is not asked, and an unreadable load is unknown', async () => {
    const { ask } = await amd({
      [`${device(0)}/power/runtime_status`]: 'suspended\n',
      [`${device(0)}/gpu_busy_percent`]: '50',
    });
    expect((await ask()).busy).toEqual([0, undefined, undefined]);
  });
});

test.each([
  ['a stray context', [871, 26_167], [1]],
  ['empty entries', [0, 306, 0], [1]],
  ['a tie', [306, 306], [0, 1]],
  ['a model on two GPUs', [20_000, 300, 9000], [0, 2]],
  ['nothing yet', [0, 0], [0, 1]],
  ['unknown memory', [undefined, 5000], [0, 1]],
  ['one GPU with unknown memory', [undefined], [0]],
])("a process's GPUs, with %s", (_, sizes, expected) => {
  const readings = sizes.map((size, gpu) => ({
    gpu,
    users: [{ pid: 7, bytes: size && size * MIB }],
  }));
  expect(gpusByProcess(readings).get(7)).toEqual(expected);
});
