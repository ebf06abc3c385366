import { reportPlan, type PlanReport, type PlanRequest } from '../../binding/plan-report.ts';
import type { Sources } from '../../linux/discovery.ts';
import { count } from '../../text.ts';
import { loadMachine } from '../machine.ts';
import { show, table, type OutputOptions } from '../output.ts';

interface Options extends Sources, OutputOptions, PlanRequest {
  readonly hint?: string;
}

export async function run(options: Options): Promise<void> {
  const oneThreadPerCore = options.hint === 'nomultithread';
  const report = reportPlan(await loadMachine(options), { ...options, oneThreadPerCore });
  show(options, report, () => describePlan(report));
}

function describePlan({ cpus, abstractCpus, tasks, cpuBind }: PlanReport): string[] {
  const rows = tasks.map((task) => [
    String(task.localId),
    task.cpus,
    task.abstractCpus || '-',
    task.numaNodes,
  ]);
  return [
    `${count(tasks.length, 'task')} on machine CPUs ${cpus} (abstract ${abstractCpus})`,
    '',
    ...table([['task', 'machine', 'abstract', 'NUMA'], ...rows]),
    '',
    `With stock Slurm, on these very CPUs: ${cpuBind}`,
  ];
}
