import { Type, type Static } from '@sinclair/typebox';
import { FINDING_CODES, SEVERITIES } from '../../base/finding.ts';
import { oneOf } from '../../base/schema.ts';
import { GpuAccountSchema } from './gpu-use.ts';
import { LabelsSchema } from './labels.ts';
import { StepSchema } from './steps.ts';
import { UsageSchema } from './usage.ts';
import { PhaseSchema } from './timeline.ts';

const Details = Type.Optional(
  Type.Record(Type.String(), Type.Union([Type.String(), Type.Number(), Type.Boolean()])),
);

export const FindingSchema = Type.Object({
  code: oneOf(FINDING_CODES),
  severity: oneOf(SEVERITIES),
  cause: Type.Optional(Type.String({ description: 'A stable id, which may be unknown' })),
  message: Type.String(),
  fix: Type.String(),
  nextTime: Type.Optional(
    Type.String({ description: 'For the next run, where fix acts on this one' }),
  ),
  seconds: Type.Optional(Type.Number({ description: 'How long it has held' })),
  program: Type.Optional(Type.String({ description: "Only for the job's owner and root" })),
  since: Type.Optional(Type.Number({ description: 'Seconds into the job, for the same readers' })),
  lostCpuSeconds: Type.Optional(Type.Number({ description: 'Absent where it cannot be priced' })),
  details: Details,
  forRoot: Type.Optional(
    Type.Object(
      { message: Type.Optional(Type.String()), fix: Type.String(), details: Details },
      {
        description:
          'Only in the log and the state. For root, an answer has it in the fields above',
      },
    ),
  ),
  job: Type.Optional(Type.String()),
  step: Type.Optional(Type.String()),
  task: Type.Optional(Type.Integer()),
  rank: Type.Optional(Type.Integer()),
  subject: Type.Optional(Type.String({ description: 'The process or other job that it is about' })),
  file: Type.Optional(Type.String()),
  line: Type.Optional(Type.Integer()),
});

/** One run of a job on this node: live, in its checkpoint, in the history and in the API. */
export const RunSchema = Type.Object({
  id: Type.String({ description: "Slurm's job id" }),
  run: Type.Optional(
    Type.String({ description: 'Kept across restarts of the daemon, and new after a requeue' }),
  ),
  running: Type.Boolean(),
  suspended: Type.Optional(Type.Boolean()),
  cpus: Type.Optional(Type.String({ description: 'Absent where the allocation is unknown' })),
  abstractCpus: Type.Optional(Type.String()),
  gpus: Type.Optional(Type.Array(Type.String())),
  gpuUse: Type.Optional(
    Type.Array(GpuAccountSchema, { description: "Only for the job's owner and root" }),
  ),
  uid: Type.Optional(Type.Integer()),
  ...LabelsSchema.properties,
  registered: Type.Optional(
    Type.Boolean({ description: "Whether squeueId is root's word, and not a task's" }),
  ),
  startedAt: Type.Optional(Type.String()),
  endedAt: Type.Optional(Type.String()),
  usage: Type.Optional(UsageSchema),
  timeline: Type.Optional(
    Type.Array(PhaseSchema, { description: "Only for the job's owner and root" }),
  ),
  repairs: Type.Optional(Type.Integer()),
  steps: Type.Optional(
    Type.Array(StepSchema, { description: "Only for the job's owner and root" }),
  ),
  droppedTasks: Type.Optional(Type.Integer({ description: 'How many more its steps had' })),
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

export type Run = Static<typeof RunSchema>;
