import type { Gpu } from '../../node/topology/devices.ts';

/** How long a worker must have left its GPU before it is moved again. */
const PATIENCE_MS = 30_000;

/**
 * The GPU by which a worker is placed; undefined for one that uses several. It follows the driver
 * slowly, so that nobody flaps. Only the first change of GPU counts at once, as a process often
 * opens GPU 0 before its own.
 */
export class SteadyGpu {
  #hasChanged = false;
  #other: { readonly id: string | undefined; readonly since: number } | undefined;

  constructor(public id: string | undefined) {}

  see(gpus: readonly Gpu[], now: number): void {
    const id = gpus.length === 1 ? gpus[0]?.id : undefined;
    if (id === this.id) {
      this.#other = undefined;
      return;
    }
    if (!this.#other || this.#other.id !== id) this.#other = { id, since: now };
    const isFirst = id !== undefined && !this.#hasChanged;
    if (!isFirst && now - this.#other.since < PATIENCE_MS) return;
    this.#hasChanged ||= this.id !== undefined;
    this.#other = undefined;
    this.id = id;
  }
}
