import { mkdir, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Static, TSchema } from '@sinclair/typebox';
import { Value } from '@sinclair/typebox/value';
import { isGone } from './files.ts';
import { messageOf } from './problem.ts';
import type { ThrottledLog } from './throttled-log.ts';
import { STATE_FORMAT } from './journal.ts';

/** A file for each document, replaced whole. Disk trouble is logged and never thrown. */
export class JsonFolder<Schema extends TSchema> {
  /** Why the last write failed, if it did. */
  error: string | undefined;

  constructor(
    private readonly folder: string,
    private readonly schema: Schema,
    private readonly log: ThrottledLog,
  ) {}

  async names(): Promise<string[]> {
    const files = await readdir(this.folder).catch(() => []);
    return files.flatMap((file) => /^(.*)\.json$/.exec(file)?.[1] ?? []);
  }

  /** A file that is damaged, or of an unknown format, is set aside. */
  async read(name: string): Promise<Static<Schema> | undefined> {
    const file = this.#fileOf(name);
    const text = await readFile(file, 'utf8').catch((error: unknown) => {
      if (isGone(error)) return;
      this.log.write('warn', { file }, { cause: messageOf(error) }, 'cannot read saved state');
    });
    if (text === undefined) return undefined;
    try {
      const { format, ...document } = JSON.parse(text) as { format?: unknown };
      if (format !== STATE_FORMAT) throw new Error(`its format, ${String(format)}, is unknown`);
      Value.Assert(this.schema, document);
      return document;
    } catch (error) {
      const keptAs = `${file}.set-aside`;
      await rename(file, keptAs).catch(() => undefined);
      this.log.write('warn', { keptAs }, { cause: messageOf(error) }, 'state set aside');
      return undefined;
    }
  }

  /** One at a time. False if it could not be saved. */
  write(name: string, document: Static<Schema> & object): Promise<boolean> {
    const draft = join(this.folder, 'draft');
    return this.#change(async () => {
      const text = JSON.stringify({ format: STATE_FORMAT, ...document });
      await mkdir(this.folder, { recursive: true, mode: 0o700 });
      await writeFile(draft, text, { mode: 0o600 });
      await rename(draft, this.#fileOf(name));
    });
  }

  async remove(name: string): Promise<void> {
    await this.#change(() => rm(this.#fileOf(name), { force: true }));
  }

  async #change(work: () => Promise<void>): Promise<boolean> {
    this.error = await work().then(() => undefined, messageOf);
    if (this.error === undefined) return true;
    this.log.write('error', { folder: this.folder }, { cause: this.error }, 'cannot save state');
    return false;
  }

  #fileOf(name: string): string {
    return join(this.folder, `${name}.json`);
  }
}
