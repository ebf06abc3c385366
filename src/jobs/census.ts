import { basename } from 'node:path';
import { groupBy } from '../collections.ts';
import { isRunning } from '../findings/observed.ts';
import type { ObservedJob, ObservedStep, ObservedTask, ThreadGroup } from '../findings/observed.ts';
import { IdSet } from '../ids/id-set.ts';
import { parseSample, sampleCgroups, type Sample } from '../linux/sweep.ts';
import { isScriptStep } from '../slurm/cgroup-layout.ts';
import { taskPlugins } from '../slurm/site-facts.ts';
import { gpusAt, visibleGpus } from '../slurm/task-gpus.ts';
import type { Gpu } from '../topology/devices.ts';
import type { Allocations, JobRun } from './allocations.ts';
import { findOwners, splitByOwner, type Owners } from './ancestry.ts';
import type { JobFolder, Leaf, StepFolder } from './cgroup-tree.ts';
import type { Intent } from './intent.ts';
import type { NodeView } from './live-node.ts';
import { giveWay, sliceIsOver } from './pacer.ts';
import { boundTask, sampleProcessTrees } from './process-trees.ts';
import type { Profile, TaskProfiles } from './task-profiles.ts';

/** What was worked out about a leaf, which holds while its threads and its step's intents do. */
interface Attribution {
  readonly sample: Sample;
  readonly boundPids: string;
  readonly owners: Owners;
  readonly tasks: ReadonlyMap<number, readonly ThreadGroup[]>;
}

export type NamedJobFolder = JobFolder & JobRun;

/** Finds every task's threads and their masks, and puts beside them what was intended. */
export class Census {
  #attributions = new Map<string, Attribution>();

  constructor(
    private readonly profiles: TaskProfiles,
    private readonly allocations: Allocations,
  ) {}

  async take(
    node: NodeView,
    folders: readonly NamedJobFolder[],
    intents: readonly Intent[],
  ): Promise<ObservedJob[]> {
    const byStep = groupBy(intents, (intent) => intent.step);
    await this.#attribute(folders, byStep);
    const jobs = new Map<string, ObservedJob>();
    for (const folder of folders) {
      const steps: ObservedStep[] = [];
      for (const step of folder.steps) {
        if (sliceIsOver()) await giveWay();
        steps.push(this.#observeStep(node, folder, step, byStep.get(step.path) ?? []));
        byStep.delete(step.path);
      }
      jobs.set(folder.path, this.#observeJob(node, folder, steps));
    }
    // A step can come and go between two audits, and leave only its intents.
    for (const [path, orphans] of byStep) if (path) addEndedStep(node, jobs, path, orphans);
    const outside = await this.#observeOutsideSlurm(node, byStep.get(undefined) ?? []);
    return [...jobs.values(), ...outside];
  }

  async #attribute(
    folders: readonly JobFolder[],
    intents: ReadonlyMap<string | undefined, readonly Intent[]>,
  ): Promise<void> {
    const steps = folders.flatMap((job) => job.steps);
    const files = steps.flatMap((step) => step.leaves.map((leaf) => leaf.threadsFile));
    const samples = files.length === 0 ? [] : await sampleCgroups(files);
    const attributions = new Map<string, Attribution>();
    let next = 0;
    for (const step of steps) {
      const bound = intents.get(step.path) ?? [];
      const boundPids = bound.map((intent) => intent.pid).join();
      for (const leaf of step.leaves) {
        const sample = samples[next++] ?? '';
        const last = this.#attributions.get(leaf.path);
        const known = last?.boundPids === boundPids ? last : undefined;
        if (known?.sample === sample) attributions.set(leaf.path, known);
        else {
          if (sliceIsOver()) await giveWay();
          const found = await attributeLeaf(leaf, parseSample(sample), bound, known?.owners);
          attributions.set(leaf.path, { sample, boundPids, ...found });
        }
      }
    }
    this.#attributions = attributions;
  }

  #observeStep(node: NodeView, job: JobRun, step: StepFolder, intents: Intent[]): ObservedStep {
    const threads = new Map<number, readonly ThreadGroup[]>();
    for (const { path } of step.leaves) {
      for (const [pid, groups] of this.#attributions.get(path)?.tasks ?? []) {
        threads.set(pid, threads.get(pid)?.concat(groups) ?? groups);
      }
    }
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

  #observeJob(node: NodeView, folder: NamedJobFolder, steps: ObservedStep[]): ObservedJob {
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

/** A leaf that Slurm made for one task needs no ancestry, unless that task bound others. */
async function attributeLeaf(
  leaf: Leaf,
  groups: ThreadGroup[],
  intents: readonly Intent[],
  known: Owners | undefined,
): Promise<Pick<Attribution, 'owners' | 'tasks'>> {
  const [only, ...others] = leaf.isTasks
    ? intents.filter(({ cgroup }) => cgroup === leaf.path)
    : [];
  const isThere = (pid: number) => groups.some((group) => group.tids.includes(pid));
  if (only?.ownsCgroup && others.length === 0 && isThere(only.pid)) {
    return { owners: new Map(), tasks: new Map([[only.pid, groups]]) };
  }
  const owners = await findOwners(groups, (pid) => intents.some((i) => i.pid === pid), known);
  return { owners, tasks: splitByOwner(groups, owners) };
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
