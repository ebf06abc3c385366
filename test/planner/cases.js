// Steps to plan: whole machines and seeded parts of them.
import fc from 'fast-check';
import { range } from '../../src/base/collections.ts';
import { readDevices } from '../../src/node/devices/discovery.ts';
import { IdSet } from '../../src/node/ids/id-set.ts';
import { discoverHardware } from '../../src/node/linux/hardware.ts';
import { machineOf } from '../../src/node/slurm/machine.ts';
import { SlurmVersion } from '../../src/node/slurm/version.ts';
import { sourceOf } from '../support/corpus.js';

export async function realMachine(entry) {
  const hardware = await discoverHardware(sourceOf(entry));
  const slurm = { version: SlurmVersion.NEWEST, parameters: new Set(), nodeName: 'n1' };
  return machineOf(hardware.topology, slurm, readDevices(hardware, {}));
}

export function wholeSteps({ topology, devices: { gpus } }) {
  const counts = new Set([1, 2, 3, 4, 6, 8, 16, gpus.length, 2 * gpus.length]);
  return [...counts]
    .filter((tasks) => tasks > 0 && tasks <= topology.cores.length)
    .map((tasks) => ({ cpus: topology.online, tasks, gpus }));
}

/** Some cores, in a run or scattered, and some of the GPUs. */
export function anyPart({ topology: { cores }, devices: { gpus } }, most = cores.length) {
  const anyRun = fc
    .tuple(fc.nat(cores.length - 1), fc.integer({ min: 1, max: most }))
    .map(([first, length]) => range(length).map((index) => cores[(first + index) % cores.length]));
  return fc
    .tuple(
      fc.oneof(anyRun, fc.subarray(cores, { minLength: 1, maxLength: most })),
      fc.subarray(gpus, { minLength: Math.min(gpus.length, 1) }),
    )
    .chain(([own, some]) =>
      fc
        .integer({ min: 1, max: Math.min(own.length, Math.max(8, 2 * some.length)) })
        .map((tasks) => ({
          cpus: IdSet.union(own.map((core) => core.cpus)),
          tasks,
          gpus: some,
        })),
    );
}

export const partsOf = (node, numRuns, most) =>
  fc.sample(fc.noBias(anyPart(node, most)), { seed: 12, numRuns });

/** The same step where Slurm, or a launcher, has given task i the i-th GPU. */
export const paired = ({ gpus, ...step }) => ({
  ...step,
  taskGpus: range(step.tasks).map((task) => (gpus.length > 0 ? [gpus[task % gpus.length]] : [])),
});
