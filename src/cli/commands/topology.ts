import type { Sources } from '../../linux/discovery.ts';
import { reportTopology } from '../../slurm/topology-report.ts';
import { loadMachine } from '../machine.ts';
import { describeNode, drawNode } from '../node-picture.ts';
import { show, terminalWidth, type OutputOptions } from '../output.ts';

export async function run(options: Sources & OutputOptions): Promise<void> {
  const machine = await loadMachine(options);
  const width = terminalWidth();
  show(options, reportTopology(machine), () => [
    ...describeNode(machine, width),
    ...drawNode(machine, width),
  ]);
}
