// `npm run test:gpu`, on a machine with an NVIDIA GPU.
import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { normalisePci } from '../../src/node/topology/devices.ts';
import { ctlJson } from '../support/programs.js';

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
