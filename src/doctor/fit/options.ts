/** The options of one request, after sbatch has settled which of them give way. */
import { messageOf, type Problem } from '../../base/problem.ts';
import { badRequest, labelOf, lastOfEach, type SbatchOption } from '../../node/slurm/sbatch.ts';
import type { SlurmVersion } from '../../node/slurm/version.ts';
import { quote } from '../../base/text.ts';

export const MEMORY_OPTIONS = ['mem', 'mem-per-cpu', 'mem-per-gpu'] as const;
const UNDONE_BY_HINT = ['ntasks-per-core', 'threads-per-core', 'extra-node-info'];

/** With the release that began to refuse each pair. */
const EXCLUSIONS = [
  ['mem', 'mem-per-cpu'],
  ['mem', 'mem-per-gpu'],
  ['mem-per-cpu', 'mem-per-gpu'],
  ['core-spec', 'thread-spec'],
  ['cpus-per-task', 'cpus-per-gpu'],
  ['ntasks-per-gpu', 'gpus-per-task'],
  ['ntasks-per-gpu', 'gpus-per-socket'],
  ['ntasks-per-gpu', 'ntasks-per-node'],
  ['ntasks-per-gpu', 'tres-per-task'],
  ['exclusive', 'oversubscribe', '23.02'],
  ['quiet', 'verbose'],
] as const;

const FIRST_RELEASES = { 'tres-per-task': '23.02', segment: '24.05' };

export class Options {
  readonly #given: Map<string, SbatchOption>;

  constructor(list: readonly SbatchOption[], version: SlurmVersion) {
    this.#given = lastOfEach(list);
    for (const [name, release] of Object.entries(FIRST_RELEASES)) {
      if (version.atLeast(release)) continue;
      if (this.#isTyped(name)) throw this.fault(`--${name} needs Slurm ${release} or later`, name);
      this.#given.delete(name);
    }
    for (const [one, other, since = '00.00'] of EXCLUSIONS) {
      if (version.atLeast(since)) this.#keepOneOf(one, other, version);
    }
    if (this.#isTyped('hint') && !UNDONE_BY_HINT.some((name) => this.#isTyped(name))) {
      for (const name of [...UNDONE_BY_HINT, 'sockets-per-node', 'cores-per-socket']) {
        this.#given.delete(name);
      }
    } else if (UNDONE_BY_HINT.some((name) => this.has(name))) this.#given.delete('hint');
  }

  /** In the order given. */
  get all(): SbatchOption[] {
    return [...this.#given.values()];
  }

  has(name: string): boolean {
    return this.#given.has(name);
  }

  text(name: string): string | undefined {
    return this.#given.get(name)?.value;
  }

  /** `parse` throws what it expected. */
  read<T>(name: string, parse: (text: string) => T): T | undefined {
    const option = this.#given.get(name);
    if (!option) return undefined;
    try {
      return parse(option.value);
    } catch (error) {
      const cause = `${labelOf(option)} must be ${messageOf(error)}, not ${quote(option.value)}`;
      throw this.fault(cause, name);
    }
  }

  /** What sbatch itself refuses. It is placed at the first of `names` that stands in a script. */
  fault(cause: string, ...names: readonly string[]): Problem {
    const place = names.map((name) => this.#given.get(name)?.place).find(Boolean);
    return badRequest(place ? `${place}: ${cause}` : cause);
  }

  #isTyped(name: string): boolean {
    return this.has(name) && this.#given.get(name)?.variable === undefined;
  }

  /** A script's options count as typed, so the command line cannot override them this way. */
  #keepOneOf(one: string, other: string, version: SlurmVersion): void {
    const [a, b] = [this.#given.get(one), this.#given.get(other)];
    if (!a || !b) return;
    const givesWay =
      one !== 'ntasks-per-gpu' && (one !== 'cpus-per-task' || version.atLeast('23.11'));
    if (!givesWay || this.#isTyped(one) === this.#isTyped(other)) {
      throw this.fault(`${labelOf(a)} and ${labelOf(b)} exclude each other`, other, one);
    }
    this.#given.delete(this.#isTyped(one) ? other : one);
  }
}
