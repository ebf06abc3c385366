// A fake node whose GPUs' driver says what a test has told it.
import { range } from '../../src/base/collections.ts';
import { realMachine } from '../planner/cases.js';
import { sourceOf } from './corpus.js';
import { FakeKernel } from './fake-kernel.js';
import { fakeNode } from './fake-node.js';

export const ASKED = { SLURM_AFFINITY_BIND: 'auto,ranks' };
const GIB = 2 ** 30;

/** GPUs go by Slurm's index. */
export class FakeDriver {
  /** `busy[gpu]` is a percentage, or null for one that cannot be read. */
  busy = {};
  problems = [];
  /** How often it was asked. */
  questions = 0;
  #memory = new Map();

  constructor(isAlive) {
    this.isAlive = isAlive;
  }

  /** Has a process hold memory on one GPU, or so many GiB on each of several. */
  use(pid, gpus) {
    this.#memory.set(pid, typeof gpus === 'number' ? { [gpus]: 8 } : gpus);
    return pid;
  }

  ask = async (jobs) => {
    this.questions++;
    const readings = [...new Set(jobs.flatMap(({ gpus }) => gpus))].map((gpu) => {
      const [index] = gpu.slurmIndices;
      const users = [...this.#memory]
        .filter(([pid, sizes]) => index in sizes && this.isAlive(pid))
        .map(([pid, sizes]) => ({ pid, bytes: sizes[index] * GIB }));
      const { [index]: busy = users.length > 0 ? 90 : 0 } = this.busy;
      return { gpu, users, busyPercent: busy ?? undefined };
    });
    return { readings: this.problems.length > 0 ? [] : readings, problems: this.problems };
  };
}

/** By default GPUs 0 and 1 are beside CPUs 0-3, and GPUs 2 and 3 beside CPUs 4-7. */
export async function gpuNode({ gpus = ['0-3', '0-3', '4-7', '4-7'], ...options } = {}) {
  const driver = new FakeDriver((pid) => node.kernel.threads.has(pid));
  const slurm = { 'gres.conf': `Name=gpu File=/dev/nvidia[0-${gpus.length - 1}]` };
  const node = await fakeNode({ gpus, slurm, ...options, askDrivers: driver.ask });
  const { kernel } = node;
  const variables = (held) => ({
    SLURM_JOB_GPUS: held.join(),
    SLURM_STEP_GPUS: held.join(),
    CUDA_VISIBLE_DEVICES: held.join(),
  });
  const all = range(gpus.length);

  return {
    node,
    kernel,
    driver,
    cpus: (pids) => pids.map(kernel.cpusOf),
    /** Gives the pid of a batch script that holds these GPUs. */
    async script({ held = all, env, ...task } = {}) {
      return (await node.launch({ step: 'batch', env: { ...variables(held), ...env }, ...task }))
        .pid;
    },
    /** Gives the pids of srun's tasks. */
    async tasks(tasks, { held = all, env, ...task } = {}) {
      const options = { tasks, env: { ...variables(held), ...env }, ...task };
      const launched = await Promise.all(
        range(tasks).map((task) => node.launch({ ...options, task })),
      );
      return launched.map(({ pid }) => pid);
    },
    /** Children of `parent` with no variable of a rank, each on its GPU. */
    workers: (parent, used, process) =>
      used.map((gpu) => driver.use(kernel.spawn({ parent, name: 'python', ...process }), gpu)),
    /** Open MPI's ranks, each on its GPU. */
    ranks(parent, used, more = () => ({})) {
      const mpirun = kernel.spawn({ parent, name: 'mpirun' });
      return used.map((gpu, id) => {
        const env = {
          OMPI_COMM_WORLD_LOCAL_RANK: `${id}`,
          OMPI_COMM_WORLD_LOCAL_SIZE: `${used.length}`,
        };
        return driver.use(kernel.spawn({ parent: mpirun, name: 'gmx', env, ...more(id) }), gpu);
      });
    },
  };
}

/** The same on a machine of the corpus that an XML file describes. */
export async function corpusGpuNode(entry) {
  const { topology, devices } = await realMachine(entry);
  return gpuNode({
    kernel: new FakeKernel(String(topology.online), topology.numaNodes.map(({ id }) => id).join()),
    config: `topology.xml = "${sourceOf(entry).xml}"`,
    slurm: { 'gres.conf': `AutoDetect=${devices.gpus[0].vendor === 'amd' ? 'rsmi' : 'nvml'}` },
  });
}
