import { Type } from '@sinclair/typebox';
import { Value } from '@sinclair/typebox/value';
import { HOLDS, type Hold } from '../binding/spec.ts';
import { IdSet } from '../ids/id-set.ts';
import type { CpuSet, NumaSet } from '../ids/ids.ts';
import type { ProcessId } from '../linux/procfs.ts';
import { oneOf } from '../schema.ts';

/** Where a task, with all the processes that it starts, is meant to run. */
export interface Intent extends ProcessId {
  readonly uid: number;
  readonly localId: number;
  readonly cpus: CpuSet;
  readonly memory: NumaSet | undefined;
  readonly hold: Hold;
  /** Its cgroup in the cpuset hierarchy. */
  readonly cgroup: string;
  /** Whether that cgroup is this task's alone. Only then do we ever write to it. */
  readonly ownsCgroup: boolean;
  /** The cgroup of its step; undefined outside Slurm. */
  readonly step: string | undefined;
  readonly whyNotFenced: string | undefined;
}

const Stored = Type.Object({
  pid: Type.Integer({ minimum: 1 }),
  startTime: Type.Integer(),
  uid: Type.Integer(),
  localId: Type.Integer(),
  cpus: Type.String({ minLength: 1 }),
  memory: Type.Optional(Type.String({ minLength: 1 })),
  hold: oneOf(HOLDS),
  cgroup: Type.String(),
  ownsCgroup: Type.Boolean(),
  step: Type.Optional(Type.String()),
  whyNotFenced: Type.Optional(Type.String()),
});

export function reviveIntent(stored: unknown): Intent {
  Value.Assert(Stored, stored);
  const { cpus, memory, step, whyNotFenced } = stored;
  return {
    ...stored,
    cpus: IdSet.parse(cpus),
    memory: memory === undefined ? undefined : IdSet.parse(memory),
    step,
    whyNotFenced,
  };
}
