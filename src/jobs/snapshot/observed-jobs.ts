import type { Allocations } from '../state/allocations.ts';
import { groupBy } from '../../base/collections.ts';
import type { TaskIntent } from '../state/task-intent.ts';
import { isRunning } from '../model/observed.ts';
import type { ObservedJob, ObservedStep, ObservedTask } from '../model/observed.ts';
import type { ThreadGroup } from '../../node/linux/sweep.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { TaskNote } from '../state/notes.ts';
import type { NodeView } from '../../node/live/live-node.ts';
import { isScriptStep } from '../../node/slurm/cgroup-layout.ts';
import { taskPlugins } from '../../node/slurm/site-facts.ts';
import { gpusAt } from '../../node/slurm/task-gpus.ts';
import type { StepFolder } from './cgroup-tree.ts';
import type { NamedJob } from './job-cgroups.ts';
import type { LeafSampler } from './leaf-sampler.ts';
import { boundTask, slurmBoundTask, unboundTask, withGpuUse } from './observed-tasks.ts';
import { sampleProcessTrees } from './process-trees.ts';
import type { GpuWatch } from '../state/gpu-watch.ts';
import type { KnownRank } from '../state/found-ranks.ts';
import type { TaskDetails } from './task-details.ts';
import { unboundRanksIn } from './unbound-ranks.ts';

type ThreadsByTask = Map<number, readonly ThreadGroup[]>;

interface Sources {
  readonly node: NodeView;
  readonly allocations: Pick<Allocations, 'of'>;
  readonly gpuWatch: Pick<GpuWatch, 'of'>;
  readonly sampler: LeafSampler;
  readonly details: TaskDetails;
}

/** Builds the jobs of one snapshot: each task's threads, beside what was intended for it. */
export class ObservedJobs {
  readonly #jobs = new Map<string, ObservedJob>();
  /** By the step's cgroup. */
  readonly #intents: Map<string | undefined, TaskIntent[]>;
  readonly #notes: Map<string | undefined, TaskNote[]>;
  /** By pid. */
  readonly #runs: Map<number, number | undefined>;
  readonly #boundOutside: Set<number>;
  readonly #ranks: Map<string, KnownRank[]>;
  readonly #seenSteps = new Set<string>();

  constructor(
    private readonly sources: Sources,
    intents: readonly TaskIntent[],
    notes: readonly TaskNote[],
    ranks: readonly KnownRank[],
  ) {
    this.#ranks = groupBy(ranks, (rank) => rank.step);
    this.#intents = groupBy(intents, (intent) => intent.step);
    this.#notes = groupBy(notes, (note) => note.step);
    this.#runs = new Map([...intents, ...notes].map(({ pid, run }) => [pid, run]));
    this.#boundOutside = new Set(this.#intents.get(undefined)?.map((intent) => intent.pid));
  }

  get all(): ObservedJob[] {
    return [...this.#jobs.values()];
  }

  async addJob(folder: NamedJob): Promise<void> {
    const { node, allocations } = this.sources;
    const { path: key, id, base, inode, cpuset } = folder;
    const steps: ObservedStep[] = [];
    const gpuUsers = this.sources.gpuWatch.of({ key, inode })?.processes;
    const isOfThisRun = (task: ObservedTask) =>
      isRunning(task) || (this.#runs.get(task.pid) ?? inode) === inode;
    for (const step of folder.steps) {
      this.#seenSteps.add(step.path);
      const tasks = this.#tasksOf(step.path, step, await this.#threadsOf(step)).filter(isOfThisRun);
      const registered = allocations.of(folder, step.name).cpus;
      const noted = this.#notes.get(step.path)?.filter((note) => note.isRank) ?? [];
      const workers = gpuUsers?.filter((process) => process.step === step.path) ?? [];
      const unboundRanks = await unboundRanksIn(this.sources, tasks, {
        found: this.#ranks.get(step.path) ?? [],
        notes: noted,
        workers,
        isInScript: isScriptStep(step.name),
      });
      const isShown = (task: ObservedTask) => !unboundRanks.some(({ pid }) => pid === task.pid);
      steps.push({
        name: step.name,
        cpuset: step.cpuset,
        registered,
        tasks: tasks.filter(isShown).map((task) => withGpuUse(task, workers)),
        unboundRanks: unboundRanks.map((task) => withGpuUse(task, workers)),
      });
    }
    const {
      uid: registeredUid,
      cpus: registered,
      gpus: indices,
      labels,
      stderrIsData,
    } = allocations.of(folder);
    const gpus = indices ? gpusAt(node, indices).filter((gpu) => gpu !== undefined) : undefined;
    const uidInPath = /^\/uid_(\d+)\//.exec(key.slice(base.length))?.[1];
    const uid = registeredUid ?? (uidInPath === undefined ? ownerOf(steps) : Number(uidInPath));
    this.#jobs.set(key, {
      key,
      id,
      base,
      inode,
      uid,
      present: true,
      cpuset,
      registered,
      gpus,
      knowsGpuUsers: gpuUsers !== undefined,
      labels,
      stderrIsData,
      steps,
    });
  }

  /** A step can come and go between two audits, and leave only what its tasks told us. */
  addEndedSteps(unreadJobs: ReadonlySet<string>): void {
    const { layout } = this.sources.node.cgroups;
    for (const path of new Set([...this.#intents.keys(), ...this.#notes.keys()])) {
      const step =
        path === undefined || this.#seenSteps.has(path) ? undefined : layout.stepOf(path);
      const [intent, note] = [this.#intents.get(path)?.[0], this.#notes.get(path)?.[0]];
      const caller = intent ?? note;
      if (!step || !caller || unreadJobs.has(step.job.path)) continue;
      const { path: key, base } = step.job;
      const unknown = { cpuset: undefined, registered: undefined };
      const gone = {
        key,
        id: caller.job,
        base,
        inode: caller.run,
        uid: caller.uid,
        present: false,
        ...unknown,
        steps: [],
      };
      const job: ObservedJob = this.#jobs.get(key) ?? gone;
      if (job.present && (caller.run ?? job.inode) !== job.inode) continue;
      const tasks = this.#tasksOf(step.path, undefined, new Map());
      const ended = { name: step.name, ...unknown, registered: intent?.stepCpus, tasks };
      this.#jobs.set(key, { ...job, steps: [...job.steps, ended] });
    }
  }

  /** The tasks that one process had bound outside Slurm. */
  async addRun(key: string, intents: readonly TaskIntent[]): Promise<void> {
    const { node, details } = this.sources;
    const samples = await sampleProcessTrees(node.cgroups.kernel, intents, this.#boundOutside);
    const tasks = intents.flatMap((intent, index) => {
      const [{ pid }, groups = []] = [intent, samples[index]];
      return groups.length === 0
        ? []
        : boundTask(node, { pid, groups, details: details.of(pid) }, intent);
    });
    const [first] = intents;
    if (!first || tasks.length === 0) return;
    const registered = IdSet.union(intents.map((intent) => intent.stepCpus ?? intent.cpus));
    const allocation = { cpuset: undefined, registered };
    const steps = [{ name: '0', ...allocation, tasks }];
    const { job: id, uid } = first;
    this.#jobs.set(key, { key, id, base: undefined, uid, present: true, ...allocation, steps });
  }

  async #threadsOf(step: StepFolder): Promise<ThreadsByTask> {
    const { clock } = this.sources.node.cgroups.kernel;
    const intents = groupBy(this.#intents.get(step.path) ?? [], ({ cgroup }) => cgroup);
    // On cgroup v1 a step may be only in the freezer's hierarchy, where its leaves have other paths.
    const elsewhere = [...intents].flatMap(([path, own]) =>
      path.startsWith(step.path) ? [] : own,
    );
    const threads: ThreadsByTask = new Map();
    for (const leaf of step.leaves) {
      if (clock.sliceIsOver()) await clock.giveWay();
      for (const [pid, groups] of await this.sources.sampler.tasksIn(
        leaf,
        intents.get(leaf.path) ?? elsewhere,
      )) {
        threads.set(pid, threads.get(pid)?.concat(groups) ?? groups);
      }
    }
    return threads;
  }

  #tasksOf(path: string, step: StepFolder | undefined, threads: ThreadsByTask): ObservedTask[] {
    const { node, details } = this.sources;
    const intents = new Map(this.#intents.get(path)?.map((intent) => [intent.pid, intent]));
    const notes = new Map(this.#notes.get(path)?.map((note) => [note.pid, note]));
    const leaves = new Map(step?.leaves.map((leaf) => [leaf.path, leaf]));
    const isInScript = step && isScriptStep(step.name);
    const slurmBinds = isInScript === false && bindsTasks(node);
    return [...new Set([...intents.keys(), ...threads.keys(), ...notes.keys()])].map((pid) => {
      const [groups, intent, noted] = [threads.get(pid), intents.get(pid), notes.get(pid)];
      const seen = { pid, groups: groups ?? [], isInScript, details: groups && details.of(pid) };
      if (intent) {
        return { ...boundTask(node, seen, intent), cpuset: leaves.get(intent.cgroup) };
      }
      const task = slurmBinds ? slurmBoundTask(node, seen) : unboundTask(node, seen);
      if (!noted) return task;
      const { uid, localId, isRank, rank, note } = noted;
      return { ...task, uid, localId: isRank ? undefined : localId, rank, note };
    });
  }
}

/** Root has processes in every job: the extern step's sleep, and tasks before they exec. */
function ownerOf(steps: readonly ObservedStep[]): number | undefined {
  const isRoots = steps.some(({ name, tasks }) => name !== 'extern' && tasks.some(isRunning));
  return (
    steps.flatMap((step) => step.tasks).find((task) => task.uid)?.uid ?? (isRoots ? 0 : undefined)
  );
}

/** Without task/affinity, `--cpu-bind` reaches the task's variables but is never applied. */
function bindsTasks({ slurm }: NodeView): boolean {
  return !slurm.files.slurm || taskPlugins(slurm.files.slurm.lines).has('affinity');
}
