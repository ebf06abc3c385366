/** What the parts of the launch path hand to each other. */
import type { Registrar } from '../hold/registrar.ts';
import type { Outcome } from '../decide/outcome.ts';
import type { SitePolicy } from '../decide/site-policy.ts';
import type { Intents } from '../hold/intents.ts';
import type { TaskIntent } from '../../jobs/state/task-intent.ts';
import type { Credentials } from '../../node/linux/addon.ts';
import type { SlowReads } from '../../node/linux/slow-reads.ts';
import type { LiveNode } from '../../node/live/live-node.ts';
import type { TaskId } from '../../jobs/state/task-store.ts';
import type { Target } from './identify.ts';
import type { BindRequest } from './launch-facts.ts';
import type { RankLineage } from './rank-lineage.ts';
import type { Turns } from '../../base/turns.ts';

export const RESULTS = [
  'bound',
  'left_alone',
  'refused',
  'failed',
  'would_bind',
  'would_refuse',
] as const;

export interface Caller extends Credentials {
  hungUp(): boolean;
}

export interface BinderParts {
  readonly node: LiveNode;
  readonly intents: Intents;
  readonly turns: Turns;
  readonly slowReads: SlowReads;
  readonly lineage: RankLineage;
  /** Only a daemon has these two. */
  readonly registrar?: Registrar;
  readonly policy?: () => SitePolicy;
}

/** One call, once the caller has been identified. */
export interface Call {
  readonly caller: Caller;
  readonly request: BindRequest;
  readonly target: Target;
  readonly task: TaskId;
  /** The node's name, for messages. */
  readonly host: string;
  /** Throws if the caller has given up. It has then told its user so, and its program is running. */
  readonly requireWaiting: () => void;
}

/** The answer, and the intents that make it true. The caller's own comes first. */
export interface Decision {
  readonly outcome: Outcome;
  readonly intents: readonly Omit<TaskIntent, 'applied'>[];
}

/** What became of one call. */
export interface Launched {
  readonly result: (typeof RESULTS)[number];
  /** Undefined where the caller is to get the error instead. */
  readonly outcome?: Outcome | undefined;
  readonly error?: unknown;
  /** What a dry run would have answered. */
  readonly planned?: Outcome;
  /** These are known once the caller has been identified. */
  readonly task?: TaskId;
  readonly stepName?: string | undefined;
  readonly spec?: string;
}
