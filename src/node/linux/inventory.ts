import { cpu } from 'systeminformation/cpu';
import { currentLoad } from 'systeminformation/cpu-current-load';
import { mem } from 'systeminformation/mem';

export interface Inventory {
  readonly cpuModel: string;
  readonly memoryMiB: number;
  readonly availableMiB: number;
  readonly loadPercent: number;
}

let model: Promise<string> | undefined;

/** systeminformation runs other programs and waits for them, so the daemon never calls this. */
export async function readInventory(): Promise<Inventory> {
  model ??= cpu().then(({ manufacturer, brand }) => `${manufacturer} ${brand}`.trim());
  const [cpuModel, memory, load] = await Promise.all([model, mem(), currentLoad()]);
  return {
    cpuModel,
    memoryMiB: Math.round(memory.total / 2 ** 20),
    availableMiB: Math.round(memory.available / 2 ** 20),
    loadPercent: Math.round(load.currentLoad),
  };
}
