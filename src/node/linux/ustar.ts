/**
 * Reads the plain form of .tar.gz that `capture` writes. A capture has some 40 files for each CPU,
 * and the tar library takes too long over each for a cluster's worth of them.
 */
import { gunzipSync } from 'node:zlib';

export const BLOCK = 512;
/** It unpacks all at once. A node of 1,024 CPUs needs less. */
const MAX_USTAR_BYTES = 64 * 2 ** 20;

const NAME = { at: 0, length: 100 };
const SIZE = { at: 124, length: 12 };
const TYPE_AT = 156;
const MAGIC_END_AT = 259;
const PREFIX = { at: 345, length: 155 };

const FILE = '0'.charCodeAt(0);
const ZERO = '0'.charCodeAt(0);
/** The end of "ustar\0". GNU's form, which keeps other things in the prefix, has a space there. */
const MAGIC_END = Buffer.from('tar\0').readInt32LE();

/** Gives undefined for any other form, and for a damaged archive: the library names the fault. */
export function unpackUstar(packed: Buffer): Map<string, string> | undefined {
  const tar = gunzip(packed);
  if (!tar) return undefined;
  const files = new Map<string, string>();
  // Gzip's checksum covers the headers, so theirs are not added up.
  for (let at = 0; at + BLOCK <= tar.length;) {
    if (tar[at] === 0) return files;
    const isUstar = tar.readInt32LE(at + MAGIC_END_AT) === MAGIC_END;
    const end = at + BLOCK + octal(tar, at + SIZE.at, SIZE.length);
    if (!isUstar || tar[at + TYPE_AT] !== FILE || !(end <= tar.length)) break;
    const name = text(tar, at + NAME.at, NAME.length);
    const prefix = text(tar, at + PREFIX.at, PREFIX.length);
    const path = prefix ? `${prefix}/${name}` : name;
    if (!path.startsWith('sys/') && !path.startsWith('proc/')) break;
    files.set(path, tar.toString('utf8', at + BLOCK, end));
    at = Math.ceil(end / BLOCK) * BLOCK;
  }
  return undefined;
}

function gunzip(packed: Buffer): Buffer | undefined {
  try {
    // Gzip ends with the unpacked size, which saves joining chunks.
    const size = packed.readUInt32LE(packed.length - 4);
    if (size > MAX_USTAR_BYTES) return undefined;
    return gunzipSync(packed, { chunkSize: size + BLOCK, maxOutputLength: size });
  } catch {
    return undefined;
  }
}

function text(tar: Buffer, at: number, length: number): string {
  let end = at;
  while (end < at + length && tar[end] !== 0) end++;
  return end === at ? '' : tar.toString('utf8', at, end);
}

/** NaN where the field does not start with a digit. */
function octal(tar: Buffer, at: number, length: number): number {
  let value = NaN;
  for (let next = at; next < at + length; next++) {
    const digit = (tar[next] ?? 0) - ZERO;
    if (digit < 0 || digit > 7) break;
    value = (value || 0) * 8 + digit;
  }
  return value;
}
