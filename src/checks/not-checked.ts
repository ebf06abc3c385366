import type { Machine } from '../slurm/machine.ts';

/** What an answer leaves open, so that nobody takes silence for "fine". */
export interface NotChecked {
  readonly what: string;
  readonly why: string;
}

export function notCheckedOn({ slurm }: Machine): NotChecked[] {
  return [
    slurm.nodeLine ? [] : { what: 'The node line', why: 'none was found for this node' },
  ].flat();
}
