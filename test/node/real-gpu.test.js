// `npm run test:gpu`, on a machine with an NVIDIA GPU.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { NvmlUse } from '../../src/node/devices/nvml-use.ts';
import { SYSTEM_CLOCK } from '../../src/base/clock.ts';
import { normalisePci } from '../../src/node/topology/devices.ts';
import { ctlJson, start } from '../support/programs.js';
import { scratch } from '../support/scratch.js';

const smi = (...args) => execFileSync('nvidia-smi', args, { encoding: 'utf8' });

test('discovery agrees with nvidia-smi', async () => {
  const rows = smi('--query-gpu=index,uuid,pci.bus_id,name', '--format=csv,noheader')
    .trim()
    .split('\n');
  const expected = rows.map((row) => {
    const [index, uuid, address, model] = row.split(', ');
    const minor = Number(/Minor Number\s*: (\d+)/.exec(smi('-q', '-i', uuid))[1]);
    return { nvmlIndex: Number(index), uuid, pci: normalisePci(address), model, minor };
  });
  const { gpus, sources } = await ctlJson(['topology'], {
    env: { LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH },
  });
  expect(sources).toContainEqual({ source: 'nvml', status: 'ok' });
  // In a container, /sys also shows GPUs that NVML may not open.
  expect(gpus.filter(({ nvmlIndex }) => nvmlIndex !== undefined)).toMatchObject(expected);
  expect(gpus.flatMap(({ parts = [] }) => parts.flatMap(({ uuid }) => uuid ?? [])).sort()).toEqual(
    (smi('-L').match(/MIG-[\w-]+/g) ?? []).sort(),
  );
});

test("a CUDA process's GPU, memory and load agree with nvidia-smi", async () => {
  const program = join(scratch(), 'cuda-load');
  execFileSync('cc', ['-o', program, join(import.meta.dirname, 'cuda-load.c'), '-ldl']);
  const { LD_LIBRARY_PATH, CUDA_VISIBLE_DEVICES } = process.env;
  const child = start(program, [], { env: { LD_LIBRARY_PATH, CUDA_VISIBLE_DEVICES } });
  const [address] = await Promise.race([once(child.stdout, 'data'), once(child.stderr, 'data')]);
  const id = normalisePci(String(address));
  expect(id, String(address)).toBeDefined();

  const ofSmi = (query) =>
    smi('-i', id, query, '--format=csv,noheader,nounits')
      .trim()
      .split('\n')
      .map((row) => row.split(', ').map(Number));
  const minor = Number(/Minor Number\s*: (\d+)/.exec(smi('-q', '-i', id))[1]);
  // Taken to have no persistence mode, so that the process's open files must show it awake.
  const gpu = { id, minor, isPersistent: false };
  const nvml = new NvmlUse(SYSTEM_CLOCK, () => undefined);
  const ask = () => nvml.read([{ gpus: [gpu], pids: async () => [child.pid] }]);
  const load = async () => (await ask()).readings[0].busyPercent;
  const patience = { timeout: 20_000, interval: 500 };

  await expect.poll(load, patience).toBeGreaterThan(50);
  expect(ofSmi('--query-gpu=utilization.gpu')[0][0]).toBeGreaterThan(50);
  const { readings, problems } = await ask();
  const ours = readings[0].users.map(({ pid, bytes }) => [pid, Math.floor(bytes / 2 ** 20)]);
  expect(problems).toEqual([]);
  expect(ours).toEqual(expect.arrayContaining(ofSmi('--query-compute-apps=pid,used_memory')));
  expect(ours.find(([pid]) => pid === child.pid)?.[1]).toBeGreaterThanOrEqual(256);

  child.kill('SIGSTOP');
  await expect.poll(load, patience).toBe(0);
  expect(ofSmi('--query-gpu=utilization.gpu')).toEqual([[0]]);
});
