import type { CpuSet } from '../../node/ids/ids.ts';
import type { Program } from './program.ts';

/** Every id is public, and explained in docs/causes.md. */
export const CAUSES = [
  'unknown',
  'pinning-variable',
  'pinning-option',
  'pinning-command',
  'omp-keyword',
  'launcher-binding',
  'launcher-confined',
  'inherited-mask',
  'task-too-narrow',
  'step-too-small',
  'steps-overlap',
  'memory-tied',
  'thread-variable',
  'thread-option',
  'thread-call',
  'default-threads',
  'worker-option',
  'sized-for-node',
  'too-many-workers',
  'overcommit',
  'one-thread',
  'io-wait',
  'nothing-ran',
  'node-unused',
  'came-with-memory',
  'came-with-node',
  'larger-than-node',
  'file-cache',
  'pool-sized-early',
  'never-opened',
  'fewer-tasks-than-gpus',
  'all-on-one-gpu',
  'cpu-bound',
] as const;

export type Cause = (typeof CAUSES)[number];

/** Monitoring reads it, so it holds our own words and numbers, and none of the user's text. */
export interface Advice {
  readonly cause: Cause;
  /** What was seen, in whole sentences. */
  readonly why: string;
  /** A line for each change. Where no command is known to work, it says in words what to change. */
  readonly fix: string;
}

/** A busy process. */
export interface Worker {
  readonly pid: number;
  readonly name: string;
  /** How many CPUs its threads wanted. */
  readonly demand: number;
  /** Those on which any of its threads may run. */
  readonly cpus: CpuSet;
  readonly program?: Program | undefined;
}

/** Several things were seen, and all must change. The first names the cause. */
export function together(first: Advice, ...others: readonly Advice[]): Advice {
  const all = [first, ...others];
  return {
    cause: first.cause,
    why: all.map(({ why }) => why).join(' '),
    fix: all.map(({ fix }) => fix).join('\n'),
  };
}

export function withRemark(change: string, remark: string): string {
  return `${change}   # ${remark}`;
}

export function inWords(items: readonly string[]): string {
  return [items.slice(0, -1).join(', '), ...items.slice(-1)].filter(Boolean).join(' and ');
}
