import { isOff, parseSpec } from '../../planner/spec.ts';
import { reportPlan, type PlanReport, type PlanRequest } from '../../audit/report/plan-report.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { Sources } from '../../node/live/discovery.ts';
import { pictureOf, type Holder } from '../../serve/picture/picture.ts';
import { unlessProblem } from '../../base/problem.ts';
import { reportTopology } from '../../node/slurm/topology-report.ts';
import { count, printable } from '../../base/text.ts';
import { describeFindings, exitByFindings } from '../findings.ts';
import { loadMachine } from '../machine.ts';
import { showPicture, table, terminalWidth, type PictureOptions } from '../output.ts';

interface Options extends Sources, PictureOptions, PlanRequest {
  readonly hint?: string;
}

export async function run(options: Options): Promise<void> {
  const oneThreadPerCore = options.hint === 'nomultithread';
  const wantsNic = unlessProblem(() => parseSpec(options.bind))?.flags.has('nic');
  const withDevices = [options.gpus !== undefined, options.svg, options.json, wantsNic].some(
    Boolean,
  );
  const machine = await loadMachine(options, { withDevices });
  const report = reportPlan(machine, { ...options, oneThreadPerCore });
  const picture = () => pictureOf(reportTopology(machine), report.tasks.map(asHolder));
  await showPicture(options, report, picture, () => describePlan(report));
  exitByFindings(report.findings);
}

function asHolder({ localId, cpus }: PlanReport['tasks'][number]): Holder {
  return { mark: '', label: `task ${localId}`, cpus: IdSet.parse(cpus) };
}

function describePlan(report: PlanReport): string[] {
  const { spec, cpus, abstractCpus, tasks, cpuBind, findings } = report;
  const step = `${count(tasks.length, 'task')} on machine CPUs ${cpus} (abstract ${abstractCpus})`;
  if (isOff(spec)) return [`${step}, left to Slurm's own binding`];
  const explained = tasks.some((task) => task.reason !== undefined);
  const hasGpus = tasks.some((task) => task.gpus.length > 0);
  const hasNics = tasks.some((task) => task.nic !== undefined);
  const rows = tasks.map((task) => [
    String(task.localId),
    task.cpus,
    task.abstractCpus || '-',
    task.numaNodes,
    ...(hasNics ? [printable(task.nic ?? '-')] : []),
    printable(task.reason ?? task.gpus.join()),
  ]);
  const last = explained ? 'why' : hasGpus ? 'GPU' : '';
  return [
    step,
    '',
    ...table([['task', 'machine', 'abstract', 'NUMA', ...(hasNics ? ['NIC'] : []), last], ...rows]),
    '',
    `With stock Slurm, on these very CPUs: ${cpuBind}`,
    ...describeFindings(findings, terminalWidth()),
  ];
}
