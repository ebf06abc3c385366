/** The ways in which a job that fits still goes wrong at its srun or mpirun. */
import { basename } from 'node:path';
import { count, quote } from '../../base/text.ts';
import type { Launch, Launches } from '../../node/slurm/launch-lines.ts';
import type { Gap } from '../gaps.ts';
import { workOf } from './fixes/work.ts';
import { fits, type Verdict } from './judge.ts';
import type { Options } from './options.ts';
import type { Share } from './share.ts';

/** A script may have thousands of launches with the same mistake. */
const MAX_REPORTED = 20;
const TORCH_LAUNCHERS = ['torchrun', 'deepspeed'];

export interface Trap {
  readonly trap: string;
  readonly line: number;
  readonly message: string;
  readonly fix: string;
}

/** One launch, in the job as it runs on one kind of node. */
interface Scene extends Share {
  readonly launch: Launch;
  readonly options: Options;
  readonly asked: Verdict['asked'];
  /** The job's tasks, where it states them in any way. */
  readonly tasks: number | undefined;
  /** What srun takes for a task's CPUs, from its own options or from the job's. */
  readonly cpusPerTask: number | undefined;
  readonly stepTasks: number | undefined;
}

interface Rule {
  readonly trap: string;
  readonly launcher: Launch['launcher'];
  /** The first release that has it, and the first that no longer does. */
  readonly since?: string;
  readonly until?: string;
  /** The one of Slurm's variables that the script may have set. With any other, there is no verdict. */
  readonly despite?: string;
  readonly find: (scene: Scene) => readonly [message: string, fix: string] | false;
}

export const RULES: readonly Rule[] = [
  {
    trap: 'tasks-per-gpu-with-cpus',
    launcher: 'srun',
    since: '23.11',
    until: '25.05.1',
    find: ({ options, asked }) => {
      const { tasks, gpus } = workOf(asked);
      const hasGpus = asked.gres.some((gres) => !gres.options.includes('ntasks-per-gpu'));
      return (
        options.has('ntasks-per-gpu') &&
        options.has('cpus-per-task') && [
          'srun fails at once, because it takes --ntasks-per-gpu and --cpus-per-task from the job, and refuses the two together',
          `give sbatch --ntasks=${tasks}${hasGpus ? '' : ` --gpus=${gpus}`} in place of --ntasks-per-gpu`,
        ]
      );
    },
  },
  {
    trap: 'two-cpu-counts',
    launcher: 'srun',
    since: '23.11',
    despite: 'SLURM_CPUS_PER_TASK',
    find: ({ launch, options, asked }) => {
      const exported = Number(launch.variables.get('SLURM_CPUS_PER_TASK'));
      return (
        options.has('cpus-per-task') &&
        !launch.counts.has('cpus-per-task') &&
        exported > 0 &&
        exported !== asked.cpusPerTask && [
          "srun fails at once, because the script's SLURM_CPUS_PER_TASK is not the job's --cpus-per-task",
          `give srun --cpus-per-task=${exported}, and leave the variable alone`,
        ]
      );
    },
  },
  {
    trap: 'too-many-nodes',
    launcher: 'srun',
    find: ({ launch, asked, nodes }) => {
      const wanted = launch.counts.get('nodes') ?? 0;
      return (
        wanted > Math.max(nodes, asked.maxNodes ?? 0) && [
          `srun fails, because it asks for ${wanted} nodes of a job that has ${nodes}`,
          `give sbatch --nodes=${wanted}`,
        ]
      );
    },
  },
  {
    trap: 'too-many-cpus',
    launcher: 'srun',
    find: ({ stepTasks = 1, cpusPerTask = 1, nodes, cpu, asked }) => {
      const [wanted, held] = [stepTasks * cpusPerTask, nodes * cpu.held];
      return (
        !asked.overcommit &&
        wanted > held && [
          `srun fails, because it asks for ${count(stepTasks, 'task')} x ${count(cpusPerTask, 'CPU')} of a job that holds ${count(held, 'CPU')}`,
          stepTasks > 1 && stepTasks <= held
            ? `give srun --cpus-per-task=${Math.floor(held / stepTasks)}`
            : `give sbatch --ntasks=${stepTasks} --cpus-per-task=${cpusPerTask}`,
        ]
      );
    },
  },
  {
    trap: 'too-many-gpus',
    launcher: 'srun',
    find: ({ launch: { counts }, gres, nodes, asked }) => {
      const [perNode = 0, total = 0] = [counts.get('gpus-per-node'), counts.get('gpus')];
      return (
        !asked.exclusive &&
        (perNode > gres.gpus || total > nodes * gres.gpus) && [
          `srun fails, because it asks for more GPUs than the job's ${gres.gpus} on a node`,
          `give sbatch ${total > 0 ? `--gpus=${total}` : `--gres=gpu:${perNode}`}`,
        ]
      );
    },
  },
  {
    trap: 'too-much-memory',
    launcher: 'srun',
    find: ({ launch, job, memory: { mebibytes } }) => {
      const wanted = launch.counts.get('mem') ?? 0;
      return (
        job.policy.countsMemory &&
        mebibytes > 0 &&
        wanted > mebibytes && [
          `srun fails, because it asks for ${wanted} MiB of a job that holds ${mebibytes} on a node`,
          `give sbatch --mem=${wanted}`,
        ]
      );
    },
  },
  {
    trap: 'runs-more-than-once',
    launcher: 'srun',
    find: ({ stepTasks, cpusPerTask = Infinity, cpu, nodes }) => {
      const copies = Math.floor(cpu.usable / cpusPerTask);
      return (
        stepTasks === undefined &&
        copies > 1 && [
          `srun runs the program ${copies === 2 ? 'twice' : `${copies} times`}${nodes > 1 ? ' on each node' : ''}, because nothing states the number of tasks, and the job holds ${cpu.usable} CPUs`,
          `give sbatch --ntasks=${nodes}`,
        ]
      );
    },
  },
  {
    trap: 'launcher-in-every-task',
    launcher: 'srun',
    find: ({ launch, nodes, stepTasks = nodes }) => {
      const program = basename(launch.command[0] ?? '');
      const each = Math.ceil(stepTasks / nodes);
      if (/^mpi(run|exec)(\.|$)/.test(program) && stepTasks > 1) {
        return [
          `srun starts ${quote(program)} ${stepTasks} times, and each tries to start all ranks`,
          'remove srun',
        ];
      }
      return (
        TORCH_LAUNCHERS.includes(program) &&
        each > 1 && [
          `srun starts ${program} ${each} times on a node, and each starts all of that node's workers`,
          'ask for one task on each node, with the CPUs and GPUs of them all',
        ]
      );
    },
  },
  {
    trap: 'cpus-not-inherited',
    launcher: 'srun',
    since: '22.05',
    until: '23.11',
    find: ({ cpusPerTask, asked: { cpusPerTask: meant = 1 } }) =>
      cpusPerTask === undefined &&
      meant > 1 && [
        `srun counts 1 CPU for each task, and not ${meant}, because this release does not take --cpus-per-task from the job`,
        `give srun --cpus-per-task=${meant}`,
      ],
  },
  {
    trap: 'one-gpu-visible',
    launcher: 'srun',
    since: '21.08',
    find: ({ launch, options, gres, nodes, stepTasks = 1 }) =>
      (options.has('gpus-per-task') || launch.counts.has('gpus-per-task')) &&
      !options.has('gpu-bind') &&
      stepTasks > nodes &&
      /python|\.py\b|jax|lightning/i.test(launch.command.join(' ')) && [
        "with --gpus-per-task, each task sees only its own GPUs, numbered from 0. JAX and Lightning take the GPU with the task's local number, and so fail in every task but a node's first",
        `for those, ask for --gres=gpu:${gres.gpus} in place of --gpus-per-task`,
      ],
  },
  {
    trap: 'too-few-slots',
    launcher: 'mpirun',
    find: ({ launch, tasks, nodes, cpu, asked: { cpusPerTask = 1 } }) => {
      const ranks = launch.counts.get('ntasks') ?? 0;
      const slots = tasks ?? nodes * Math.floor(cpu.held / cpusPerTask);
      const each = Math.max(Math.floor((slots * cpusPerTask) / ranks), 1);
      return (
        !launch.namesOtherMpi &&
        ranks > slots && [
          `Open MPI's mpirun fails with "not enough slots", because it starts ${ranks} ranks and has ${count(slots, 'slot')}, one for each of the job's tasks`,
          `give sbatch --ntasks=${ranks} --cpus-per-task=${each}`,
        ]
      );
    },
  },
];

/** The first trap of each launch, where the job meets it on every kind of node that it may get. */
export function findTraps({ understood }: Launches, verdict: Verdict, options: Options): Trap[] {
  // The sums are those of one node, and the others of a mixed job may hold more.
  if (verdict.isMixed) return [];
  const { version } = verdict.job;
  const rules = RULES.filter(
    ({ since, until }) => (!since || version.atLeast(since)) && !(until && version.atLeast(until)),
  );
  const traps = understood.flatMap((launch) => {
    const scenes = verdict.kinds
      .filter(fits)
      .map((kind) => sceneOf(kind, launch, verdict, options));
    const found = rules.flatMap(({ trap, launcher, despite, find }) => {
      const isChanged = [...launch.variables.keys()].some((name) => name !== despite);
      if (launcher !== launch.launcher || isChanged) return [];
      const [first, ...others] = scenes.map(find);
      return first && others.every(Boolean)
        ? { trap, line: launch.line, message: first[0], fix: first[1] }
        : [];
    });
    return found.slice(0, 1);
  });
  return traps.slice(0, MAX_REPORTED);
}

function sceneOf(share: Share, launch: Launch, { asked }: Verdict, options: Options): Scene {
  const { counts } = launch;
  const tasks = asked.tasks ?? (asked.tasksPerNode && asked.tasksPerNode * share.nodes);
  const { request, version } = share.job;
  // Where MaxMemPerCPU adds CPUs, it is not known how many of them srun gives each task.
  const ofJob = asked.cpusPerTask && (request === asked ? asked.cpusPerTask : NaN);
  const inherited = version.srunIgnoresCpusPerTask ? undefined : ofJob;
  const perNode = counts.get('ntasks-per-node');
  return {
    ...share,
    ...{ launch, options, asked, tasks },
    cpusPerTask: launch.repeatsCpusPerTask ? ofJob : (counts.get('cpus-per-task') ?? inherited),
    stepTasks:
      counts.get('ntasks') ??
      (perNode === undefined ? tasks : perNode * (counts.get('nodes') ?? share.nodes)),
  };
}

export function describeTrap({ line, message, fix }: Trap): string {
  return `On line ${line}, ${message}. To mend it, ${fix}`;
}

export function gapsOfLaunches({ understood, others }: Launches): Gap[] {
  const changed = understood.filter(({ variables }) => variables.size > 0).map(({ line }) => line);
  const gap = (lines: readonly number[], why: string): Gap =>
    lines.length > 0 && [`The launch on line ${lines.slice(0, MAX_REPORTED).join(', ')}`, why];
  return [
    gap(others, 'it has an option, a variable or a condition that is not understood'),
    gap(changed, "the script changes the launcher's variables before it"),
  ];
}
