import { sum } from '../../base/collections.ts';
import { count } from '../../base/text.ts';
import type { GpuAccount } from '../../jobs/model/gpu-use.ts';
import type { Run } from '../../jobs/model/run.ts';
import { tasksOnNode } from '../../node/slurm/job-request.ts';
import type { Config } from '../../settings/config.ts';
import type { Advice } from '../advice/advice.ts';
import { newRequest } from '../advice/request.ts';
import type { AccountEvidence } from '../sample/evidence.ts';
import type { Detector } from './detector.ts';

/** A job may load its data for this many times `audit.idle_after`. */
const START_UP = 3;

interface IdleGpus {
  readonly idle: readonly GpuAccount[];
  readonly others: readonly GpuAccount[];
  /** How long the one that idled longest did. */
  readonly seconds: number;
}

/** A slow start is no waste if the job goes on to use its GPUs, so all of the run is judged. */
export const gpuIdle: Detector<IdleGpus, AccountEvidence> = {
  code: 'gpu-idle',
  judgesWholeRun: true,

  detect({ run: { gpuUse = [] }, settings }) {
    const idle = gpuUse.filter((account) => isWasted(account, gpuUse, settings));
    if (idle.length === 0) return [];
    const seconds = Math.max(...idle.map((one) => Math.max(one.idleSeconds, one.starvedSeconds)));
    const others = gpuUse.filter((account) => !idle.includes(account));
    return [{ seconds, facts: { idle, others, seconds } }];
  },

  describe(facts, evidence) {
    const { idle, others, seconds } = facts;
    const { why, ...advice } = adviceFor(facts, evidence);
    const [held, ids] = [idle.length + others.length, idle.map(({ gpu }) => gpu).join()];
    const which =
      held === 1
        ? "The job's GPU"
        : `${others.length === 0 ? 'All' : idle.length} of the job's ${held} GPUs`;
    const share = Math.round((100 * seconds) / Math.max(...idle.map((one) => one.measuredSeconds)));
    const did = advice.cause === 'cpu-bound' ? 'had little or nothing to do' : 'ran nothing';
    return {
      ...advice,
      severity: 'warning',
      message: `${which} (${ids}) ${did} for ${share}% of the time. ${why}`,
      details: {
        gpus: held,
        idleGpus: idle.length,
        gpu: ids,
        idleGpuSeconds: Math.round(sum(idle.map((one) => one.idleSeconds))),
      },
    };
  },
};

function isWasted(account: GpuAccount, all: readonly GpuAccount[], settings: Config['audit']) {
  const { wasBusy, wasOpened, measuredSeconds, idleSeconds, startSeconds, starvedSeconds } =
    account;
  // A program that has opened its GPU may still be loading, unless it works on another already.
  const isStarting = wasOpened && !all.some((other) => other.wasBusy);
  const excused = Math.min(startSeconds, START_UP * settings.idle_after);
  if (isStarting && startSeconds === excused) return false;
  const start = wasBusy ? excused : 0;
  const wasted = Math.max(idleSeconds, starvedSeconds) - start;
  return wasted >= settings.idle_after && wasted > settings.idle_share * (measuredSeconds - start);
}

function adviceFor({ idle, others }: IdleGpus, evidence: AccountEvidence): Advice {
  const them = idle.length === 1 ? 'it' : 'them';
  if (idle.every(({ starvedSeconds, idleSeconds }) => 2 * starvedSeconds > idleSeconds)) {
    return whenStarved(evidence, idle.length + others.length);
  }
  if (
    idle.some(({ peakUsers }) => peakUsers > 0) ||
    (others.length === 0 && idle.some((one) => one.wasOpened))
  ) {
    return {
      cause: 'unknown',
      why: `A process had ${them} open. Why it gave ${them} no work is unknown.`,
      fix: 'run the parts that need no GPU as a job of their own, without GPUs',
    };
  }
  if (others.length === 0) {
    return {
      cause: 'never-opened',
      why: `No process was seen to open ${them}.`,
      fix: 'leave out --gres and the --gpus options, or use a build of the program that runs on GPUs',
    };
  }
  const users = sum(others.map(({ peakUsers }) => peakUsers));
  if (others.length === 1 && users > 1) return whenAllOnOne(evidence.run, users);
  const fix = `--gres=gpu:${others.length}   # in place of the job's --gres or --gpus options; keep the type of GPU if they name one`;
  return users > 0 && users <= others.length
    ? {
        cause: 'fewer-tasks-than-gpus',
        why: `Only ${users === 1 ? 'one process' : `${users} processes`} used a GPU.`,
        fix,
      }
    : { cause: 'never-opened', why: `No process was seen to use ${them}.`, fix };
}

/** Such a program takes the first GPU that it sees, so it must be shown another. */
function whenAllOnOne({ steps = [] }: Run, users: number): Advice {
  const rows = steps.flatMap(({ tasks }) => tasks);
  const advice = (who: string, fix: string): Advice => ({
    cause: 'all-on-one-gpu',
    why: `All ${users} ${who} used the same GPU.`,
    fix,
  });
  if (rows.filter(({ rank }) => rank !== undefined).length === users) {
    return advice(
      'ranks',
      'affinity-rank --bind auto,one_gpu PROGRAM   # in place of PROGRAM, after mpirun or torchrun --no-python',
    );
  }
  const isOfTasks = steps.some(
    ({ tasks }) => tasks.filter(({ localId }) => localId !== undefined).length === users,
  );
  return isOfTasks
    ? advice('tasks', 'export SLURM_AFFINITY_BIND=auto,one_gpu')
    : advice(
        'workers',
        'have each worker choose a GPU of its own, as with torch.cuda.set_device(rank)',
      );
}

/** More cores help only threads that waited for one, and a GPU is due only its part of the node. */
function whenStarved({ run, holding, node, terms }: AccountEvidence, gpus: number): Advice {
  const { cores = 1, cpus = 1 } = holding ?? {};
  const { waitedSeconds = 0, measuredSeconds = 0 } = run.usage ?? {};
  const due = Math.floor(
    (node.topology.online.size * gpus) / Math.max(1, node.devices.gpus.length),
  );
  const wanted = Math.min(due, cpus + Math.round(waitedSeconds / Math.max(1, measuredSeconds)));
  const request = terms && newRequest(terms, wanted, tasksOnNode(terms.request));
  return {
    cause: 'cpu-bound',
    why: `Meanwhile the job's ${count(cores, 'core')} had no time to spare.`,
    fix:
      wanted > cpus
        ? (request ?? `ask for ${wanted} CPUs on this node`)
        : 'prepare the data ahead of the job, or load it with more workers on more cores',
  };
}
