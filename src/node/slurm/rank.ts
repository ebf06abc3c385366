/** How launchers other than srun tell a process that it is one of their ranks. */
import { Problem } from '../../base/problem.ts';
import { quote } from '../../base/text.ts';
import { TaskEnvironment, type Environment } from './task-environment.ts';

/** Innermost first, as torchrun is often itself a rank of mpirun. The hook forwards each name. */
const LAUNCHERS = [
  { kind: 'torch', id: 'LOCAL_RANK', sizes: ['LOCAL_WORLD_SIZE', 'LOCAL_SIZE'] },
  { kind: 'openmpi', id: 'OMPI_COMM_WORLD_LOCAL_RANK', sizes: ['OMPI_COMM_WORLD_LOCAL_SIZE'] },
  { kind: 'mvapich', id: 'MV2_COMM_WORLD_LOCAL_RANK', sizes: ['MV2_COMM_WORLD_LOCAL_SIZE'] },
  { kind: 'mvapich', id: 'MVP_COMM_WORLD_LOCAL_RANK', sizes: ['MVP_COMM_WORLD_LOCAL_SIZE'] },
  { kind: 'pals', id: 'PALS_LOCAL_RANKID', sizes: ['PALS_LOCAL_SIZE'] },
  { kind: 'hydra', id: 'MPI_LOCALRANKID', sizes: ['MPI_LOCALNRANKS'] },
] as const;

const BINDING_SETTINGS =
  /^((OMPI|PRTE)_MCA_(.*(binding|mapping)_policy|bind_?to|map_?by)|I_MPI_PIN(_DOMAIN|_PROCESSOR_LIST|_ORDER)?|HYDRA_BINDING)$/;

type Launcher = (typeof LAUNCHERS)[number];

/** A process's word, unchecked, on which rank of its node it is. */
export interface RankClaim {
  readonly launcher: Launcher;
  readonly id: string;
  readonly size: string | undefined;
}

export interface RankNumber {
  readonly id: number;
  readonly size: number;
}

export function claimsIn(variables: Environment): RankClaim[] {
  const claims = LAUNCHERS.flatMap((launcher): RankClaim[] => {
    const size = launcher.sizes.map((name) => variables[name]).find((text) => text !== undefined);
    const id = launcher.kind === 'torch' ? torchRank(variables, size) : variables[launcher.id];
    return id === undefined ? [] : [{ launcher, id, size }];
  });
  const [first, ...others] = claims;
  // Only torchrun sets the first, and only deepspeed the second.
  const isFromLauncher = (variables.TORCHELASTIC_RUN_ID ?? variables.LOCAL_SIZE) !== undefined;
  if (first?.launcher.kind !== 'torch' || isFromLauncher) return claims;
  // Scripts often copy srun's or mpirun's numbers for PyTorch. That makes no new rank.
  const { localId, localTasks = 1 } = new TaskEnvironment(variables);
  const ofSlurm = localTasks > 1 ? [{ id: String(localId), size: String(localTasks) }] : [];
  const isCopy = [...others, ...ofSlurm].some(
    ({ id, size }) => id === first.id && size === (first.size ?? size),
  );
  return isCopy ? others : claims;
}

function torchRank(variables: Environment, size: string | undefined): string | undefined {
  const { LOCAL_RANK: id, RANK: rank = '', CUDA_VISIBLE_DEVICES: gpus } = variables;
  // Lightning's workers are not told how many they are, and their parent is one of them.
  if (size === undefined) return variables.NODE_RANK === undefined ? id : undefined;
  // torchrun --virtual-local-rank shows each worker one GPU, and calls them all 0.
  const isVirtual =
    id === '0' && variables.TORCHELASTIC_RUN_ID !== undefined && gpus?.includes(',') === false;
  const position = Number(rank) % Number(size);
  return isVirtual && position > 0 ? String(position) : id;
}

/**
 * Whether Python's multiprocessing started a process with these arguments. Such a worker sets its
 * rank's variables only once it runs, so its helpers are the first in which /proc shows them.
 */
export function isPythonsChild(words: readonly string[]): boolean {
  return words.some((word) => word.startsWith('from multiprocessing.'));
}

/** What a process claims and its parent does not. A rank's children inherit the rest. */
export function newClaim(own: Environment, parent: Environment): RankClaim | undefined {
  const inherited = claimsIn(parent);
  const isInherited = ({ launcher, id, size }: RankClaim) =>
    inherited.some(
      (other) => other.launcher === launcher && other.id === id && other.size === size,
    );
  return claimsIn(own).find((claim) => !isInherited(claim));
}

export function numberOf({ launcher, id, size }: RankClaim, maxRanks: number): RankNumber {
  const read = (text: string) => (/^\s*\d{1,9}\s*$/.test(text) ? Number(text) : NaN);
  if (size === undefined) {
    throw badRank(
      `${launcher.id} is set, but ${launcher.sizes[0]} does not say how many ranks there are`,
    );
  }
  if (!(read(size) >= 1 && read(size) <= maxRanks)) {
    throw badRank(
      `${launcher.sizes[0]} is ${quote(size)}, and must be a number from 1 to ${maxRanks}`,
    );
  }
  if (!(read(id) < read(size))) {
    throw badRank(
      `${launcher.id} is ${quote(id)}, and must be a number from 0 to ${read(size) - 1}`,
    );
  }
  return { id: read(id), size: read(size) };
}

/** Open MPI and Intel MPI bind their ranks unasked. The others do so only when told to. */
export function bindsByDefault({ launcher }: RankClaim, variables: Environment): boolean {
  return launcher.kind === 'openmpi' || variables.I_MPI_ROOT !== undefined;
}

/** Whether the user told the launcher where to put its ranks, or may have. */
export function isToldToBind(
  variables: Environment,
  launcherArguments: readonly string[],
): boolean {
  const options =
    /^--?(bind-to|map-by|binding|cpu-(set|list|bind)|rankfile|rf|numa.binding|bind_cores_to_rank)(=|$)/;
  // As in `--prtemca hwloc_default_binding_policy core`.
  const parameters = /^(\w+_(binding|mapping)_policy|bind_?to|map_?by)$/;
  // Open MPI 5's daemon on a further node gets mpirun's options by message, where we cannot see them.
  const isHidden = /(^|\/)prted$/.test(launcherArguments[0] ?? '');
  return (
    isHidden ||
    Object.keys(variables).some((name) => BINDING_SETTINGS.test(name)) ||
    launcherArguments.some((word) => options.test(word) || parameters.test(word))
  );
}

/** Fails no program: it runs where it was. */
export function badRank(reason: string): Problem {
  return new Problem('bad-rank', reason);
}
