import { cyclic, groupBy } from '../../base/collections.ts';
import type { Note } from '../../jobs/model/note.ts';
import { usageOf } from '../../audit/report/user-report.ts';
import { IdSet, MAX_ID } from '../../node/ids/id-set.ts';
import type { Run } from '../../jobs/model/run.ts';
import type { StepReport } from '../../jobs/model/steps.ts';
import type { Move } from '../../bind/hold/respread.ts';
import { Problem } from '../../base/problem.ts';
import { count, printable, quote } from '../../base/text.ts';
import { askDaemon } from '../daemon-client.ts';
import { describeFindings, exitByFindings } from '../findings.ts';
import { show, table, terminalWidth, wrap, type OutputOptions } from '../output.ts';
import { drawAccount } from '../account-bar.ts';

interface Options extends OutputOptions {
  readonly respread?: boolean;
}

export async function run(options: Options, [id = '']: string[]): Promise<void> {
  if (!/^[\w+-]{1,32}(\.\w{1,16})?$/.test(id)) {
    throw new Problem('bad-request', `${quote(id)} is not a job id`);
  }
  if (options.respread) {
    const result = await askDaemon<{ moves: Move[] }>('POST', `/v1/jobs/${id}/respread`);
    show(options, result, () =>
      result.moves.map((m) => `Process ${m.pid} is now on CPU ${m.cpus}`),
    );
    return;
  }
  const job = await askDaemon<Run>('GET', `/v1/jobs/${id}`);
  show(options, job, () => describeJob(job, terminalWidth()));
  exitByFindings(job.findings ?? []);
}

export function describeJob(job: Run, width: number): string[] {
  const { id, endedAt, cpus, abstractCpus, repairs = 0, steps, findings = [] } = job;
  const facts = [
    endedAt === undefined ? (job.suspended ? 'suspended' : 'running') : `ended ${endedAt}`,
    cpus === undefined ? 'CPUs unknown' : `machine CPU ${cpus} (abstract ${abstractCpus ?? ''})`,
    ...(job.gpus?.length ? [`GPU ${printable(job.gpus.join())}`] : []),
    ...(job.restarts ? [`requeued ${count(job.restarts, 'time')}`] : []),
    ...(repairs > 0 ? [count(repairs, 'repair')] : []),
  ];
  const name = job.squeueId === undefined ? id : `${job.squeueId} (${id})`;
  const usage = job.usage ? wrap(`It ${usageOf(job)}.`, width) : [];
  const heading = [...wrap(`Job ${name}: ${facts.join(', ')}`, width), ...usage];
  if (!steps) return [...heading, "Only the job's owner and root see more."];
  return [
    ...heading,
    ...drawAccount(job, width),
    ...describeGpus(job),
    ...steps.flatMap((step) => describeStep(step, width)),
    ...(job.droppedTasks ? ['', `${count(job.droppedTasks, 'more task')} did not fit.`] : []),
    ...(findings.length === 0 ? ['', 'No findings.'] : describeFindings(findings, width)),
    ...(job.droppedFindings ? ['', `${job.droppedFindings} more were not kept.`] : []),
    ...(job.earlierRuns ?? []).flatMap(({ endedAt = '', findings = [] }) => {
      const codes = [...new Set(findings.map(({ code }) => code))].join(', ');
      return ['', `An earlier run ended ${endedAt} with ${codes || 'no findings'}.`];
    }),
  ];
}

/** Nothing where no driver has told of any. */
function describeGpus({ gpuUse = [], running }: Run): string[] {
  if (
    gpuUse.every((one) => one.busyPercent === undefined && !one.pids && one.measuredSeconds === 0)
  ) {
    return [];
  }
  const rows = gpuUse.map(({ gpu, busyPercent, pids, idleSeconds, measuredSeconds }) => [
    printable(gpu),
    measuredSeconds > 0
      ? `${Math.round((100 * idleSeconds) / measuredSeconds)}% of the time`
      : 'unknown',
    ...(running
      ? [
          busyPercent === undefined ? 'unknown' : `${busyPercent}%`,
          pids ? pids.join() || '-' : 'unknown',
        ]
      : []),
  ]);
  const heading = ['GPU', 'idle', ...(running ? ['load now', 'pids'] : [])];
  return ['', ...table([heading, ...rows]).map((line) => `  ${line}`)];
}

function describeStep({ name, running, cpus, tasks }: StepReport, width: number): string[] {
  if (tasks.length === 0) return [];
  const showsGpus = tasks.some((task) => task.usesGpus);
  const heading = [
    'task',
    'pid',
    'intended',
    'actual',
    'threads',
    'hold',
    ...(showsGpus ? ['GPU'] : []),
    'name',
  ];
  const rows = tasks.map((task) => [
    task.rank === undefined
      ? String(task.localId ?? (task.worker ? 'worker' : '-'))
      : `rank ${task.rank}`,
    String(task.pid),
    task.intended ?? '-',
    (task.actual || '-') + (task.strays > 0 ? ' !' : ''),
    String(task.threads),
    task.source === 'slurm' ? "observe (Slurm's)" : (task.hold ?? '-'),
    ...(showsGpus ? [printable(task.usesGpus?.join() ?? '-')] : []),
    printable(task.name),
  ]);
  const ranks = tasks.flatMap(({ rank }) => rank ?? []);
  const reasons = new Set(tasks.flatMap((task) => task.whyNotFenced ?? []));
  return [
    '',
    `Step ${printable(name)}${running ? '' : ' (ended)'}: CPU ${cpus ?? 'unknown'}`,
    ...table([heading, ...rows]).map((line) => `  ${line}`),
    ...(new Set(ranks).size < ranks.length
      ? ['  Ranks with the same number were started by different launchers.']
      : []),
    ...[...reasons].flatMap((reason) => wrap(`Not fenced, as ${reason}.`, width, '  ')),
    ...describeNotes(tasks).flatMap((line) => wrap(printable(line), width, '  ')),
  ];
}

/** Tasks that share a refusal share its line. */
function describeNotes(tasks: StepReport['tasks']): string[] {
  const noted = tasks.flatMap(({ note, rank, localId }) => {
    const [kind, id] = rank === undefined ? ['Task', localId] : ['Rank', rank];
    return note ? [{ kind, id, sentence: describeNote(note) }] : [];
  });
  return [...groupBy(noted, ({ kind, sentence }) => kind + sentence).values()].map((same) => {
    const { kind, sentence } = cyclic(same, 0);
    const ids = IdSet.of(same.flatMap(({ id = Infinity }) => (id <= MAX_ID ? id : [])));
    return `${ids.isEmpty ? 'A rank' : `${kind} ${ids}`} ${sentence}`;
  });
}

function describeNote({
  result,
  spec = '',
  cpus = '',
  hold = 'fence',
  reason = '',
  ...note
}: Note): string {
  const why = reason.split('\n', 1).join();
  const variables = Object.entries(note.export ?? {}).map(([name, value]) => ` ${name}=${value}`);
  switch (result) {
    case 'would_bind':
      return `would be bound to CPU ${cpus} by ${quote(spec)} (${hold}), but for the dry run.${variables.length > 0 ? ` It would get${variables.join('')}.` : ''}`;
    case 'would_refuse':
      return `would be refused, but for the dry run: ${why}`;
    case 'refused':
      return `was refused: ${why}`;
    case 'failed':
      return `kept Slurm's binding: ${why}`;
  }
}
