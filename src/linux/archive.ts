import { createReadStream, statSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { Header, Parser, type ReadEntry } from 'tar';
import { tooLarge, unreadable } from './files.ts';
import { MemorySysroot } from './sysroot.ts';

/** Counted as in the unpacked archive. A node of 8,192 CPUs needs less. */
const MAX_BYTES = 512 * 2 ** 20;
const BLOCK = 512;

/** A .tar.gz that names no owner and no time. */
export function packArchive(files: ReadonlyMap<string, string>): Buffer {
  const blocks = [...files].flatMap(([path, text]) => {
    const content = Buffer.from(text);
    const header = Buffer.alloc(BLOCK);
    new Header({
      path,
      size: content.length,
      mode: 0o644,
      type: 'File',
      mtime: new Date(0),
    }).encode(header);
    return [header, content, Buffer.alloc((BLOCK - (content.length % BLOCK)) % BLOCK)];
  });
  return gzipSync(Buffer.concat([...blocks, Buffer.alloc(2 * BLOCK)]));
}

/** Reads a .tar or .tar.gz into memory. Nothing in it ever reaches the disk. */
export async function openArchive(file: string): Promise<MemorySysroot> {
  const files = new Map<string, string>();
  const input = createReadStream(file);
  try {
    if (statSync(file).size > MAX_BYTES) throw tooLarge(MAX_BYTES);
    await new Promise((resolve, reject) => {
      let bytes = 0;
      const onReadEntry = (entry: ReadEntry) => {
        bytes += BLOCK + entry.size;
        if (bytes > MAX_BYTES) {
          reject(new Error(`it unpacks to more than ${MAX_BYTES / 2 ** 20} MiB`));
          return;
        }
        // Some archives have one folder at the top.
        const path =
          entry.type === 'File' ? /(?:^|\/)((?:sys|proc)\/.*)/.exec(entry.path)?.[1] : undefined;
        if (path === undefined) entry.resume();
        else entry.concat().then((content) => files.set(path, content.toString()), reject);
      };
      const parser = new Parser({ strict: true, onReadEntry })
        .on('error', reject)
        .on('end', () => setImmediate(resolve));
      input.on('error', reject).pipe(parser);
    });
  } catch (error) {
    throw unreadable(file, error);
  } finally {
    input.destroy();
  }
  return new MemorySysroot(files, file);
}
