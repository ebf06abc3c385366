/** The use of AMD's GPUs, from what the amdgpu and amdkfd drivers keep in /sys. */
import { sum } from '../../base/collections.ts';
import { parseIds } from '../linux/procfs.ts';
import type { Gpu } from '../topology/devices.ts';
import { unused, type GpuReading, type GpuUser } from './gpu-reading.ts';
import { PCI_DEVICES } from './pcie-tree.ts';

const KFD_PROCESSES = 'sys/class/kfd/kfd/proc';

/** Paths are relative to the root. A folder reads as its names, and what cannot be read as ''. */
export type ReadFiles = (paths: readonly string[]) => Promise<readonly string[]>;

interface KfdProcess {
  readonly pid: number;
  /** Both are by `gpu_id`. A process has a file for the memory of every GPU, used or not. */
  readonly bytes: ReadonlyMap<number, number>;
  readonly queues: readonly number[];
}

export async function readKfdUse(read: ReadFiles, gpus: readonly Gpu[]): Promise<GpuReading[]> {
  if (gpus.length === 0) return [];
  const ofEach = (some: readonly Gpu[], file: string) =>
    read(some.map(({ id }) => `${PCI_DEVICES}/${id}/${file}`));
  // Reading the load of a GPU that sleeps would wake it.
  const power = await ofEach(gpus, 'power/runtime_status');
  const awake = gpus.filter((_, index) => power[index]?.trim() !== 'suspended');
  const loads = await ofEach(awake, 'gpu_busy_percent');
  const processes = await readProcesses(
    read,
    gpus.flatMap(({ kfdIds = [] }) => kfdIds),
  );

  return gpus.map((gpu) => {
    const users = gpu.kfdIds && usersOf(gpu.kfdIds, processes);
    if (!awake.includes(gpu)) return { ...unused(gpu), users };
    const [percent] = parseIds(loads[awake.indexOf(gpu)] ?? '');
    // The load is the whole device's, and says nothing of one partition.
    return { gpu, users, busyPercent: gpu.parts ? undefined : percent };
  });
}

async function readProcesses(read: ReadFiles, ids: readonly number[]): Promise<KfdProcess[]> {
  const pids = parseIds((await read([KFD_PROCESSES])).join());
  const processes: KfdProcess[] = [];
  for (const pid of pids) {
    const folder = `${KFD_PROCESSES}/${pid}`;
    const [listing = '', ...sizes] = await read([
      `${folder}/queues`,
      ...ids.map((id) => `${folder}/vram_${id}`),
    ]);
    const queues = await read(parseIds(listing).map((queue) => `${folder}/queues/${queue}/gpuid`));
    const bytes = new Map(ids.map((id, index) => [id, parseIds(sizes[index] ?? '')[0] ?? 0]));
    processes.push({ pid, bytes, queues: queues.flatMap(parseIds) });
  }
  return processes;
}

/** A GPU that shares the host's memory may show none in use, but it has the process's queues. */
function usersOf(ids: readonly number[], processes: readonly KfdProcess[]): GpuUser[] {
  return processes.flatMap(({ pid, bytes, queues }) => {
    const held = sum(ids.map((id) => bytes.get(id) ?? 0));
    return held > 0 || queues.some((id) => ids.includes(id)) ? { pid, bytes: held } : [];
  });
}
