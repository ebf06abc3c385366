import { Type, type Static } from '@sinclair/typebox';
import { HOLDS } from '../binding/spec.ts';
import type { CpuSet } from '../ids/ids.ts';
import { oneOf } from '../schema.ts';
import type { Machine } from '../slurm/machine.ts';
import { FINDING_CODES, SEVERITIES } from './finding.ts';
import { allottedCpus, cpusOfGroups, straysOf, threadCount } from './observed.ts';
import type { ObservedStep, ObservedTask } from './observed.ts';

const { Array: List, Integer, Optional, String: Text } = Type;

export const FindingSchema = Type.Object({
  code: oneOf(FINDING_CODES),
  severity: oneOf(SEVERITIES),
  message: Text(),
  fix: Text(),
  details: Optional(Type.Record(Text(), Type.Union([Text(), Type.Number(), Type.Boolean()]))),
  job: Optional(Text()),
  step: Optional(Text()),
  task: Optional(Integer()),
  file: Optional(Text()),
  line: Optional(Integer()),
});

const TaskSchema = Type.Object({
  localId: Optional(Integer()),
  pid: Integer(),
  name: Text(),
  intended: Optional(Text({ description: 'Absent where nobody bound the task' })),
  hold: Optional(oneOf(HOLDS)),
  source: Optional(oneOf(['affinityd', 'slurm'])),
  whyNotFenced: Optional(Text()),
  actual: Text({ description: 'The CPUs on which any of its threads may run' }),
  threads: Integer(),
  strays: Integer(),
  gpus: List(Text()),
});

const StepSchema = Type.Object({
  name: Text(),
  running: Type.Boolean(),
  cpus: Optional(Text()),
  tasks: List(TaskSchema),
});

/** What the API answers about a job, and what is kept of it after its end. */
export const JobSchema = Type.Object({
  id: Text(),
  running: Type.Boolean(),
  cpus: Optional(Text({ description: 'Absent where the allocation is unknown' })),
  abstractCpus: Optional(Text()),
  gpus: Optional(List(Text())),
  uid: Optional(Integer()),
  endedAt: Optional(Text()),
  repairs: Optional(Integer()),
  steps: Optional(List(StepSchema, { description: "Only for the job's owner and root" })),
  findings: Optional(List(FindingSchema)),
});

export type JobReport = Static<typeof JobSchema>;
export type StepReport = Static<typeof StepSchema>;

export function reportCpus({ numbering }: Machine, cpus: CpuSet | undefined) {
  return { cpus: cpus?.toString(), abstractCpus: cpus && String(numbering.toAbstract(cpus)) };
}

export function reportStep(step: ObservedStep, running: boolean): StepReport {
  const tasks = step.tasks.map(reportTask).sort((a, b) => (a.localId ?? 0) - (b.localId ?? 0));
  return { name: step.name, running, cpus: allottedCpus(step)?.toString(), tasks };
}

function reportTask(task: ObservedTask): Static<typeof TaskSchema> {
  const { localId, pid, name, intended, groups } = task;
  return {
    localId,
    pid,
    name,
    intended: intended?.cpus.toString(),
    hold: intended?.hold,
    source: intended?.source,
    whyNotFenced: intended?.whyNotFenced,
    actual: String(cpusOfGroups(groups)),
    threads: threadCount(groups),
    strays: threadCount(straysOf(task)),
    gpus: task.gpus.map((gpu) => gpu.id),
  };
}

/** Who is asking: a user on the Unix socket, or whoever reaches the TCP port. */
export type Viewer = { readonly uid: number } | 'monitoring';

export function isOwner(viewer: Viewer, job: { readonly uid?: number | undefined }): boolean {
  return viewer !== 'monitoring' && (viewer.uid === 0 || viewer.uid === job.uid);
}

/** Others learn which CPUs a job has, as scontrol would tell them. Monitoring gets findings too. */
export function asSeenBy(viewer: Viewer, job: JobReport): JobReport {
  if (isOwner(viewer, job)) return job;
  const { id, running, cpus, abstractCpus, endedAt, repairs, findings } = job;
  const summary = { id, running, cpus, abstractCpus, endedAt };
  return viewer === 'monitoring' ? { ...summary, repairs, findings } : summary;
}
