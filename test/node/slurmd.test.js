// Which numbering the daemon takes for that of the running slurmd.
import { chmodSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { unlessProblem } from '../../src/base/problem.ts';
import { LiveNode } from '../../src/node/live/live-node.ts';
import { FakeKernel } from '../support/fake-kernel.js';
import { filesOf, ids } from '../support/machines.js';
import { scratch } from '../support/scratch.js';

const SILENT = { debug() {}, info() {}, warn() {}, error() {} };
const [THREADS, CORES] = ['ThreadsPerCore=2', 'ThreadsPerCore=1'].map(
  (threads) => `NodeName=localhost Sockets=1 CoresPerSocket=4 ${threads}\n`,
);

/** A Slurm under a prefix that is on no PATH. CPUs 0 and 4 are the threads of the first core. */
function site() {
  const prefix = scratch({
    ...filesOf('1x4x2', { order: 'split' }),
    'sbin/slurmd-wlm': '#!/bin/sh\necho slurm 24.11.5\n',
    'etc/slurm.conf': THREADS,
  });
  const program = join(prefix, 'sbin/slurmd-wlm');
  chmodSync(program, 0o755);
  const kernel = new FakeKernel();
  const entries = new Map();
  const store = { entries, set: (key, value) => entries.set(key, value) };
  let slurmd;
  return {
    kernel,
    program,
    open: () => LiveNode.open({ sysroot: prefix }, kernel, SILENT, undefined, store),
    edit: (text) => writeFileSync(join(prefix, 'etc/slurm.conf'), text),
    /** The files' times are real, so its start is put a minute before or after now. */
    startSlurmd(when, more) {
      kernel.exit(slurmd);
      kernel.clock.pass(1000);
      const offset = Date.now() - kernel.clock.time + (when === 'earlier' ? -60_000 : 60_000);
      kernel.clock.wallTime = () => offset + kernel.clock.time;
      slurmd = kernel.spawn({ name: 'slurmd', executable: program, ...more });
    },
  };
}

async function secondCpu(node) {
  const { numbering } = await node.current(0);
  return unlessProblem(() => String(numbering.toMachine(ids('1')))) ?? node.health().slurm;
}

describe('a slurmd under an unusual prefix', () => {
  test('gives its version and its slurm.conf, also if it starts after us', async () => {
    const { open, startSlurmd } = site();
    const node = await open();
    startSlurmd('later');
    const { slurm } = await node.current(0);
    expect([String(slurm.version), slurm.nodeName]).toEqual(['24.11.5', 'localhost']);
    expect(await secondCpu(node)).toBe('4');
  });

  test.each([
    ['has been replaced', (program) => `${program} (deleted)`],
    ['is not slurmd', () => '/usr/bin/sudo'],
  ])('has no numbering if its program %s', async (_, pathOf) => {
    const { open, startSlurmd, program } = site();
    const node = await open();
    startSlurmd('later', { executable: pathOf(program) });
    expect(await secondCpu(node)).toContain("slurmd's program is not found");
  });

  test('is not displaced by a set-uid program of that name', async () => {
    const { kernel, open, startSlurmd } = site();
    const args = ['slurmd', '-f', join(scratch({ c: CORES }), 'c')];
    kernel.spawn({ name: 'slurmd', executable: '/usr/bin/sudo', args });
    startSlurmd('later');
    expect((await open()).view.slurm.nodeLine).toMatchObject({ threadsPerCore: 2 });
  });
});

test("only root's command line is taken for slurmd's", async () => {
  const { kernel, open, program } = site();
  const args = ['slurmd', '-f', join(scratch({ c: CORES }), 'c')];
  const threads = async (uid) => {
    kernel.spawn({ name: 'slurmd', executable: program, args, uid });
    return (await open()).view.slurm.nodeLine?.threadsPerCore;
  };
  expect([await threads(1000), await threads(0)]).toEqual([undefined, 1]);
});

describe('after an edit of slurm.conf', () => {
  async function edited(text) {
    const all = site();
    const node = await all.open();
    all.startSlurmd('later');
    await node.current(0);
    all.startSlurmd('earlier');
    all.edit(text);
    return { ...all, node };
  }

  test('a new node line gives no numbering until slurmd has restarted', async () => {
    const { node, open, startSlurmd } = await edited(CORES);
    expect(await secondCpu(node)).toContain('numbers the CPUs differently');
    expect(await secondCpu(await open())).toContain('restart slurmd');
    startSlurmd('later');
    expect([await secondCpu(node), node.health().slurm]).toEqual(['1', undefined]);
  });

  test('any other change keeps it, also across our own restart', async () => {
    const { node, open } = await edited(`${THREADS}PartitionName=new Nodes=ALL`);
    expect([await secondCpu(node), await secondCpu(await open())]).toEqual(['4', '4']);
  });

  test('a daemon that never saw the file which slurmd read does not guess', async () => {
    const { open, startSlurmd } = site();
    startSlurmd('earlier');
    expect(await secondCpu(await open())).toContain('has changed since slurmd started');
  });
});
