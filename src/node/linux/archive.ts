import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { gzipSync } from 'node:zlib';
import { Header, Parser, type ReadEntry } from 'tar';
import { tooLarge, unreadable } from '../../base/files.ts';
import { MemorySysroot } from './sysroot.ts';

const BLOCK = 512;
/** Counted as in the unpacked archive. A node of 8,192 CPUs needs less. */
const MAX_BYTES = 512 * 2 ** 20;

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
  try {
    if ((await stat(file)).size > MAX_BYTES) throw tooLarge(MAX_BYTES);
    return new MemorySysroot(await unpack(file), file);
  } catch (error) {
    throw unreadable(file, error);
  }
}

async function unpack(file: string): Promise<Map<string, string>> {
  const files = new Map<string, string>();
  const input = createReadStream(file);
  await new Promise((resolve, reject) => {
    let bytes = 0;
    const onReadEntry = (entry: ReadEntry) => {
      bytes += BLOCK + entry.size;
      const path = entry.type === 'File' ? pathInSysroot(entry.path) : undefined;
      if (bytes > MAX_BYTES) {
        reject(new Error(`it unpacks to more than ${MAX_BYTES / 2 ** 20} MiB`));
      } else if (path === undefined) entry.resume();
      else entry.concat().then((content) => files.set(path, content.toString()), reject);
    };
    const parser = new Parser({ strict: true, onReadEntry })
      .on('error', reject)
      .on('end', () => setImmediate(resolve));
    input.on('error', reject).pipe(parser);
  }).finally(() => input.destroy());
  return files;
}

/** Some archives have one folder at the top. Only ours list /dev, and they have none. */
function pathInSysroot(path: string): string | undefined {
  return (/(?:^|\/)((?:sys|proc)\/.*)/.exec(path) ?? /^(dev\/.*)/.exec(path))?.[1];
}
