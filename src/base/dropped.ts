/** What the daemon has left out to stay within its bounds, for `affinityd_dropped_total`. */
export const dropped = new Map<string, number>();

/** `what` is a plural noun, and becomes the metric's label. */
export function countDropped(what: string, amount = 1): void {
  if (amount > 0) dropped.set(what, (dropped.get(what) ?? 0) + amount);
}
