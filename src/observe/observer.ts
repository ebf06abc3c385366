import { basename } from 'node:path';
import { areSame, groupBy } from '../collections.ts';
import { isRunning, tasksOf } from '../findings/observed.ts';
import type { ObservedJob, ObservedStep, ObservedTask, ThreadGroup } from '../findings/observed.ts';
import { IdSet } from '../ids/id-set.ts';
import type { Sample } from '../linux/sweep.ts';
import { isScriptStep } from '../slurm/cgroup-layout.ts';
import { taskPlugins } from '../slurm/site-facts.ts';
import { gpusAt, visibleGpus } from '../slurm/task-gpus.ts';
import type { Gpu } from '../topology/devices.ts';
import type { Allocations, JobRun } from '../allocations/allocations.ts';
import type { Leaf, StepFolder } from './cgroup-tree.ts';
import type { Intent } from '../enforce/intents.ts';
import { LeafSampler } from './leaf-sampler.ts';
import type { NodeView } from '../node/live-node.ts';
import { giveWay, sliceIsOver } from '../linux/pacer.ts';
import { boundTask, sampleProcessTrees } from './process-trees.ts';
import type { RegisteredJob } from './job-cgroups.ts';
import type { Profile, TaskProfiles } from './task-details.ts';

type ThreadsByTask = Map<number, readonly ThreadGroup[]>;

/**
 * Finds every task's threads and their masks, and puts beside them what was intended. While
 * nothing changes it gives the very same list, so that its callers can skip their work too.
 */
export class Census {
  readonly #sampler = new LeafSampler();
  #last: { readonly inputs: readonly unknown[]; readonly jobs: ObservedJob[] } | undefined;

  constructor(
    private readonly profiles: TaskProfiles,
    private readonly allocations: Allocations,
  ) {}

  async take(
    node: NodeView,
    folders: readonly RegisteredJob[],
    intents: readonly Intent[],
  ): Promise<ObservedJob[]> {
    const leaves = folders.flatMap((job) => job.steps.flatMap((step) => step.leaves));
    const samples = await this.#sampler.sample(leaves);
    const inputs = [
      node,
      this.profiles.version,
      this.allocations.version,
      ...folders,
      ...intents,
      ...samples,
    ];
    if (this.#last && areSame(this.#last.inputs, inputs)) return this.#last.jobs;

    const sampleOf = new Map(leaves.map((leaf, index) => [leaf, samples[index] ?? '']));
    const byStep = groupBy(intents, (intent) => intent.step);
    const jobs = new Map<string, ObservedJob>();
    for (const folder of folders) {
      const steps: ObservedStep[] = [];
      for (const step of folder.steps) {
        const own = byStep.get(step.path) ?? [];
        byStep.delete(step.path);
        steps.push(
          this.#observeStep(node, folder, step, own, await this.#threadsOf(step, own, sampleOf)),
        );
      }
      jobs.set(folder.path, this.#observeJob(node, folder, steps));
    }
    // A step can come and go between two audits, and leave only its intents.
    for (const [path, orphans] of byStep) if (path) addEndedStep(node, jobs, path, orphans);
    const all = [
      ...jobs.values(),
      ...(await this.#observeOutsideSlurm(node, byStep.get(undefined) ?? [])),
    ];
    // The samples speak only for tasks that run in these cgroups.
    const isCovered = byStep.size === 0 && all.every((job) => tasksOf(job).every(isRunning));
    this.#last = isCovered ? { inputs, jobs: all } : undefined;
    return all;
  }

  async #threadsOf(
    step: StepFolder,
    intents: readonly Intent[],
    samples: ReadonlyMap<Leaf, Sample>,
  ): Promise<ThreadsByTask> {
    const boundPids = intents.map((intent) => intent.pid).join();
    const threads: ThreadsByTask = new Map();
    for (const leaf of step.leaves) {
      if (sliceIsOver()) await giveWay();
      const tasks = await this.#sampler.tasksIn(leaf, samples.get(leaf) ?? '', intents, boundPids);
      for (const [pid, groups] of tasks) {
        threads.set(pid, threads.get(pid)?.concat(groups) ?? groups);
      }
    }
    return threads;
  }

  #observeStep(
    node: NodeView,
    job: JobRun,
    step: StepFolder,
    intents: readonly Intent[],
    threads: ThreadsByTask,
  ): ObservedStep {
    const tasks = intents.map((intent) => {
      const groups = threads.get(intent.pid);
      threads.delete(intent.pid);
      const profile = groups && this.profiles.of(intent.pid);
      return boundTask(intent, groups ?? [], profile, gpusOf(node, profile));
    });
    const slurmBinds = threads.size > 0 && bindsTasks(node) && !isScriptStep(step.name);
    for (const [pid, groups] of threads) tasks.push(this.#adopt(node, pid, groups, slurmBinds));
    const { name, cpuset } = step;
    return { name, cpuset, registered: this.allocations.of(job, name).cpus, tasks };
  }

  /** Slurm's own binding is an intent to observe, read from the task's variables. */
  #adopt(
    node: NodeView,
    pid: number,
    groups: readonly ThreadGroup[],
    slurmBinds: boolean,
  ): ObservedTask {
    const profile: Partial<Profile> = this.profiles.of(pid) ?? {};
    const { name = '', uid, localId, cpusPerTask, exportedCpus, slurmCpus } = profile;
    const cpus = slurmBinds ? (exportedCpus ?? slurmCpus) : undefined;
    const source = exportedCpus ? 'affinityd' : 'slurm';
    const intended = cpus && ({ cpus, hold: 'observe', source } as const);
    return { pid, uid, name, localId, cpusPerTask, intended, groups, gpus: gpusOf(node, profile) };
  }

  #observeJob(node: NodeView, folder: RegisteredJob, steps: ObservedStep[]): ObservedJob {
    const { path, id, base, cpuset } = folder;
    const { uid, cpus, gpus: indices } = this.allocations.of(folder);
    const gpus = indices ? gpusAt(node, indices).filter((gpu) => gpu !== undefined) : undefined;
    const uidInPath = /^\/uid_(\d+)\//.exec(path.slice(base.length))?.[1];
    const owner = uid ?? (uidInPath === undefined ? ownerOf(steps) : Number(uidInPath));
    return {
      key: path,
      id,
      base,
      uid: owner,
      present: true,
      cpuset,
      registered: cpus,
      gpus,
      steps,
    };
  }

  async #observeOutsideSlurm(node: NodeView, intents: readonly Intent[]): Promise<ObservedJob[]> {
    const bound = new Set(intents.map((intent) => intent.pid));
    const samples = await sampleProcessTrees(intents, (pid) => bound.has(pid));
    const running = intents.flatMap((intent, index) => {
      const groups = samples[index] ?? [];
      if (groups.length === 0) return [];
      const profile = this.profiles.of(intent.pid);
      return [{ intent, task: boundTask(intent, groups, profile, gpusOf(node, profile, false)) }];
    });
    const runs = groupBy(running, ({ intent }) => `${intent.job}/${intent.uid}`);
    return [...runs].map(([key, members]) => {
      const { job: id = key, uid } = members[0]?.intent ?? {};
      const registered = IdSet.union(members.map(({ intent }) => intent.stepCpus ?? intent.cpus));
      const allotment = { cpuset: undefined, registered };
      const steps = [{ name: '0', ...allotment, tasks: members.map(({ task }) => task) }];
      return { key, id, base: undefined, uid, present: true, ...allotment, steps };
    });
  }
}

function addEndedStep(
  { cgroups }: NodeView,
  jobs: Map<string, ObservedJob>,
  path: string,
  intents: readonly Intent[],
): void {
  const [step, [first]] = [cgroups.layout.stepOf(path), intents];
  if (!first) return;
  const key = step?.job.path ?? path;
  const job = jobs.get(key) ?? {
    key,
    id: first.job,
    base: step?.job.base,
    uid: first.uid,
    present: false,
    cpuset: undefined,
    registered: undefined,
    steps: [],
  };
  const ended = {
    name: step?.name ?? basename(path),
    cpuset: undefined,
    registered: first.stepCpus,
    tasks: intents.map((intent) => boundTask(intent, [])),
  };
  jobs.set(key, { ...job, steps: [...job.steps, ended] });
}

function gpusOf(node: NodeView, profile: Partial<Profile> | undefined, underSlurm = true): Gpu[] {
  const variables = profile?.gpuVariables;
  return variables ? visibleGpus(node, { variables, underSlurm }).map(({ gpu }) => gpu) : [];
}

/** Root has processes in every job: the extern step's sleep, and tasks before they exec. */
function ownerOf(steps: readonly ObservedStep[]): number | undefined {
  const tasks = steps.flatMap((step) => step.tasks);
  return tasks.find((task) => task.uid)?.uid ?? (tasks.some(isRunning) ? 0 : undefined);
}

/** Without task/affinity, `--cpu-bind` reaches the task's variables but is never applied. */
function bindsTasks({ slurm }: NodeView): boolean {
  return !slurm.files.slurm || taskPlugins(slurm.files.slurm.lines).has('affinity');
}
