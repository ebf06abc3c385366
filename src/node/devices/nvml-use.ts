import type { Clock } from '../../base/clock.ts';
import { messageOf } from '../../base/problem.ts';
import type { Gpu } from '../topology/devices.ts';
import { unread, unused } from './gpu-reading.ts';
import type { DriverAnswer, GpuReading, GpuUser, HeldGpus } from './gpu-reading.ts';
import { describeResult } from './nvml-report.ts';
import { libraryIn, runProbe, type NvmlSettings } from './probe.ts';

/** Doubles with each failure in a row, as each try at a stuck driver leaves a process behind. */
const FIRST_PAUSE_MS = 15_000;
/** Their pids go on one command line. */
const MAX_PROCESSES = 16_384;

const UNSUPPORTED = 3;
const NO_PERMISSION = 4;

interface ProcessList {
  readonly result: number;
  readonly processes?: readonly GpuUser[];
}

/** What `affinity-gpu-probe use` answers for each GPU, in the order of its arguments. */
interface GpuUse {
  readonly result: number;
  readonly persistence?: number;
  readonly load?: { readonly result: number; readonly percents?: readonly number[] };
  readonly compute?: ProcessList;
  readonly graphics?: ProcessList;
  readonly mps?: ProcessList;
}

interface UseReport {
  readonly loadError?: string;
  readonly result?: number;
  readonly gpus?: readonly GpuUse[];
}

/** What `affinity-gpu-probe files` answers. */
interface OpenFiles {
  readonly minors: readonly number[];
  readonly unread: number;
}

/** Asks NVML about the GPUs that jobs hold, and lets those sleep that nobody has opened. */
export class NvmlUse {
  /** By the GPU's id. It is newer than what discovery saw. */
  readonly #isPersistent = new Map<string, boolean>();
  #failure: { readonly problem: string; readonly pauseMs: number; readonly at: number } | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly settings: () => NvmlSettings,
  ) {}

  /** Never rejects. */
  async read(jobs: readonly HeldGpus[]): Promise<DriverAnswer> {
    const last = this.#failure;
    if (last && this.clock.now() < last.at + last.pauseMs) {
      return { readings: [], problems: [last.problem] };
    }
    try {
      const answer = await this.#ask(jobs);
      this.#failure = undefined;
      return answer;
    } catch (error) {
      const pauseMs = last ? 2 * last.pauseMs : FIRST_PAUSE_MS;
      this.#failure = { problem: messageOf(error), pauseMs, at: this.clock.now() };
      return { readings: [], problems: [messageOf(error)] };
    }
  }

  async #ask(jobs: readonly HeldGpus[]): Promise<DriverAnswer> {
    const awake = new Set<Gpu>();
    const others: GpuReading[] = [];
    for (const job of jobs) {
      const open = job.gpus.some((gpu) => this.#maySleep(gpu))
        ? await this.#openIn(job)
        : undefined;
      for (const gpu of job.gpus) {
        if (!this.#maySleep(gpu) || open?.minors.includes(gpu.minor ?? -1)) awake.add(gpu);
        else others.push(open?.unread === 0 && !gpu.parts ? unused(gpu) : unread(gpu));
      }
    }
    const { readings, problems } = await this.#askAbout([...awake]);
    return { readings: [...readings, ...others.filter(({ gpu }) => !awake.has(gpu))], problems };
  }

  /** Without persistence mode, the driver starts an idle GPU for each question, in seconds. */
  #maySleep(gpu: Gpu): boolean {
    return (this.#isPersistent.get(gpu.id) ?? gpu.isPersistent) === false;
  }

  /** Undefined where that cannot be told. A job can make it so, and that concerns only itself. */
  async #openIn(job: HeldGpus): Promise<OpenFiles | undefined> {
    const pids = await job.pids();
    if (pids.length > MAX_PROCESSES) return undefined;
    const answer = runProbe(['files', ...pids.map(String)], this.settings());
    return (await answer.catch(() => undefined)) as OpenFiles | undefined;
  }

  async #askAbout(gpus: readonly Gpu[]): Promise<DriverAnswer> {
    if (gpus.length === 0) return { readings: [], problems: [] };
    const settings = this.settings();
    const words = ['use', libraryIn(settings), ...gpus.map(({ id }) => id)];
    const report = (await runProbe(words, settings)) as UseReport;
    if (!report.gpus) throw new Error(report.loadError ?? describeResult(report.result ?? 0));

    const problems: string[] = [];
    const readings = gpus.map((gpu, index) => {
      const use = report.gpus?.[index];
      if (!use) return unread(gpu);
      if (use.persistence !== undefined) this.#isPersistent.set(gpu.id, use.persistence !== 0);
      const fault = faultOf(gpu, use);
      if (fault !== undefined) problems.push(`GPU ${gpu.id}: ${describeResult(fault)}`);
      return readingOf(gpu, use);
    });
    return { readings, problems };
  }
}

/** Under MPS, the first list has only the server, and the last has its clients. */
function readingOf(gpu: Gpu, { load, compute, graphics, mps }: GpuUse): GpuReading {
  return {
    gpu,
    busyPercent: load?.percents && !gpu.parts ? Math.max(...load.percents) : undefined,
    users: compute?.processes && [compute, graphics, mps].flatMap((list) => list?.processes ?? []),
  };
}

/** Some models cannot tell their use, and under MIG that takes a privilege. Neither is a fault. */
function faultOf(gpu: Gpu, { result, load, compute }: GpuUse): number | undefined {
  const normal = [0, UNSUPPORTED, ...(gpu.parts ? [NO_PERMISSION] : [])];
  return [result, compute?.result ?? 0, load?.result ?? 0].find((code) => !normal.includes(code));
}
