/** Reads the srun and mpirun lines of a batch script. One that is in any doubt is not understood. */
import { basename } from 'node:path';
import { parseMebibytes } from './sbatch-values.ts';
import { shellCommands } from './shell-commands.ts';

export interface Launch {
  readonly line: number;
  readonly launcher: 'srun' | 'mpirun';
  /** By srun's name for each. NaN is a count that one of Slurm's own variables gives. */
  readonly counts: ReadonlyMap<string, number>;
  /** Whether the script hands the job's own `--cpus-per-task` on to it. */
  readonly repeatsCpusPerTask: boolean;
  /** The program and its arguments. */
  readonly command: readonly string[];
  /** The launcher's own variables that the script has set or unset by then. */
  readonly variables: ReadonlyMap<string, string | undefined>;
  /** Whether the script names an MPI other than Open MPI. */
  readonly namesOtherMpi: boolean;
}

export interface Launches {
  readonly understood: readonly Launch[];
  /** The lines of the others. */
  readonly others: readonly number[];
}

interface Grammar {
  /** Each spelling, with the count that it gives. */
  readonly counts: Readonly<Record<string, string>>;
  /** The options that bear on no count, with the number of words that follow each. */
  readonly others: Readonly<Record<string, number>>;
  readonly variables: RegExp;
}

const taking = (words: number, list: string) =>
  Object.fromEntries(list.split(/\s+/).map((name) => [name, words]));
const giving = (count: string, list = `--${count}`) =>
  Object.fromEntries(list.split(' ').map((name) => [name, count]));

const GRAMMARS: Readonly<Record<Launch['launcher'], Grammar>> = {
  srun: {
    counts: {
      ...giving('ntasks', '-n --ntasks'),
      ...giving('nodes', '-N --nodes'),
      ...giving('cpus-per-task', '-c --cpus-per-task'),
      ...giving('ntasks-per-node'),
      ...giving('gpus', '-G --gpus'),
      ...giving('gpus-per-node', '--gpus-per-node --gres'),
      ...giving('gpus-per-task'),
      ...giving('mem'),
    },
    others: {
      ...taking(
        0,
        '-l --label -u --unbuffered -v --verbose -Q --quiet -K --kill-on-bad-exit --exact --exclusive --overlap',
      ),
      ...taking(
        1,
        `--mpi --cpu-bind --cpu_bind --mem-bind --cpu-freq --affinity --export -m --distribution -o
        --output -e --error -i --input -J --job-name -D --chdir -t --time -W --wait --container-image
        --container-mounts --container-workdir`,
      ),
    },
    variables:
      /^(SRUN_|SLURM_(N|CPUS_|GPU|TRES|GRES|MEM_PER|HINT|OVERCOMMIT|THREADS|JOB_(ID|NUM)))/,
  },
  mpirun: {
    counts: giving('ntasks', '-n -np --n --np'),
    others: {
      ...taking(0, '--report-bindings --tag-output --allow-run-as-root --display-map -v'),
      ...taking(1, '--bind-to -bind-to -x -wdir --wdir'),
      ...taking(2, '--mca -mca'),
    },
    variables: /^(OMPI|PRTE)_MCA_(rmaps|ras|orte|prte)|^SLURM_(TASKS_PER_NODE|JOB_?ID|NODELIST)/,
  },
};
const OTHER_MPI = /mpich|mvapich|\bimpi\b|intel|oneapi|I_MPI_|hydra/i;
const CPUS_OF_JOB = /^\$\{?SLURM_CPUS_PER_TASK\}?$/;
const ASSIGNMENT = /^([a-z_]\w*)=(.*)$/is;

export function readLaunches(script: string): Launches {
  const commands = shellCommands(script);
  const namesOtherMpi = commands.some(({ words }) => words.some((word) => OTHER_MPI.test(word)));
  const [understood, others]: [Launch[], number[]] = [[], []];
  const exported = new Map<string, string | undefined>();
  for (const { line, words, isConditional } of commands) {
    const start = words.findIndex((word) => !ASSIGNMENT.test(word));
    const [program = '', ...rest] = start < 0 ? [] : words.slice(start);
    const launcher = launcherOf(program);
    if (!launcher) {
      const set = ['export', 'unset'].includes(program) ? rest : start < 0 ? words : [];
      for (const [name, value] of variablesIn(set)) {
        exported.set(name, isConditional ? undefined : value);
      }
      continue;
    }
    const grammar = GRAMMARS[launcher];
    const parsed = isConditional ? undefined : parseLaunch(rest, grammar);
    const all = [...exported, ...variablesIn(words.slice(0, start))];
    const variables = new Map(all.filter(([name]) => grammar.variables.test(name)));
    if (!parsed) {
      others.push(line);
      continue;
    }
    const isExported = CPUS_OF_JOB.test(variables.get('SRUN_CPUS_PER_TASK') ?? '');
    if (isExported) variables.delete('SRUN_CPUS_PER_TASK');
    const { counts, command, cpusText } = parsed;
    const repeatsCpusPerTask = cpusText === undefined ? isExported : CPUS_OF_JOB.test(cpusText);
    understood.push({
      line,
      launcher,
      counts,
      repeatsCpusPerTask,
      command,
      variables,
      namesOtherMpi,
    });
  }
  return { understood, others };
}

function launcherOf(program: string): Launch['launcher'] | undefined {
  const name = basename(program);
  if (name === 'srun') return name;
  return /^mpi(run|exec)(\.openmpi)?$/.test(name) ? 'mpirun' : undefined;
}

/** Only those that some launcher reads. */
function variablesIn(words: readonly string[]): [string, string | undefined][] {
  return words.flatMap((word) => {
    const [, name = word, value] = ASSIGNMENT.exec(word) ?? [];
    const isRead = Object.values(GRAMMARS).some(({ variables }) => variables.test(name));
    return isRead ? [[name, value]] : [];
  });
}

function parseLaunch(words: readonly string[], grammar: Grammar) {
  const counts = new Map<string, number>();
  const rest = words.toReversed();
  let cpusText: string | undefined;
  while (rest.at(-1)?.startsWith('-')) {
    const word = rest.pop() ?? '';
    const isWhole = word in grammar.counts || word in grammar.others;
    const [, name = word, attached] = isWhole
      ? []
      : (/^(--[^=]+)=(.*)$/s.exec(word) ?? /^(-\w)(.+)$/s.exec(word) ?? []);
    const [count, following] = [grammar.counts[name], grammar.others[name]];
    if (count !== undefined) {
      const text = attached ?? rest.pop() ?? '';
      const amount = amountOf(name, text);
      if (amount === undefined) return undefined;
      counts.set(count, amount);
      if (count === 'cpus-per-task') cpusText = text;
    } else if (following === undefined) return undefined;
    // A second letter may be an option of its own.
    else if (following === 0 && attached !== undefined && /^-\w[a-z]/i.test(word)) return undefined;
    else if (attached === undefined) {
      const values = rest.splice(rest.length - following);
      if (values.some((value) => /^(rmaps|ras)/.test(value))) return undefined;
    }
  }
  const command = rest.reverse();
  // The shell may put more options in the place of a variable, and a colon starts a second program.
  const isPlain = /^([^$`]|\$\{?\w+\}?\/)/.test(command[0] ?? '') && !command.includes(':');
  return isPlain ? { counts, command, cpusText } : undefined;
}

function amountOf(name: string, text: string): number | undefined {
  if (/^\$\{?SLURM_\w+\}?$/.test(text)) return NaN;
  if (name === '--mem') return /^\d{1,12}[kmgt]?$/i.test(text) ? parseMebibytes(text) : undefined;
  const pattern = name === '--gres' ? /^gpu(?::[a-z]\w*)?:(\d{1,9})$/i : /^(\d{1,9})$/;
  const digits = pattern.exec(text)?.[1];
  return digits === undefined ? undefined : Number(digits);
}
