import { mkdir, readdir, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Static, TSchema } from '@sinclair/typebox';
import { Value } from '@sinclair/typebox/value';
import { ignoreGone } from './files.ts';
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

  /** Oldest first. */
  async names(): Promise<string[]> {
    const found: { name: string; time: number }[] = [];
    for (const file of await readdir(this.folder).catch(() => [])) {
      if (!file.endsWith('.json')) continue;
      const time = (await stat(join(this.folder, file)).catch(() => undefined))?.mtimeMs ?? 0;
      found.push({ name: file.slice(0, -'.json'.length), time });
    }
    return found.sort((a, b) => a.time - b.time).map(({ name }) => name);
  }

  async read(name: string): Promise<Static<Schema> | undefined> {
    const file = this.#fileOf(name);
    try {
      const text = await readFile(file, 'utf8').catch(ignoreGone);
      if (text === undefined) return undefined;
      const { format, ...document } = JSON.parse(text) as { format?: unknown };
      if (format !== STATE_FORMAT) throw new Error(`its format, ${String(format)}, is unknown`);
      Value.Assert(this.schema, document);
      return document;
    } catch (error) {
      this.log.write('warn', { file }, { cause: messageOf(error) }, 'cannot read saved state');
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
