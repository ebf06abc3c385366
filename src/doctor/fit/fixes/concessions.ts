/** What a request can give up, option by option, and the steps by which it can have that back. */
import { parseMebibytes, parseMinutes } from '../../../node/slurm/sbatch-values.ts';
import { GRES_OPTIONS } from '../gres-request.ts';
import type { Verdict } from '../judge.ts';
import { MEMORY_OPTIONS, type Options } from '../options.ts';
import { changes, NO_CHANGES, type Changes } from './changes.ts';
import { gresEntries, spellGres, type GresEntry } from './gres-text.ts';
import type { Work } from './work.ts';

/** They say where and how the work lies, and not how much there is. The first are missed the most. */
const PLACEMENT = `constraint nodelist exclude hint threads-per-core ntasks-per-core exclusive
  gres-flags ntasks-per-socket cores-per-socket extra-node-info core-spec overcommit`.split(/\s+/);

/** A number that can be raised from 1 to `top`. It is spelt into the changes so far. */
export interface Dial {
  readonly top: number;
  readonly at: (value: number, sofar: Changes) => Changes;
}

export interface Concession {
  /** The most that can be given up. */
  readonly utmost: Changes;
  readonly dials: readonly Dial[];
}

/** Those that leave the job all its tasks, CPUs, GPUs, memory and time. */
export function ofPlacement(options: Options, verdict: Verdict, work: Work): Concession[] {
  const { asked, job } = verdict;
  const { defaultCpusPerGpu } = job.policy;
  const takesDefault = work.gpus > 0 && !asked.cpusPerGpu && !asked.cpusPerTask;
  const perSocket = options.text('gpus-per-socket');
  const perNode = gresEntries('gpus', perSocket ?? '').map((entry) => ({
    ...entry,
    count: entry.count * (asked.socketsPerNode ?? 1),
  }));
  const bySocket = changes({
    'sockets-per-node': undefined,
    ...(perSocket && { 'gpus-per-socket': undefined, 'gpus-per-node': spellGres(perNode) }),
  });
  // sbatch takes the number of tasks from the options for sockets and cores, which may now go.
  const tasks = asked.tasks && !options.has('ntasks') && !options.has('ntasks-per-node');
  return [
    ...GRES_OPTIONS.filter((name) => name !== 'gpus-per-socket').flatMap((name) =>
      anyType(options, name),
    ),
    ...PLACEMENT.filter((name) => options.has(name)).map((name) => whole({ [name]: undefined })),
    ...(options.has('sockets-per-node') || perSocket ? [{ utmost: bySocket, dials: [] }] : []),
    ...(takesDefault && defaultCpusPerGpu ? [lowered('cpus-per-gpu', defaultCpusPerGpu)] : []),
    ...(tasks && !asked.tasksPerGpu ? [whole({ ntasks: work.tasks })] : []),
  ];
}

/** Those that slow the job or cut it short, and leave it its tasks, GPUs and memory. */
export function ofPace(options: Options, { job }: Verdict): Concession[] {
  const minutes = (text: string) => Math.min(parseMinutes(text) || Infinity, job.policy.maxMinutes);
  return [
    ...counts(options, ['cpus-per-task', 'cpus-per-gpu', 'mincpus']),
    ...gresCounts(options, 'tres-per-task', ({ lead }) => lead === 'cpu='),
    ...(job.policy.maxMinutes < Infinity ? counts(options, ['time', 'time-min'], minutes) : []),
    ...(options.has('tmp')
      ? [
          {
            ...lowered('tmp', options.read('tmp', parseMebibytes) ?? 0),
            utmost: changes({ tmp: undefined }),
          },
        ]
      : []),
  ];
}

/** Those that take from the work itself. A job that asked for GPUs always keeps one. */
export function ofWork(options: Options, work: Work): Concession[] {
  return [
    ...GRES_OPTIONS.flatMap((name) => gresCounts(options, name, () => true)),
    ...counts(options, ['nodes'], () => work.nodes),
    ...counts(options, ['ntasks', 'ntasks-per-node', 'ntasks-per-gpu']),
    ...counts(options, MEMORY_OPTIONS, parseMebibytes),
  ];
}

/** The same on all the nodes that the job has a use for, which may hold more of it than its own do. */
export function ofWorkOnMoreNodes(options: Options, work: Work, most: number): Concession[] {
  const nodes = Math.min(most, work.tasks, work.gpus || Infinity);
  if (nodes <= work.nodes) return [];
  const others = ofWork(options, work).filter(({ utmost }) => !utmost.has('nodes'));
  return [...others, whole({ nodes })];
}

function whole(values: Parameters<typeof changes>[0]): Concession {
  return { utmost: changes(values), dials: [] };
}

function lowered(name: string, top: number): Concession {
  const at = (value: number) => changes({ [name]: value });
  return { utmost: at(1), dials: [{ top, at }] };
}

function counts(
  options: Options,
  names: readonly string[],
  parse: (text: string) => number = Number,
) {
  return names.flatMap((name) => {
    const top = options.read(name, parse) ?? 0;
    return top > 1 ? lowered(name, top) : [];
  });
}

/** GPUs of several types become their sum. */
function anyType(options: Options, name: string): Concession[] {
  const entries = gresEntries(name, options.text(name) ?? '');
  const [first, ...more] = entries.filter(({ isGpu }) => isGpu);
  if (!first?.type) return [];
  const count = more.reduce((total, entry) => total + entry.count, first.count);
  const others = entries.filter(({ isGpu }) => !isGpu);
  return [whole({ [name]: spellGres([{ ...first, type: '', count }, ...others]) })];
}

/** Each count of a list is raised by itself, and then gets its type back. */
function gresCounts(
  options: Options,
  name: string,
  may: (entry: GresEntry) => boolean,
): Concession[] {
  const text = options.text(name);
  if (text === undefined || /^none$/i.test(text)) return [];
  const asked = gresEntries(name, text);
  if (!asked.some(may)) return [];
  const isAlone = asked.filter(({ isGpu }) => isGpu).length === 1;
  const least = asked.map((entry) =>
    may(entry)
      ? { ...entry, type: isAlone ? '' : entry.type, count: Math.min(entry.count, 1) }
      : entry,
  );
  const setting = (index: number, part: Partial<GresEntry>, sofar: Changes) => {
    const now = gresEntries(name, sofar.get(name) ?? text);
    return changes({
      [name]: spellGres(now.map((one, at) => (at === index ? { ...one, ...part } : one))),
    });
  };
  const dials = asked.flatMap(({ count: top, type }, index): Dial[] => [
    { top, at: (count, sofar) => setting(index, { count }, sofar) },
    { top: 1, at: (_, sofar) => (type ? setting(index, { type }, sofar) : NO_CHANGES) },
  ]);
  return [{ utmost: changes({ [name]: spellGres(least) }), dials }];
}
