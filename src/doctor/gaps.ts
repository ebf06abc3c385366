/** What an answer leaves open, so that nobody takes silence for "fine". */
export interface NotChecked {
  readonly what: string;
  readonly why: string;
}

export type Gap = readonly [what: string, why: string] | false | undefined;

export function present(gaps: readonly Gap[]): NotChecked[] {
  return gaps.flatMap((gap) => (gap ? { what: gap[0], why: gap[1] } : []));
}
