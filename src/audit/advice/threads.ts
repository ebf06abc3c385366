/** Why each process of a kind runs too many threads, and which knob gives it fewer. */
import { count } from '../../base/text.ts';
import { inWords, withRemark, type Advice } from './advice.ts';
import { newSetting, settingOf, written, type Knob, type Setting } from './knobs.ts';
import type { Program } from './program.ts';
import { startedAs, type Runtime, type Started } from './runtimes.ts';

export interface Threading {
  readonly program: Program | undefined;
  readonly processes: number;
  /** The threads of each that are ready to run, and how many it should have. */
  readonly busy: number;
  readonly wanted: number;
  /** How many CPUs each one's mask has, and the node. */
  readonly cpus: { readonly mask: number; readonly node: number };
}

interface Pool {
  readonly runtime: Runtime;
  /** The one that wins comes first. */
  readonly settings: readonly Setting[];
  readonly size: number;
}

/** `from` is undefined for a knob that is to be added. */
export interface Change {
  readonly from: Setting | undefined;
  readonly to: Setting;
}

export function adviseOnThreads(threading: Threading): Advice {
  const { program, processes, busy, wanted } = threading;
  const who = processes > 1 ? `Each of ${processes} processes` : 'The program';
  const pools = (program ? startedAs(program) : []).flatMap((one) => poolOf(one, threading) ?? []);
  const culprit = pools.find((pool) => explains(pool, threading));
  const call = pools.find(({ runtime }) => runtime.call)?.runtime.call;
  if (!culprit) {
    const runs = `${who} runs ${Math.round(busy)} threads`;
    if (call === undefined) {
      const why = `${runs}, and no option or variable that we know of asks for them.`;
      const each = processes > 1 ? 'each process' : 'the program';
      return { cause: 'unknown', why, fix: `have ${each} start ${count(wanted, 'thread')}` };
    }
    const why = `${runs}, which is more than its variables ask for, as after ${call}().`;
    return { cause: 'thread-call', why, fix: withRemark(`${call}(${wanted})`, 'in the program') };
  }
  // Which of several libraries is at work cannot be seen, so all of them are limited.
  const limited = isOfLibrary(culprit) ? pools.filter(isOfLibrary) : [culprit];
  const changes = limited.flatMap((pool) => (pool.size > wanted ? changesTo(pool, wanted) : []));
  const fix = asFix(changes);
  return {
    ...causeOf(culprit, changes, who),
    fix: call && isOfLibrary(culprit) ? withRemark(fix, `and in any call of ${call}()`) : fix,
  };
}

function poolOf({ runtime, source }: Started, { cpus }: Threading): Pool | undefined {
  const { threads, ranks, unasked } = runtime;
  if (!threads) return undefined;
  const knobs = ranks ? [ranks.total, ranks.knob, ...threads] : threads;
  const settings = knobs.flatMap((knob) => settingOf(knob, source) ?? []);
  // What is left open of ranks times threads grows to fill the CPUs.
  const size = ranks ? Infinity : (settings[0]?.size ?? (unasked ? cpus[unasked.fills] : 1));
  return { runtime, settings, size };
}

function isOfLibrary({ runtime: { library, threads = [] } }: Pool): boolean {
  return library !== undefined && threads.every((knob) => !knob.option);
}

/** A library may be loaded and idle, so its pool must be about as large as what is seen to run. */
function explains(pool: Pool, { busy, wanted, cpus }: Threading): boolean {
  const least = pool.runtime.command ? 0 : Math.min(pool.size, cpus.mask) / 2;
  // A program's own pool has a thread that feeds it. A library's caller is one of its pool.
  const most = pool.size + (isOfLibrary(pool) ? 0 : 1);
  return pool.size > wanted && busy >= least && Math.round(busy) <= most;
}

function changesTo({ runtime: { ranks, unasked }, settings }: Pool, wanted: number): Change[] {
  const given = (knob: Knob | undefined) => settings.find((setting) => setting.knob === knob);
  const rankCount = Math.min(given(ranks?.knob)?.size ?? 1, wanted);
  const each = Math.floor(wanted / rankCount);
  const sizeFor = (knob: Knob) =>
    knob === ranks?.knob ? rankCount : knob === ranks?.total ? rankCount * each : each;

  const isCapped = ranks ? given(ranks.total) !== undefined : settings.length > 0;
  const open = isCapped ? [] : [ranks?.knob, unasked?.knob].filter((knob) => !given(knob));
  return [
    ...settings
      .filter(({ knob, size }) => size > sizeFor(knob))
      .map((from) => ({ from, to: { ...from, size: sizeFor(from.knob) } })),
    ...open.flatMap((knob) =>
      knob ? { from: undefined, to: newSetting(knob, sizeFor(knob)) } : [],
    ),
  ];
}

function causeOf({ runtime, settings }: Pool, changes: readonly Change[], who: string) {
  const [winner, ...overridden] = settings.filter((one) =>
    changes.some(({ from }) => from === one),
  );
  if (!winner) {
    const whose = runtime.unasked?.fills === 'node' ? 'of the node' : 'that it may use';
    return {
      cause: 'default-threads',
      why: `${who} starts a thread for every CPU ${whose}.`,
    } as const;
  }
  if (winner.knob.option) {
    const options = [winner, ...overridden].filter(({ knob }) => knob.option).map(written);
    return {
      cause: 'thread-option',
      why: `${who} was started with ${options.join(' ')}.`,
    } as const;
  }
  const losers = settings.filter(({ knob, size }) => !knob.option && size < winner.size);
  const note = losers.length > 0 ? `, which overrides ${inWords(losers.map(written))}` : '';
  return {
    cause: 'thread-variable',
    why: `${who} was started with ${written(winner)}${note}.`,
  } as const;
}

/** A line for the variables, and one for the options. */
export function asFix(changes: readonly Change[]): string {
  const variables = new Set(
    changes.filter(({ to }) => !to.knob.option).map(({ to }) => written(to)),
  );
  const options = changes.filter(({ to }) => to.knob.option);
  const replaced = options.flatMap(({ from }) => (from ? written(from) : [])).join(' ');
  const holder = options.find(({ to }) => to.knob.variable && !to.knob.handedDown)?.to.knob
    .variable;
  const remark =
    replaced === ''
      ? "add it to the program's options"
      : `${holder ? `in ${holder}, ` : ''}in place of ${replaced}`;
  return [
    variables.size > 0 ? `export ${[...variables].join(' ')}` : [],
    options.length > 0 ? withRemark(options.map(({ to }) => written(to)).join(' '), remark) : [],
  ]
    .flat()
    .join('\n');
}
