import { Type, type Static } from '@sinclair/typebox';
import { HOLDS } from '../../planner/spec.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import { oneOf } from '../../base/schema.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { FINDING_CODES, SEVERITIES } from '../../base/finding.ts';
import { LabelsSchema } from './labels.ts';
import { NoteSchema } from './note.ts';
import { allocatedCpus, cpusOfGroups, rowsOf, straysOf, threadCount } from './observed.ts';
import type { ObservedStep, ObservedTask } from './observed.ts';

export const FindingSchema = Type.Object({
  code: oneOf(FINDING_CODES),
  severity: oneOf(SEVERITIES),
  message: Type.String(),
  fix: Type.String(),
  nextTime: Type.Optional(
    Type.String({ description: 'For the next run, where fix acts on this one' }),
  ),
  seconds: Type.Optional(Type.Number({ description: 'How long it has held' })),
  lostCpuSeconds: Type.Optional(Type.Number({ description: 'Absent where it cannot be priced' })),
  details: Type.Optional(
    Type.Record(Type.String(), Type.Union([Type.String(), Type.Number(), Type.Boolean()])),
  ),
  job: Type.Optional(Type.String()),
  step: Type.Optional(Type.String()),
  task: Type.Optional(Type.Integer()),
  rank: Type.Optional(Type.Integer()),
  file: Type.Optional(Type.String()),
  line: Type.Optional(Type.Integer()),
});

const TaskSchema = Type.Object({
  localId: Type.Optional(Type.Integer()),
  rank: Type.Optional(
    Type.Integer({ description: 'Its local rank, where mpirun or torchrun started it' }),
  ),
  pid: Type.Integer(),
  name: Type.String(),
  intended: Type.Optional(Type.String({ description: 'Absent where nobody bound the task' })),
  hold: Type.Optional(oneOf(HOLDS)),
  source: Type.Optional(oneOf(['affinityd', 'slurm'])),
  whyNotFenced: Type.Optional(Type.String()),
  actual: Type.String({ description: 'The CPUs on which any of its threads may run' }),
  threads: Type.Integer(),
  strays: Type.Integer(),
  gpus: Type.Array(Type.String()),
  note: Type.Optional(NoteSchema),
});

const StepSchema = Type.Object({
  name: Type.String(),
  running: Type.Boolean(),
  cpus: Type.Optional(Type.String()),
  tasks: Type.Array(TaskSchema),
});

export const UsageSchema = Type.Object({
  allocatedCpuSeconds: Type.Number(),
  usedCpuSeconds: Type.Optional(Type.Number()),
  lostCpuSeconds: Type.Number(),
});

export type Usage = Static<typeof UsageSchema>;

/** What the API answers about a job, and what is kept of it after its end. */
export const JobSchema = Type.Object({
  id: Type.String(),
  running: Type.Boolean(),
  cpus: Type.Optional(Type.String({ description: 'Absent where the allocation is unknown' })),
  abstractCpus: Type.Optional(Type.String()),
  gpus: Type.Optional(Type.Array(Type.String())),
  uid: Type.Optional(Type.Integer()),
  ...LabelsSchema.properties,
  startedAt: Type.Optional(Type.String()),
  endedAt: Type.Optional(Type.String()),
  usage: Type.Optional(UsageSchema),
  lostCpuSeconds: Type.Optional(Type.Number({ description: 'The same as in usage' })),
  repairs: Type.Optional(Type.Integer()),
  steps: Type.Optional(
    Type.Array(StepSchema, { description: "Only for the job's owner and root" }),
  ),
  findings: Type.Optional(Type.Array(FindingSchema)),
  droppedFindings: Type.Optional(Type.Integer({ description: 'How many more it had' })),
  restarts: Type.Optional(Type.Integer({ description: 'How often it has been requeued' })),
  earlierRuns: Type.Optional(
    Type.Array(
      Type.Object({
        endedAt: Type.Optional(Type.String()),
        cpus: Type.Optional(Type.String()),
        findings: Type.Optional(Type.Array(FindingSchema)),
      }),
      { description: 'Its runs on this node before it was requeued, oldest first' },
    ),
  ),
});

export type JobReport = Static<typeof JobSchema>;
export type StepReport = Static<typeof StepSchema>;

export function reportCpus({ numbering }: Machine, cpus: CpuSet | undefined) {
  return { cpus: cpus?.toString(), abstractCpus: cpus && String(numbering.toAbstract(cpus)) };
}

export function reportStep(step: ObservedStep, running: boolean): StepReport {
  const tasks = rowsOf(step)
    .map(reportTask)
    .sort((a, b) => (a.rank ?? -1) - (b.rank ?? -1) || (a.localId ?? 0) - (b.localId ?? 0));
  return { name: step.name, running, cpus: allocatedCpus(step)?.toString(), tasks };
}

function reportTask(task: ObservedTask): Static<typeof TaskSchema> {
  const { localId, pid, name, intent, groups, note } = task;
  return {
    localId,
    rank: task.rank?.id,
    pid,
    name,
    intended: intent?.cpus.toString(),
    hold: intent?.hold,
    source: intent?.source,
    whyNotFenced: intent?.whyNotFenced,
    actual: String(cpusOfGroups(groups)),
    threads: threadCount(groups),
    strays: threadCount(straysOf(task)),
    gpus: task.gpus.map((gpu) => gpu.id),
    note,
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
  const { id, squeueId, running, cpus, abstractCpus, endedAt } = job;
  const summary = { id, squeueId, running, cpus, abstractCpus, endedAt };
  if (viewer !== 'monitoring') return summary;
  const { repairs, findings, droppedFindings, startedAt, usage, lostCpuSeconds } = job;
  return { ...summary, repairs, findings, droppedFindings, startedAt, usage, lostCpuSeconds };
}
