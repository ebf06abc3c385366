import { Type } from '@sinclair/typebox';
import { Value } from '@sinclair/typebox/value';
import { HOLDS, type Hold } from '../binding/spec.ts';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet, NumaSet } from '../ids/ids.ts';
import type { ProcessId } from '../linux/procfs.ts';
import { oneOf } from '../schema.ts';
import type { Store } from '../state/journal.ts';

/** Where a task, with all the processes that it starts, is meant to run. It ends with the task. */
export interface Intent extends ProcessId {
  readonly uid: number;
  readonly localId: number;
  readonly cpus: CpuSet;
  readonly memory?: NumaSet | undefined;
  readonly hold: Hold;
  readonly whyNotFenced?: string | undefined;
  /** False from before the first write until the kernel has been read back. */
  readonly applied: boolean;
  /** Its cgroup in the cpuset hierarchy. */
  readonly cgroup: string;
  /** Whether we write to that cgroup, which we do only where it is this task's alone. */
  readonly ownsCgroup: boolean;
  /** The job's id, or `run-PID` after its parent where it is in no job's cgroup. */
  readonly job: string;
  /** The cgroup of its step, if it is in one. */
  readonly step?: string | undefined;
  /** The CPUs that it was planned in, where those were the whole step's. */
  readonly stepCpus?: CpuSet | undefined;
}

/** By pid. */
export type Intents = Store<Intent>;

const IdList = Type.String({ minLength: 1 });
const Stored = Type.Object({
  pid: Type.Integer({ minimum: 1 }),
  startTime: Type.Integer(),
  uid: Type.Integer(),
  localId: Type.Integer(),
  cpus: IdList,
  memory: Type.Optional(IdList),
  hold: oneOf(HOLDS),
  whyNotFenced: Type.Optional(Type.String()),
  applied: Type.Boolean(),
  cgroup: Type.String(),
  ownsCgroup: Type.Boolean(),
  job: Type.String(),
  step: Type.Optional(Type.String()),
  stepCpus: Type.Optional(IdList),
});

export function reviveIntent(stored: unknown): Intent {
  Value.Assert(Stored, stored);
  const { cpus, memory, stepCpus } = stored;
  return {
    ...stored,
    cpus: IdSet.parse(cpus),
    memory: memory === undefined ? undefined : IdSet.parse(memory),
    stepCpus: stepCpus === undefined ? undefined : IdSet.parse(stepCpus),
  };
}
