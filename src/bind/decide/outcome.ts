import type { CpuSet } from '../../node/ids/ids.ts';
import { NIC_VARIABLES, nicVariables } from '../../planner/placement/nics.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { EXPORTS_VARIABLE, REQUEST_VARIABLE } from '../../node/slurm/task-environment.ts';
import type { Instructions } from './directives.ts';
import { gpuVariables } from './gpu-variables.ts';
import { memoryKeyword, type DecidedIntent, type Launch } from './launch.ts';
import type { Plan } from '../../planner/plan.ts';
import type { Hold, Spec } from '../../planner/spec.ts';
import { threadVariables, whyNoThreadVariables } from './thread-variables.ts';

export interface Outcome extends Instructions {
  readonly bound: boolean;
  readonly cpus?: string;
  readonly abstractCpus?: string;
  readonly hold?: Hold;
  readonly fenced?: boolean;
  readonly whyNotFenced?: string | undefined;
  readonly job?: string | undefined;
  readonly step?: string | undefined;
}

export const LEFT_ALONE: Outcome = { bound: false, export: {}, unset: [], messages: [] };

const HELD: Record<Hold, string> = {
  fence: 'fenced',
  repair: 'held by repair',
  observe: 'observed',
};

/** `name` starts each message, as in "n1 task 0". */
export function boundOutcome(
  machine: Machine,
  launch: Launch,
  plan: Plan,
  intent: DecidedIntent,
  name: string,
): Outcome {
  const { spec } = plan;
  if (spec.placement?.kind === 'off') return LEFT_ALONE;
  const { cpus, hold, memory, preferredMemory, whyNotFenced, whyNoMemory } = intent;
  const messages: string[] = [];
  if (spec.flags.has('verbose')) {
    const facts = [describeCpus(machine, cpus), HELD[hold]];
    if (memory) facts.push(`memory on NUMA node ${memory}`);
    if (preferredMemory) facts.push(`memory first from NUMA node ${preferredMemory}`);
    if (whyNotFenced) facts.push(`not fenced, as ${whyNotFenced}`);
    messages.push(`${name}: ${facts.join(', ')}`);
  }
  // Those who asked for nothing get nothing in their output.
  const hears = !spec.flags.has('quiet') && launch.step.slurmBinding === undefined;
  if (whyNoMemory && hears) {
    messages.push(`${name}: ${memoryKeyword(spec)} not applied, as ${whyNoMemory}`);
  }
  const whyNoThreads = whyNoThreadVariables(launch, plan);
  if (whyNoThreads && hears) messages.push(`${name}: omp not applied, as ${whyNoThreads}`);
  const variables = variablesOf(machine, launch, plan, cpus);
  return {
    bound: true,
    cpus: String(cpus),
    abstractCpus: String(machine.numbering.toAbstract(cpus)),
    hold,
    fenced: hold === 'fence',
    whyNotFenced,
    memory: memory?.toString(),
    preferredMemory: preferredMemory?.toString(),
    export: variables.export,
    unset: [REQUEST_VARIABLE, ...variables.unset],
    messages,
  };
}

export function suspectedLauncherOutcome(spec: Spec): Outcome {
  const message =
    'binding not applied: a step with one task on each node looks like the launcher of an ' +
    'mpirun, whose ranks would all inherit it. Add "strict" to bind it anyway.';
  return { ...LEFT_ALONE, messages: spec.flags.has('quiet') ? [] : [message] };
}

function variablesOf(
  machine: Machine,
  launch: Launch,
  plan: Plan,
  cpus: CpuSet,
): Pick<Instructions, 'export' | 'unset'> {
  const inherited = launch.environment.inheritedFromUs;
  const stale = inherited.length === 0 ? [] : [...inherited, EXPORTS_VARIABLE];
  if (plan.spec.flags.has('no_env')) return { export: {}, unset: stale };
  const isAuto = plan.spec.placement?.kind === 'auto';
  const gpus = isAuto ? gpuVariables(launch, plan) : { export: {}, unset: [] };
  const tuning = {
    ...(isAuto ? threadVariables(machine, launch, plan) : {}),
    ...(isAuto || plan.spec.flags.has('nic') ? networkVariables(launch, plan) : {}),
  };
  const variables = {
    AFFINITY_CPUS: String(cpus),
    AFFINITY_LOCAL_ID: String(launch.localId),
    ...gpus.export,
    ...tuning,
    ...recordOf(tuning),
  };
  return {
    export: variables,
    unset: [...gpus.unset, ...stale.filter((name) => !(name in variables))],
  };
}

function networkVariables({ localId, environment }: Launch, plan: Plan): Instructions['export'] {
  const nic = plan.nicOf(localId);
  if (!nic) return {};
  if (!plan.spec.flags.has('nic')) return { AFFINITY_NIC: nic.name };
  const own = Object.fromEntries(NIC_VARIABLES.map((name) => [name, environment.ownValue(name)]));
  return { AFFINITY_NIC: nic.name, ...nicVariables(nic, own) };
}

/** What a step inside this task must not inherit. The hook clears our own variables by name. */
function recordOf(variables: Instructions['export']): Instructions['export'] {
  const words = Object.entries(variables)
    .filter(([name]) => !name.startsWith('AFFINITY_'))
    .map(([name, value]) => `${name}=${value}`);
  return words.length === 0 ? {} : { [EXPORTS_VARIABLE]: words.join(' ') };
}

function describeCpus({ numbering }: Machine, cpus: CpuSet): string {
  return `machine CPU ${cpus} (abstract ${numbering.toAbstract(cpus).toString() || 'none'})`;
}
