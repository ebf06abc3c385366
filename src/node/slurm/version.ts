import { Problem } from '../../base/problem.ts';
import { quote } from '../../base/text.ts';

/** A Slurm release. One named without a patch level stands for its newest patch. */
export class SlurmVersion {
  /** The newest release whose behaviour we know. */
  static readonly NEWEST = SlurmVersion.parse('26.05');

  private constructor(
    private readonly year: number,
    private readonly month: number,
    private readonly patch: number | undefined,
  ) {}

  /** Reads `24.11`, `24.11.5`, or what `slurmd -V` prints. */
  static parse(text: string): SlurmVersion {
    const match = /^(?:slurm\S* |v)?(\d\d)\.(\d\d?)(?:\.(\d+)(?:-\S+)?)?$/.exec(text.trim());
    if (!match) {
      throw new Problem('bad-request', `${quote(text)} is not a Slurm version such as 24.11.5`);
    }
    const [, year, month, patch] = match;
    return new SlurmVersion(Number(year), Number(month), patch ? Number(patch) : undefined);
  }

  /** Whether this stands in for a release that nobody named and no slurmd told. */
  get isAssumed(): boolean {
    return this === SlurmVersion.NEWEST;
  }

  get isNewerThanKnown(): boolean {
    const { year, month } = SlurmVersion.NEWEST;
    return (this.year - year) * 12 + this.month - month > 0;
  }

  /** In these releases srun ignores the job's `--cpus-per-task`, but passes its variable on. */
  get srunIgnoresCpusPerTask(): boolean {
    return this.atLeast('22.05') && !this.atLeast('23.11');
  }

  /** Whether this release has what `release` introduced; `23.11` there means 23.11.0. */
  atLeast(release: string): boolean {
    const other = SlurmVersion.parse(release);
    const months = (this.year - other.year) * 12 + this.month - other.month;
    return months === 0 ? (this.patch ?? Infinity) >= (other.patch ?? 0) : months > 0;
  }

  toString(): string {
    const release = `${this.year}.${String(this.month).padStart(2, '0')}`;
    return this.patch === undefined ? release : `${release}.${this.patch}`;
  }
}
