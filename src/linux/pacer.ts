import { setImmediate as nextTurn } from 'node:timers/promises';

/** About one launch. */
const SLICE_MS = 0.5;

let sliceStart = 0;

/** In a long loop, `if (sliceIsOver()) await giveWay()` lets waiting launches through. */
export function sliceIsOver(): boolean {
  return performance.now() - sliceStart > SLICE_MS;
}

export async function giveWay(): Promise<void> {
  await nextTurn();
  sliceStart = performance.now();
}
