/** Rewrites the counts and types in the value of an option such as `--gres` or `--gpus`. */
import { parseCount } from '../../../node/slurm/gres-conf.ts';

export interface GresEntry {
  /** All before the type, such as `gres/gpu:`. It is empty in the options that only ask for GPUs. */
  readonly lead: string;
  readonly isGpu: boolean;
  /** With its colon, or empty. */
  readonly type: string;
  readonly count: number;
}

const ENTRY = /^(?:(.*?)[:=]??)??(?:(?<![^:=])(\d+[kmgtp]?))?$/i;

/** The value must be one that sbatch takes. */
export function gresEntries(option: string, text: string): GresEntry[] {
  return text.split(',').map((entry) => {
    const [lead = ''] = option.startsWith('gpus') ? [] : (/^(gres[:/])?[^:=]*/.exec(entry) ?? []);
    const [, type = '', count = '1'] =
      ENTRY.exec(entry.slice(lead.length).replace(/^[:=]/, '')) ?? [];
    return {
      lead: lead && `${lead}${lead === 'cpu' ? '=' : ':'}`,
      isGpu: /^$|(^|[:/])gpu$/.test(lead),
      type: type && `${type}:`,
      count: parseCount(count),
    };
  });
}

export function spellGres(entries: readonly GresEntry[]): string {
  return entries.map(({ lead, type, count }) => `${lead}${type}${count}`).join();
}
