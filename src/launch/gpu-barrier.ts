import { range } from '../collections.ts';
import type { Gpu } from '../topology/devices.ts';

/** Well inside the hook's deadline. slurmstepd lets all of a step's tasks go at once. */
const WAIT_MS = 2000;
/** Latecomers must get the same answer as the rest, or their shares would overlap. */
const KEEP_MS = 60_000;

type TaskGpus = readonly (readonly Gpu[])[];

interface Roll {
  readonly present: Map<number, readonly Gpu[]>;
  readonly complete: Promise<TaskGpus>;
  readonly close: () => void;
}

/** Where Slurm pairs tasks with GPUs, each task knows only its own; a plan needs everyone's. */
export class RollCall {
  readonly #rolls = new Map<string, Roll>();

  answer(step: string, tasks: number, localId: number, gpus: readonly Gpu[]): Promise<TaskGpus> {
    const key = `${step} ${tasks}`;
    const roll = this.#rolls.get(key) ?? this.#open(key, tasks);
    roll.present.set(localId, gpus);
    if (roll.present.size === tasks) roll.close();
    return roll.complete;
  }

  #open(key: string, tasks: number): Roll {
    const present = new Map<number, readonly Gpu[]>();
    let close: () => void = () => undefined;
    const complete = new Promise<void>((resolve) => (close = resolve)).then(() => {
      setTimeout(() => this.#rolls.delete(key), KEEP_MS).unref();
      return range(tasks).map((localId) => present.get(localId) ?? []);
    });
    setTimeout(close, WAIT_MS).unref();
    const roll = { present, complete, close };
    this.#rolls.set(key, roll);
    return roll;
  }
}
