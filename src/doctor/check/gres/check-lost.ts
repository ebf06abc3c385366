import { count } from '../../../base/text.ts';
import { faultAt, type ConfFault, type Subject } from '../conf-fault.ts';
import { gpuOfSlot, type Inventory } from './inventory.ts';

/** A GPU that has fallen off the bus keeps its files, so Slurm goes on giving it to jobs. */
export function checkLost(
  { slurm, lostGpus }: Subject,
  inventory: Inventory,
): ConfFault | undefined {
  const { slots, promisedTotal } = inventory;
  const lost = slots.flatMap((slot) => {
    const id = gpuOfSlot(inventory, slot)?.id;
    return id !== undefined && lostGpus.includes(id) ? id : [];
  });
  if (!slurm.nodeLine || lost.length === 0) return undefined;
  const ids = [...new Set(lost)];
  const has = slots.length - lost.length;
  return faultAt(slurm.nodeLine, 'gres-count-mismatch', {
    severity: 'error',
    message: `The node has lost ${count(ids.length, 'GPU')}, which fell off the bus: ${ids.join(', ')}. Slurm does not notice, and the jobs that get one fail.`,
    nodeInvalid: false,
    advice: '# Drain the node and reboot it. If a GPU stays away, check its seat and its power.',
    shortfall: { unit: 'GPUs', has, needs: promisedTotal },
    details: { gpus: has },
  });
}
