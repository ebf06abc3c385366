/** Why a job's cores idle, and what it should ask for. */
import { count } from '../../base/text.ts';
import { cpusAskedFor, memoryOf, tasksOnNode } from '../../node/slurm/job-request.ts';
import { coresNeeded, type Holding } from '../account/holding.ts';
import type { Advice } from './advice.ts';
import { cpusForMemory, newRequest, type Terms } from './request.ts';

/** In CPUs. */
const NEXT_TO_NOTHING = 0.03;
const WAITS_FOR_IO = 0.3;
const ONE_THREAD = { least: 0.7, most: 1.15 };
/** The cores that a site keeps for itself are missing even from a whole node. */
const WHOLE_NODE = 0.75;

const WHY = {
  unknown: 'The cause is unknown.',
  'node-unused': 'It started nothing on this node.',
  'nothing-ran': 'For most of that time it ran nothing at all.',
  'io-wait': 'It mostly waited for a disk or a file server.',
  'one-thread': 'It mostly ran one thread at a time.',
  'came-with-memory': 'The cores came with its memory.',
  'came-with-node': 'It was given the whole node, by --exclusive or by its partition.',
} as const;

export type IdleCause = keyof typeof WHY;

export function isIdleCause(cause: string): cause is IdleCause {
  return cause in WHY;
}

/** What one audit saw. */
export interface IdleSpan {
  readonly holding: Holding;
  readonly terms: Terms | undefined;
  readonly nodeCores: number;
  readonly hasRunSteps: boolean;
  readonly busyCores: number;
  /** How many of its CPUs idled with a thread waiting for I/O. */
  readonly ioWaitCpus: number;
}

export function causeOfIdling(span: IdleSpan): IdleCause {
  const { holding, terms, busyCores } = span;
  if (!span.hasRunSteps) return 'node-unused';
  if (span.ioWaitCpus >= WAITS_FOR_IO) return 'io-wait';
  if (busyCores < NEXT_TO_NOTHING) return 'nothing-ran';
  if (terms) {
    const { request } = terms;
    // Memory by the CPU grows with the CPUs that were asked for, and not the other way round.
    const bringsCpus = cpusForMemory(terms) > request.cpus - holding.cpus / holding.cores;
    if (bringsCpus && request.memPerNode !== undefined) return 'came-with-memory';
    const isWhole = holding.cores > WHOLE_NODE * span.nodeCores;
    if (isWhole && cpusAskedFor(request) < holding.cores) return 'came-with-node';
  }
  return busyCores >= ONE_THREAD.least && busyCores <= ONE_THREAD.most ? 'one-thread' : 'unknown';
}

/** What all of the run has shown. */
export interface Idleness {
  readonly cause: IdleCause;
  readonly holding: Holding;
  readonly terms: Terms | undefined;
  /** The cores that the job needed on average, and at most. */
  readonly meanCores: number;
  readonly peakCores: number;
  /** The most tasks or ranks that it ran here at once. */
  readonly ranks: number;
  readonly hasGpus: boolean;
}

export function adviseOnIdleness(idleness: Idleness): Advice & { neededCores: number } {
  const { cause, holding, terms, meanCores, peakCores, ranks } = idleness;
  const [usually, ever] = [coresNeeded(holding, meanCores), coresNeeded(holding, peakCores)];
  const neededCores = Math.min(holding.cores, Math.max(ever, ranks));
  const advice = (more: string, fix: string) => ({
    cause,
    why: `${WHY[cause]} ${more}`.trim(),
    fix,
    neededCores,
  });
  if (cause === 'node-unused') {
    return advice('', 'ask for fewer nodes, or start tasks on all of them');
  }
  if (cause === 'came-with-node') {
    return advice('', 'leave out --exclusive, or choose a partition whose nodes are shared');
  }
  if (cause === 'came-with-memory') {
    return advice(
      `Every ${terms?.maxMemPerCpu} MiB bring a CPU with them.`,
      'ask for less memory, if it needs less',
    );
  }
  if (2 * ever >= holding.cores && ever > usually && ranks <= usually) {
    const fix = `run the quiet part as a job of its own, on ${count(usually, 'core')}`;
    return advice(`At times it needed ${ever} cores.`, fix);
  }
  if (neededCores === holding.cores) {
    const fix = 'find out what its ranks wait for, or run fewer of them';
    return advice(`Each of its ${ranks} ranks holds a core.`, fix);
  }
  const enough = count(neededCores, 'core');
  if (!terms) return advice(`${enough} would have done.`, `ask for ${enough} on this node`);

  const { request } = terms;
  // Slurm counts a core as one CPU under --hint=nomultithread, and on some node lines.
  const perCore =
    cpusAskedFor(request) > holding.cores ? Math.round(holding.cpus / holding.cores) : 1;
  const inCpus = perCore > 1 ? `, which Slurm counts as ${neededCores * perCore} CPUs,` : '';
  const asked = tasksOnNode(request);
  // GPUs may have been asked for by the task.
  const tasks = request.nodes > 1 || idleness.hasGpus ? asked : Math.min(asked, Math.max(1, ranks));
  const needsLessMemory = cpusForMemory(terms) > neededCores * perCore;
  const caution =
    tasks < asked
      ? ` It was seen to run ${count(tasks, 'task')} at a time; if it has a short step with more, keep those.`
      : '';
  return advice(
    `${enough}${inCpus} would have done.${caution}`,
    newRequest(terms, neededCores * perCore, tasks) ??
      `ask for ${enough} on this node${needsLessMemory ? `, if it can do with less than its ${memoryOf(request)} MiB` : ''}`,
  );
}
