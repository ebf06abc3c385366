/** Reads sbatch's options, from a command line and from a script's #SBATCH lines. */
import { parseArgs, type ParseArgsConfig } from 'node:util';
import { blaming, Problem } from '../problem.ts';
import { quote } from '../text.ts';

/** `name/letter`. We must know all of them, to tell a value from the script's name. */
const WITH_VALUE = `account/A acctg-freq array/a batch bb bbf begin/b chdir/D cluster-constraint
  clusters/M comment constraint/C container container-id core-spec/S cores-per-socket cpu-freq
  cpus-per-gpu cpus-per-task/c deadline delay-boot dependency/d distribution/m error/e exclude/x
  export export-file extra extra-node-info/B gid gpu-bind gpu-freq gpus/G gpus-per-node
  gpus-per-socket gpus-per-task gres gres-flags hint input/i job-name/J kill-on-invalid-dep
  licenses/L mail-type mail-user mcs-label mem mem-bind mem-per-cpu mem-per-gpu mincpus network
  nodefile/F nodelist/w nodes/N ntasks/n ntasks-per-core ntasks-per-gpu ntasks-per-node
  ntasks-per-socket open-mode output/o partition/p power prefer priority profile qos/q reservation
  segment signal sockets-per-node switches tasks-per-node thread-spec threads-per-core time/t
  time-min tmp tres-bind tres-per-task uid wait-all-nodes wckey wrap`;
/** Some of these take a value, but only after `=`. */
const WITHOUT_VALUE = `contiguous exclusive get-user-env hold/H ignore-pbs nice no-kill/k no-requeue
  oom-kill-step overcommit/O oversubscribe/s parsable propagate quiet/Q reboot requeue resv-ports
  spread-job stepmgr test-only use-min-nodes verbose/v wait/W`;

const OPTIONS: NonNullable<ParseArgsConfig['options']> = Object.fromEntries(
  (['string', 'boolean'] as const).flatMap((type) =>
    (type === 'string' ? WITH_VALUE : WITHOUT_VALUE).split(/\s+/).map((entry) => {
      const [name = '', short] = entry.split('/');
      return [name, short ? { type, short } : { type }];
    }),
  ),
);

export interface SbatchOptions {
  /** By long name. */
  readonly values: ReadonlyMap<string, string>;
  readonly script: string | undefined;
  /** Options that we do not know. A site's plugins add some. */
  readonly unknown: readonly string[];
}

export function parseSbatchArguments(words: readonly string[]): SbatchOptions {
  const args = words.map(spellOut);
  const { tokens } = parseArgs({ args, options: OPTIONS, strict: false, tokens: true });
  const values = new Map<string, string>();
  const unknown: string[] = [];
  for (const token of tokens) {
    // What follows the script's name is the script's.
    if (token.kind === 'positional') return { values, unknown, script: token.value };
    if (token.kind !== 'option') continue;
    const type = Object.hasOwn(OPTIONS, token.name) ? OPTIONS[token.name]?.type : undefined;
    if (type === 'string' && token.value === undefined) {
      throw new Error(`${token.rawName} needs a value`);
    }
    if (type) values.set(token.name.replace(/^tasks-/, 'ntasks-'), token.value ?? '');
    else unknown.push(token.rawName);
  }
  return { values, unknown, script: undefined };
}

/** sbatch stops reading at the first command. */
export function parseBatchScript(text: string, file: string): SbatchOptions {
  if (text.trim() === '') throw new Problem('unreadable-input', `${file} is empty`);
  const values = new Map<string, string>();
  const unknown: string[] = [];
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    if (!/^\s*(#|$)/.test(line)) break;
    if (!/^#SBATCH\s/.test(line)) continue;
    const found = blaming(`${file}:${index + 1}`, () =>
      parseDirective(line.slice('#SBATCH'.length)),
    );
    for (const [name, value] of found.values) values.set(name, value);
    unknown.push(...found.unknown);
  }
  return { values, unknown, script: undefined };
}

function parseDirective(text: string): SbatchOptions {
  const pieces = text.match(/(?:"[^"]*"|'[^']*'|[^\s#])+|#.*/gs) ?? [];
  const words = pieces
    .filter((piece) => !piece.startsWith('#'))
    .map((word) => word.replace(/(["'])(.*?)\1/g, '$2'));
  const found = parseSbatchArguments(words);
  if (found.script === undefined || found.unknown.length > 0) return found;
  const cause = /^(hetjob|packjob)$/.test(found.script)
    ? 'give the parts of a heterogeneous job one by one'
    : `${quote(found.script)} is not an option`;
  throw new Error(cause);
}

/** A long option may be cut short while it stays unambiguous. */
function spellOut(word: string): string {
  const [, start, value = ''] = /^--([a-z-]+)(=.*)?$/s.exec(word) ?? [];
  const names =
    start === undefined ? [] : Object.keys(OPTIONS).filter((name) => name.startsWith(start));
  return names.length === 1 ? `--${names.join()}${value}` : word;
}
