import { formatSpec, isOff, parseSpec } from '../../planner/spec.ts';
import { unlessProblem } from '../../base/problem.ts';
import type { Finding } from '../../base/finding.ts';

/** What a batch job did with a request for a binding. */
export interface RequestUse {
  readonly spec: string;
  /** Whether ranks carried it and were not bound. */
  readonly reachedRanks: boolean;
  /** Whether any task or rank of the job has called the daemon. */
  readonly wasTakenUp: boolean;
  /** Then its steps may all have run elsewhere. */
  readonly hasOtherNodes: boolean;
}

export function ignoredRequestFinding(use: RequestUse): Finding | undefined {
  const { reachedRanks, wasTakenUp, hasOtherNodes } = use;
  const spec = unlessProblem(() => parseSpec(use.spec));
  // With `ranks`, a script that starts none has rightly been left as it is.
  if (isOff(use.spec) || spec?.flags.has('ranks')) return undefined;
  if (!reachedRanks && (wasTakenUp || hasOtherNodes)) return undefined;
  const fitsRanks = spec?.placement !== undefined && formatSpec(spec).length <= 60;
  const withRanks = `export SLURM_AFFINITY_BIND=${fitsRanks ? formatSpec(spec) : 'auto'},ranks`;
  const subject = reachedRanks
    ? "The launcher's ranks were"
    : 'The job started no task with srun, so it was';
  return {
    code: 'request-ignored',
    severity: 'warning',
    message: `${subject} not bound. Without the keyword ranks, SLURM_AFFINITY_BIND binds only the tasks of srun.`,
    fix: reachedRanks ? withRanks : `srun ...   # or, for mpirun and torchrun: ${withRanks}`,
    details: { reachedRanks },
  };
}
