import { mkdir, readdir, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Value } from '@sinclair/typebox/value';
import { JobSchema, type JobReport } from '../findings/job-report.ts';
import type { Log } from '../log.ts';
import { messageOf } from '../problem.ts';
import { STATE_FORMAT } from '../state/journal.ts';

export const KEPT_JOBS = 1000;

/** The last jobs that ended here. They stay on disk, a file each, so that they cost no memory. */
export class History {
  #saving: Promise<void> = Promise.resolve();

  private constructor(
    private readonly folder: string,
    /** Oldest first. */
    private readonly ids: Set<string>,
    private readonly log: Log,
  ) {}

  static async open(folder: string, log: Log): Promise<History> {
    const names = await readdir(folder).catch(() => []);
    const files = await Promise.all(
      names
        .filter((name) => name.endsWith('.json'))
        .map(async (name) => ({
          id: name.slice(0, -'.json'.length),
          time: (await stat(join(folder, name)).catch(() => undefined))?.mtimeMs ?? 0,
        })),
    );
    return new History(
      folder,
      new Set(files.sort((a, b) => a.time - b.time).map((f) => f.id)),
      log,
    );
  }

  async get(id: string): Promise<JobReport | undefined> {
    await this.#saving;
    return this.#read(id);
  }

  /** A job without a cgroup between its steps ends once for each; `merge` joins the parts. */
  add(job: JobReport, merge: (earlier: JobReport) => JobReport): void {
    this.#saving = this.#saving
      .then(async () => {
        const earlier = await this.#read(job.id);
        await this.#write(earlier && earlier.uid === job.uid ? merge(earlier) : job);
      })
      .catch((error: unknown) => {
        this.log.error({ job: job.id, cause: messageOf(error) }, "cannot save the job's history");
      });
  }

  close(): Promise<void> {
    return this.#saving;
  }

  async #write(job: JobReport): Promise<void> {
    const draft = join(this.folder, 'draft');
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
    await writeFile(draft, JSON.stringify({ format: STATE_FORMAT, job }), { mode: 0o600 });
    await rename(draft, this.#fileOf(job.id));
    this.ids.delete(job.id);
    this.ids.add(job.id);
    for (const oldest of this.ids) {
      if (this.ids.size <= KEPT_JOBS) break;
      this.ids.delete(oldest);
      await rm(this.#fileOf(oldest), { force: true });
    }
  }

  async #read(id: string): Promise<JobReport | undefined> {
    if (!this.ids.has(id)) return undefined;
    try {
      const text = await readFile(this.#fileOf(id), 'utf8');
      const { format, job } = JSON.parse(text) as { format?: unknown; job?: unknown };
      if (format !== STATE_FORMAT) throw new Error(`its format, ${String(format)}, is unknown`);
      Value.Assert(JobSchema, job);
      return job;
    } catch (error) {
      this.log.warn({ job: id, cause: messageOf(error) }, "cannot read the job's history");
      return undefined;
    }
  }

  #fileOf(id: string): string {
    return join(this.folder, `${id}.json`);
  }
}
