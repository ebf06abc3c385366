/** Reads sbatch's options from a command line and from the environment. */
import { parseArgs, type ParseArgsConfig } from 'node:util';
import { blaming, Problem } from '../../base/problem.ts';
import { nearest, quote } from '../../base/text.ts';

/** `name/letter`. We need all, to tell a value from the script's name. Our plugin adds one. */
const WITH_VALUE = `account/A acctg-freq affinity array/a batch bb bbf begin/b chdir/D cluster
  cluster-constraint clusters/M comment constraint/C container container-id container-type context
  core-spec/S cores-per-socket cpu-freq cpus-per-gpu cpus-per-task/c deadline delay-boot
  dependency/d distribution/m error/e exclude/x export export-file extra extra-node-info/B gid
  gpu-bind gpu-freq gpus/G gpus-per-node gpus-per-socket gpus-per-task gres gres-flags hint input/i
  job-name/J kill-on-invalid-dep licenses/L mail-type mail-user mcs-label mem mem-bind mem-per-cpu
  mem-per-gpu mem-update mincpus network nodefile/F nodelist/w nodes/N ntasks/n ntasks-per-core
  ntasks-per-gpu ntasks-per-node ntasks-per-socket ntasks-per-tres open-mode output/o partition/p
  power prefer priority profile qos/q reservation resources segment signal sockets-per-node switches
  tasks-per-node thread-spec threads-per-core time/t time-min tmp tres-bind tres-per-task uid
  wait-all-nodes wckey wrap`;
/** These take one only after `=`. */
const WITH_OPTIONAL_VALUE = `exclusive get-user-env nice no-kill/k oom-kill-step propagate requeue
  resv-ports`;
const WITHOUT_VALUE = `consolidate-segments contiguous hold/H ignore-pbs no-requeue overcommit/O
  oversubscribe/s parsable quiet/Q reboot spread-job spread-segments stepmgr test-only use-min-nodes
  verbose/v wait/W`;
const SYNONYMS = new Map([
  ['cluster', 'clusters'],
  ['ntasks-per-tres', 'ntasks-per-gpu'],
  ['tasks-per-node', 'ntasks-per-node'],
]);

/** Those that bear on whether a job fits. The later of two wins. */
const VARIABLES = {
  SBATCH_ACCOUNT: 'account',
  SBATCH_CLUSTERS: 'clusters',
  SBATCH_CONSTRAINT: 'constraint',
  SBATCH_CORE_SPEC: 'core-spec',
  SBATCH_CPUS_PER_GPU: 'cpus-per-gpu',
  SBATCH_DISTRIBUTION: 'distribution',
  SBATCH_EXCLUSIVE: 'exclusive',
  SBATCH_GPUS: 'gpus',
  SBATCH_GPUS_PER_NODE: 'gpus-per-node',
  SBATCH_GPUS_PER_SOCKET: 'gpus-per-socket',
  SBATCH_GPUS_PER_TASK: 'gpus-per-task',
  SBATCH_GRES: 'gres',
  SBATCH_GRES_FLAGS: 'gres-flags',
  SLURM_HINT: 'hint',
  SBATCH_HINT: 'hint',
  SBATCH_MEM_PER_CPU: 'mem-per-cpu',
  SBATCH_MEM_PER_GPU: 'mem-per-gpu',
  SBATCH_MEM_PER_NODE: 'mem',
  SBATCH_OVERCOMMIT: 'overcommit',
  SBATCH_PARTITION: 'partition',
  SBATCH_QOS: 'qos',
  SBATCH_RESERVATION: 'reservation',
  SBATCH_SEGMENT_SIZE: 'segment',
  SBATCH_THREAD_SPEC: 'thread-spec',
  SBATCH_THREADS_PER_CORE: 'threads-per-core',
  SBATCH_TIMELIMIT: 'time',
  SBATCH_TRES_PER_TASK: 'tres-per-task',
};

const entriesOf = (list: string) => list.split(/\s+/).map((entry) => entry.split('/'));
const FLAGS = new Set(entriesOf(WITHOUT_VALUE).map(([name]) => name));
const OPTIONS: NonNullable<ParseArgsConfig['options']> = Object.fromEntries(
  [WITH_VALUE, WITH_OPTIONAL_VALUE, WITHOUT_VALUE].flatMap((list) => {
    const type = list === WITH_VALUE ? 'string' : 'boolean';
    return entriesOf(list).map(([name = '', short]) => [name, short ? { type, short } : { type }]);
  }),
);
const NAMES = Object.keys(OPTIONS);

export interface SbatchOption {
  /** In full, without its dashes. */
  readonly name: string;
  readonly value: string;
  /** The variable that it came from. Such an option gives way to one that it conflicts with. */
  readonly variable?: string;
  /** `file:line`, where it stands in a script. */
  readonly place?: string | undefined;
}

export interface SbatchArguments {
  /** In the order given. */
  readonly options: readonly SbatchOption[];
  /** Options that we do not know. A site's plugins add some. */
  readonly unknown: readonly string[];
  /** The first word that is neither an option nor its value. */
  readonly operand: { readonly word: string; readonly index: number } | undefined;
}

/** `placeOf` says where in a script the word at an index stands. */
export function parseSbatchArguments(
  words: readonly string[],
  placeOf?: (index: number) => string,
): SbatchArguments {
  const args = words.map(spellOut);
  const { tokens } = parseArgs({ args, options: OPTIONS, strict: false, tokens: true });
  const options: SbatchOption[] = [];
  const unknown: string[] = [];
  let mayTakeValue = false;
  for (const token of tokens) {
    if (token.kind === 'positional' && !mayTakeValue) {
      return { options, unknown, operand: { word: token.value, index: token.index } };
    }
    mayTakeValue = false;
    if (token.kind !== 'option') continue;
    const { name, rawName, value, index } = token;
    const place = placeOf?.(index);
    blaming(
      place ?? 'sbatch options',
      () => {
        requireSound(name, rawName, value);
      },
      'bad-request',
    );
    if (NAMES.includes(name)) {
      options.push({ name: SYNONYMS.get(name) ?? name, value: value ?? '', place });
    } else {
      unknown.push(rawName);
      mayTakeValue = value === undefined;
    }
  }
  return { options, unknown, operand: undefined };
}

export function optionsInEnvironment(
  environment: Readonly<Record<string, string | undefined>>,
): SbatchOption[] {
  return Object.entries(VARIABLES).flatMap(([variable, name]) => {
    const value = environment[variable];
    return value === undefined ? [] : { name, value, variable };
  });
}

/** The options that count, by name and in the order given: the last of each name. */
export function lastOfEach(options: readonly SbatchOption[]): Map<string, SbatchOption> {
  const last = new Map<string, SbatchOption>();
  for (const option of options) {
    last.delete(option.name);
    last.set(option.name, option);
  }
  return last;
}

/** As the user would look for it. */
export function labelOf({ name, variable }: SbatchOption): string {
  return variable ?? `--${name}`;
}

/** For what sbatch itself refuses, on any node. */
export function badRequest(cause: string): Problem {
  return new Problem('bad-request', cause);
}

function requireSound(name: string, rawName: string, value: string | undefined): void {
  if (NAMES.includes(name)) {
    if (value === undefined && OPTIONS[name]?.type === 'string') {
      throw new Error(`${rawName} needs a value`);
    }
    if (value !== undefined && FLAGS.has(name)) throw new Error(`${rawName} takes no value`);
    return;
  }
  // Plugins add only long options, and none that is a slip away from sbatch's own.
  const refusal = `${quote(rawName)} is not an option of sbatch`;
  if (!rawName.startsWith('--')) throw new Error(refusal);
  if (/^cpu[-_]bind$/.test(name)) throw new Error(`${refusal}; give it to srun`);
  const meant = nearest(name.replaceAll('_', '-').toLowerCase(), NAMES) ?? completions(name)[0];
  if (meant) throw new Error(`${refusal}; did you mean --${meant}?`);
}

function completions(start: string): string[] {
  return NAMES.filter((name) => name.startsWith(start));
}

/** A long option may be cut short while it stays unambiguous. */
function spellOut(word: string): string {
  const [, start, value = ''] = /^--([a-z-]+)(=.*)?$/s.exec(word) ?? [];
  const names = start === undefined ? [] : completions(start);
  return names.length === 1 ? `--${names.join()}${value}` : word;
}
