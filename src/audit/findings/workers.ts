/** The busy processes as the advice wants them, and what their owner is told of them. */
import { basename } from 'node:path';
import { sum } from '../../base/collections.ts';
import type { Finding } from '../../base/finding.ts';
import { clip } from '../../base/text.ts';
import { cpusOfGroups, tasksOf } from '../../jobs/model/observed.ts';
import type { Worker } from '../advice/advice.ts';
import type { Evidence } from '../sample/evidence.ts';
import type { BusyProcess } from '../sample/threads.ts';

const MAX_TITLE = 48;

/** Only the busiest few are read, so one of the same name stands in for each of the others. */
export function asWorkers({ job, processes }: Evidence, chosen: readonly BusyProcess[]): Worker[] {
  const groups = tasksOf(job).flatMap((task) => task.groups);
  const groupOf = new Map(groups.flatMap((group) => group.tids.map((tid) => [tid, group])));
  const read = processes.filter(({ program }) => program);
  return chosen.map(({ pid, name, demand, tids, program }) => ({
    pid,
    name,
    demand,
    cpus: cpusOfGroups([...new Set(tids.flatMap((tid) => groupOf.get(tid) ?? []))]),
    program: program ?? read.find((other) => other.name === name)?.program,
  }));
}

export function workersWith(evidence: Evidence, tids: readonly number[]): Worker[] {
  const wanted = new Set(tids);
  const owners = evidence.processes.filter((one) => one.tids.some((tid) => wanted.has(tid)));
  return asWorkers(evidence, owners);
}

export function whoAndWhen(
  { run, threads }: Evidence,
  [worker]: readonly Worker[],
): Pick<Finding, 'program' | 'since'> {
  const age = run.timeline && sum(run.timeline.map(({ seconds }) => seconds));
  const since = age === undefined ? undefined : Math.max(0, Math.round(age - threads.seconds));
  return { program: worker && titleOf(worker), since };
}

/** As one would say it: "xz", "gmx mdrun", "python train.py". */
function titleOf({ name, program }: Worker): string {
  const [command = name, first = '', second = ''] = program?.arguments ?? [];
  const more = first === '-m' ? [first, second] : /^[-\d]/.test(first) ? [] : [basename(first)];
  return clip([basename(command), ...more].join(' ').trim(), MAX_TITLE);
}
