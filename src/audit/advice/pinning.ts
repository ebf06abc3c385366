/** What, in the way that a program was started, sets the masks of its threads. */
import { basename } from 'node:path';
import { inWords, withRemark, type Advice } from './advice.ts';
import { findOption } from './knobs.ts';
import type { Program } from './program.ts';
import { runtimesOf } from './runtimes.ts';

const PINNING_COMMANDS = ['taskset', 'numactl', 'hwloc-bind', 'likwid-pin'];

/** `counts` can leave out the values of variables that could not have done the harm. */
export function pinningsOf(
  program: Program,
  counts: (value: string) => boolean = () => true,
): Advice[] {
  return [byOption(program), byVariables(program, counts), byCommand(program)].flat();
}

function byOption(program: Program): Advice[] {
  return runtimesOf(program).flatMap(({ pinOption }): Advice[] => {
    if (!pinOption) return [];
    const { option, on, off } = pinOption;
    if (findOption([option], program.arguments)?.value !== on) return [];
    const why = `The program pins its own threads, as it was started with ${option} ${on}.`;
    const fix = withRemark(`${option} ${off}`, `in place of ${option} ${on}`);
    return [{ cause: 'pinning-option', why, fix }];
  });
}

/** A variable counts only where a runtime that obeys it is loaded, here or in the parent, whose mask is inherited. */
function byVariables(program: Program, counts: (value: string) => boolean): Advice[] {
  const { variables, parent } = program;
  const libraries = [...program.libraries, ...(parent?.libraries ?? [])];
  const runtimes = runtimesOf({ ...program, libraries });
  const obeyed = runtimes.flatMap(({ pinnedBy = {} }) => Object.entries(pinnedBy));
  const pinning = obeyed.filter(([name, harmless]) => !harmless.test(variables[name] ?? ''));
  const names = [...new Set(pinning.map(([name]) => name))];
  if (!names.some((name) => counts(variables[name] ?? ''))) return [];

  const ours = variables.AFFINITY_EXPORTED?.split(' ') ?? [];
  const own = names.filter((name) => !ours.includes(`${name}=${variables[name]}`));
  const ofKeyword: Advice = {
    cause: 'omp-keyword',
    why: 'The keyword omp made OpenMP pin the main thread, and the workers inherited its core.',
    fix: 'remove omp from SLURM_AFFINITY_BIND',
  };
  const ofUser: Advice = {
    cause: 'pinning-variable',
    why: `OpenMP pinned them there, because ${inWords(own)} ${own.length > 1 ? 'are' : 'is'} set.`,
    fix: `unset ${own.join(' ')}`,
  };
  return [own.length > 0 ? ofUser : [], own.length < names.length ? ofKeyword : []].flat();
}

function byCommand({ variables }: Program): Advice[] {
  const command = PINNING_COMMANDS.find((name) => name === basename(variables._ ?? ''));
  if (command === undefined) return [];
  const why = `The program was started through ${command}.`;
  return [{ cause: 'pinning-command', why, fix: `start the program without ${command}` }];
}
