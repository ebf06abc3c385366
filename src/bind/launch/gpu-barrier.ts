import { range } from '../../base/collections.ts';
import type { Clock } from '../../base/clock.ts';
import type { Gpu } from '../../node/topology/devices.ts';

/** Well inside the hook's deadline. slurmstepd lets all of a step's tasks go at once. */
const WAIT_MS = 2000;
/** Latecomers must get the same answer as the rest, or their shares would overlap. */
const KEEP_MS = 60_000;
const STEPS_PER_USER = 256;

type TaskGpus = readonly (readonly Gpu[])[];

interface Barrier {
  readonly arrived: Map<number, readonly Gpu[]>;
  readonly complete: Promise<TaskGpus>;
  readonly release: () => void;
  readonly discard: () => void;
}

/** Where Slurm pairs tasks with GPUs, each task knows only its own; a plan needs everyone's. */
export class GpuBarriers {
  readonly #byUser = new Map<number, Map<string, Barrier>>();

  constructor(private readonly clock: Clock) {}

  /** Resolves when all of the step's tasks have arrived, or those that have are tired of waiting. */
  arrive(uid: number, step: string, tasks: number, localId: number, gpus: readonly Gpu[]) {
    const barriers = this.#byUser.get(uid) ?? new Map<string, Barrier>();
    this.#byUser.set(uid, barriers);
    const key = `${step} ${tasks}`;
    const barrier = barriers.get(key) ?? this.#open(tasks, () => barriers.delete(key));
    barriers.set(key, barrier);
    const [oldest] = barriers.values();
    if (barriers.size > STEPS_PER_USER) oldest?.discard();
    barrier.arrived.set(localId, gpus);
    if (barrier.arrived.size === tasks) barrier.release();
    return barrier.complete;
  }

  #open(tasks: number, forget: () => void): Barrier {
    const arrived = new Map<number, readonly Gpu[]>();
    let release: () => void = () => undefined;
    const complete = new Promise<void>((resolve) => (release = resolve)).then(() =>
      range(tasks).map((localId) => arrived.get(localId) ?? []),
    );
    const timers = [this.clock.after(WAIT_MS, release), this.clock.after(KEEP_MS, forget)];
    const discard = () => {
      for (const cancel of timers) cancel();
      release();
      forget();
    };
    return { arrived, complete, release, discard };
  }
}
