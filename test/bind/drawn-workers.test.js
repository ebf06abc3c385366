// Jobs drawn at random on the corpus's GPU machines, through the whole service.
import { expect, test } from 'vitest';
import { groupBy, range } from '../../src/base/collections.ts';
import { IdSet } from '../../src/node/ids/id-set.ts';
import { dice } from '../differential/dice.js';
import { CORPUS } from '../support/corpus.js';
import { ASKED, corpusGpuNode } from '../support/gpu-node.js';

const MACHINES = CORPUS.filter(({ file }) =>
  /24em64t-2n6c2t-pci|DGX2|lassen|pascal|tioga|corona/.test(file),
);
const JOBS_ON_EACH = 25;

/** Some or all of the cores and GPUs, and processes of every kind on them. */
function draw(seed, { topology: { cores }, devices }) {
  const { pick, upTo, odds } = dice(seed);
  const [first, length] = [upTo(cores.length), odds(50) ? cores.length : upTo(cores.length)];
  const cpus = IdSet.union(
    range(length).map((index) => cores[(first + index) % cores.length].cpus),
  );
  const some = devices.gpus.filter(() => odds(60));
  const held = some.length > 1 ? some : devices.gpus;
  const processes = range(upTo(Math.min(length, held.length + 4))).map(() => {
    const gpu = pick(...held);
    return {
      gpu,
      other: pick(...held.filter((one) => one !== gpu)),
      kind: pick('plain', 'plain', 'plain', 'plain', 'stray', 'stray', 'several', 'bound'),
      isLate: odds(25),
      isChildOfFirst: odds(25),
    };
  });
  return { cpus, held, processes, isAsked: odds(85) };
}

test.each(MACHINES)('on $file, no move is wrong', async (entry) => {
  const { node, kernel, driver, script } = await corpusGpuNode(entry);
  const machine = node.services.node.view;
  const { numaNodes, cores } = machine.topology;
  const indexOf = ({ slurmIndices: [index] }) => index;
  const nodeOf = (gpu) => numaNodes.find(({ cpus }) => cpus.overlaps(gpu.cpus)).cpus;
  const coresIn = (cpus) => cores.filter((core) => core.cpus.overlaps(cpus)).length;
  const maskOf = (tid) => IdSet.parse(kernel.cpusOf(tid));
  let placed = 0;

  for (const job of range(JOBS_ON_EACH).map((index) => index + 1)) {
    const { cpus, held, processes, isAsked } = draw(`${entry.file} ${job}`, machine);
    const label = `job ${job} on ${cpus}`;
    const top = await script({
      job,
      jobCpus: String(cpus),
      held: held.map(indexOf),
      env: isAsked ? ASKED : {},
    });
    const start = (process) => {
      const { kind, gpu, other, isChildOfFirst } = process;
      const parent =
        (isChildOfFirst && processes[0].kind !== 'bound' && kind !== 'bound' && processes[0].pid) ||
        top;
      process.pid = kernel.spawn({
        parent,
        ...(kind === 'bound' && { cpus: String(cpus.ids[0]) }),
      });
      process.thread = kernel.startThread(process.pid);
      const second = { several: 20, stray: 0.8 }[kind];
      driver.use(process.pid, { [indexOf(gpu)]: 20, ...(second && { [indexOf(other)]: second }) });
    };
    for (const wave of [false, true]) {
      processes.filter(({ isLate }) => isLate === wave).forEach(start);
      await node.pass(5);
    }

    const isWorker = ({ kind }) => isAsked && (kind === 'plain' || kind === 'stray');
    for (const process of processes) {
      const mask = maskOf(process.pid);
      expect(maskOf(process.thread), label).toEqual(mask);
      if (isWorker(process)) continue;
      expect(String(mask), label).toBe(String(process.kind === 'bound' ? cpus.ids[0] : cpus));
    }
    const workers = processes.filter(isWorker);
    const shares = workers.map(({ pid }) => maskOf(pid)).filter((mask) => !mask.equals(cpus));
    expect(IdSet.union(shares).size, label).toBe(shares.flatMap(({ ids }) => ids).length);
    for (const [home, own] of groupBy(workers, ({ gpu }) => nodeOf(gpu))) {
      const near = cpus.intersect(home);
      const masks = own.map(({ pid }) => maskOf(pid));
      if (near.isEmpty) continue;
      for (const mask of masks) expect(mask.equals(cpus) || near.contains(mask), label).toBe(true);
      const hasRoom = 2 * near.size >= home.size && coresIn(near) >= workers.length;
      if (!hasRoom) continue;
      const sizes = masks.map(coresIn);
      expect(
        masks.filter((mask) => near.contains(mask)),
        label,
      ).toEqual(masks);
      expect(Math.max(...sizes) - Math.min(...sizes), label).toBeLessThanOrEqual(1);
      placed += own.length;
    }

    let moves = 0;
    kernel.before = (call) => void (moves += call === 'setAffinity');
    await node.pass(46);
    expect(moves, label).toBe(0);
    expect([...node.lines('binding failed'), ...node.problems()], label).toEqual([]);
    node.endJob(job);
    await node.pass(2);
  }
  expect(placed).toBeGreaterThanOrEqual(JOBS_ON_EACH / 2);
});
