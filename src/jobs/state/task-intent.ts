import { Type, type Static } from '@sinclair/typebox';
import { Value } from '@sinclair/typebox/value';
import { oneOf } from '../../base/schema.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import type { ChosenSpec, Intent } from '../../planner/intent.ts';
import { HOLDS } from '../../planner/spec.ts';
import { STORED_TASK_ID, type TaskId } from './task-store.ts';

const RankPlace = Type.Object({
  /** The pid and the start time of its launcher. */
  launcher: Type.String(),
  /** The process that the launcher started, which may be a script above this one. */
  root: Type.Integer(),
  /** The bound task or rank that it is inside. */
  within: Type.Optional(Type.Integer()),
  spec: Type.String(),
  /** The CPUs that its launcher's ranks may use, those that they divide, and which part is its own. */
  limit: Type.String(),
  cpus: Type.String(),
  share: Type.Integer({ minimum: 0 }),
  gpus: Type.Array(Type.String()),
});

/** What it takes to give a rank's siblings their places, and to move it aside for another launcher. */
export type RankPlace = Static<typeof RankPlace>;

/** Of a process that is placed by nothing but the GPU which it uses. */
export interface WorkerPlace {
  /** The CPUs that it divides with other workers, and the bound task or rank whose they are. */
  readonly pool: string;
  readonly within?: number | undefined;
  /** The GPU that it was placed by. Without one, it has all of the pool. */
  readonly gpu?: string | undefined;
}

/** The intent of one task or rank, with all the processes that it starts. */
export interface TaskIntent extends Intent, TaskId {
  /** False from before the first write until the kernel has been read back. */
  readonly applied: boolean;
  /** Its cgroup in the cpuset hierarchy. */
  readonly cgroup: string;
  /** The CPUs that it was planned in, where those were the whole step's. */
  readonly stepCpus?: CpuSet | undefined;
  /** How the ranks that start inside it are to be bound. */
  readonly ranks?: ChosenSpec | undefined;
  /** Only a rank has one. */
  readonly place?: RankPlace | undefined;
  /** Whether it was placed by a guess at its GPU, and may change places with a sibling. */
  readonly followsGpu?: boolean | undefined;
  readonly worker?: WorkerPlace | undefined;
}

const IdList = Type.String({ minLength: 1 });
const Stored = Type.Object({
  ...STORED_TASK_ID,
  cpus: IdList,
  memory: Type.Optional(IdList),
  hold: oneOf(HOLDS),
  whyNotFenced: Type.Optional(Type.String()),
  applied: Type.Boolean(),
  cgroup: Type.String(),
  ownsCgroup: Type.Boolean(),
  stepCpus: Type.Optional(IdList),
  ranks: Type.Optional(Type.Object({ spec: Type.String(), by: oneOf(['user', 'site']) })),
  place: Type.Optional(RankPlace),
  followsGpu: Type.Optional(Type.Boolean()),
  worker: Type.Optional(
    Type.Object({
      pool: IdList,
      within: Type.Optional(Type.Integer()),
      gpu: Type.Optional(Type.String()),
    }),
  ),
});

export function reviveIntent(stored: unknown): TaskIntent {
  Value.Assert(Stored, stored);
  const { cpus, memory, stepCpus } = stored;
  return {
    ...stored,
    cpus: IdSet.parse(cpus),
    memory: memory === undefined ? undefined : IdSet.parse(memory),
    stepCpus: stepCpus === undefined ? undefined : IdSet.parse(stepCpus),
  };
}
