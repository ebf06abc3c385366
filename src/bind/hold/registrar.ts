import { labelsIn } from '../../jobs/model/labels.ts';
import { isStderrData } from '../../jobs/model/output-file.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { AbstractCpu, CpuSet } from '../../node/ids/ids.ts';
import { unlessGone } from '../../base/files.ts';
import { blaming, messageOf, Problem } from '../../base/problem.ts';
import { nodeOfBase, type StepPath } from '../../node/slurm/cgroup-layout.ts';
import { allocationIn } from '../../node/slurm/scontrol.ts';
import type { Environment } from '../../node/slurm/task-environment.ts';
import type { ThrottledLog } from '../../base/throttled-log.ts';
import type { Allocations, JobRun } from '../../jobs/state/allocations.ts';
import { bindThread, setCpuset } from './apply.ts';
import type { LiveNode, NodeView } from '../../node/live/live-node.ts';
import type { Runs } from '../../jobs/runs/runs.ts';
import type { UserNames } from '../../node/live/user-names.ts';

/** A job's share of this node, in at most one of `cpuIds`, `cores` and `scontrol`. */
export interface RegisterRequest {
  readonly node?: string;
  readonly uid?: number;
  readonly gpus?: string;
  /** The Prolog's variables that name the job and its owner. */
  readonly env?: Environment;
  readonly cpuIds?: string;
  readonly cores?: string;
  /** What `scontrol -d show job` printed, as text or as parsed JSON. */
  readonly scontrol?: unknown;
  readonly step?: { readonly name: string; readonly cores: string };
}

/** Takes root's word for what a job was allocated, and writes it where Slurm did not. */
export class Registrar {
  #writing: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly node: LiveNode,
    private readonly allocations: Allocations,
    private readonly runs: Pick<Runs, 'addUnseen'>,
    private readonly users: Pick<UserNames, 'learn'>,
    private readonly writesCpusets: () => boolean,
    private readonly log: ThrottledLog,
  ) {}

  async register(job: string, request: RegisterRequest, callerPid: number) {
    const view = await this.node.current();
    const { cgroups, numbering } = view;
    // The plugin calls from slurmstepd, whose cgroup says which run of the job this is.
    const here = cgroups.locate(callerPid)?.step;
    const ownStep = here && (await cgroups.jobId(here.job, [here])) === job ? here : undefined;
    const node = (ownStep && nodeOfBase(ownStep.job.base)) ?? request.node ?? view.slurm.nodeName;
    const cgroup = ownStep?.job.path;
    const run = {
      job,
      node,
      cgroup,
      inode: cgroup === undefined ? undefined : cgroups.inode(cgroup),
    };

    const { step, uid, gpus } = request;
    const ids = abstractCpusIn(request, view, job, node);
    const cpus = ids && numbering.cpusOfCores(numbering.coresOf(ids));
    const stepCpus = step && numbering.cpusOfCores(parse('step.cores', step.cores));
    if (cpus && stepCpus && !cpus.contains(stepCpus)) {
      throw new Problem('bad-request', `the step's CPUs, ${stepCpus}, leave the job's, ${cpus}`);
    }
    const labels = request.env && labelsIn(request.env);
    if (uid !== undefined && labels?.user !== undefined) this.users.learn(uid, labels.user);
    this.allocations.register(cgroups, {
      ...run,
      uid,
      gpus,
      labels,
      stderrIsData: request.env && isStderrData(request.env),
      cpus: cpus?.toString(),
    });
    if (step) {
      this.allocations.register(cgroups, { ...run, step: step.name, cpus: String(stepCpus) });
    }
    if (ownStep) await this.confine(view, ownStep, job);
    return { id: job, cpus: cpus?.toString(), abstractCpus: ids?.toString() };
  }

  forget(job: string, node: string | undefined): void {
    const unseen = this.allocations.forget(job, node);
    if (unseen) this.runs.addUnseen(unseen);
  }

  /** A step that was not registered by itself has the job's CPUs. */
  registeredCpus({ cgroups }: NodeView, step: StepPath, job: string) {
    const run: JobRun = { ...step.job, id: job, inode: cgroups.inode(step.job.path) };
    const jobCpus = this.allocations.of(run).cpus;
    return { jobCpus, stepCpus: this.allocations.of(run, step.name).cpus ?? jobCpus };
  }

  /** Never throws: a job must run without these cpusets rather than fail for them. */
  async confine(view: NodeView, step: StepPath, job: string): Promise<void> {
    if (!this.writesCpusets()) return;
    // One at a time, as a task must not be bound while its siblings' masks are being put back.
    await (this.#writing = this.#writing.then(async () => {
      try {
        const { jobCpus, stepCpus } = this.registeredCpus(view, step, job);
        await writeIfUnwritten(view, step.job.path, jobCpus);
        await writeIfUnwritten(view, step.userPath, stepCpus);
      } catch (error) {
        this.log.write(
          'warn',
          { job },
          { cause: messageOf(error) },
          "cannot write the job's cpusets",
        );
      }
    }));
  }
}

function abstractCpusIn(
  { cpuIds, cores, scontrol }: RegisterRequest,
  view: NodeView,
  job: string,
  node: string | undefined,
): IdSet<AbstractCpu> | undefined {
  if ([cpuIds, cores, scontrol].filter((given) => given !== undefined).length > 1) {
    throw new Problem('bad-request', 'give only one of cpuIds, cores and scontrol');
  }
  if (cpuIds !== undefined) return parse('cpuIds', cpuIds);
  if (cores !== undefined) return view.numbering.threadsOf(parse('cores', cores));
  if (scontrol === undefined) return undefined;
  if (node !== undefined) return allocationIn(scontrol, view, { job, node });
  throw new Problem('bad-request', 'slurm.conf does not name this node; add ?node=NAME');
}

function parse<Id extends number>(field: string, text: string): IdSet<Id> {
  const ids = blaming(field, () => IdSet.parse<Id>(text), 'bad-request');
  if (ids.isEmpty) throw new Problem('bad-request', `${field} is empty`);
  return ids;
}

/** Before Linux 6.2 the write widens every thread's mask, undoing Slurm's own binding. */
async function writeIfUnwritten(view: NodeView, path: string, wanted: CpuSet | undefined) {
  const { cpusets, kernel } = view.cgroups;
  const cpus = wanted?.intersect(view.topology.online);
  if (!cpus || !cpusets.requested(path, 'cpus')?.isEmpty) return;
  const masks = cpusets.threadsBelow(path).map((tid) => ({
    tid,
    mask: unlessGone(() => kernel.getAffinity(tid))?.intersect(cpus),
  }));
  await setCpuset(cpusets, path, 'cpus', cpus);
  const stillThere = new Set(cpusets.threadsBelow(path));
  for (const { tid, mask } of masks) {
    if (mask && !mask.isEmpty && stillThere.has(tid)) bindThread(kernel, tid, mask);
  }
}
