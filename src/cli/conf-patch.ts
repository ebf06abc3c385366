import { readFile } from 'node:fs/promises';
import { dirname, relative, resolve } from 'node:path';
import { createTwoFilesPatch, FILE_HEADERS_ONLY } from 'diff';
import { groupBy } from '../base/collections.ts';
import { ignoreGone } from '../base/files.ts';
import type { LineChange } from '../node/slurm/conf-draft.ts';
import { rewrite } from '../node/slurm/conf-rewrite.ts';

/** A patch must match a file byte for byte, so its text is handled as bytes, whatever they mean. */
const BYTES = 'latin1';

/** A unified diff, for `patch -p1` in the folder that it gives. `main` is slurm.conf. */
export async function patchOf(main: string, changes: readonly LineChange[]) {
  const byFile = groupBy(changes, ({ file }) => file && resolve(file));
  const paths = [...byFile.keys()].filter((path) => path !== undefined);
  let folder = dirname(resolve(main));
  while (paths.some((path) => relative(folder, path).startsWith('../'))) folder = dirname(folder);

  const asBytes = (text: string) => Buffer.from(text).toString(BYTES);
  const parts = paths.map(async (path) => {
    const before = await readFile(path, BYTES).catch(ignoreGone);
    const own = (byFile.get(path) ?? []).map((one) => ({ ...one, after: one.after.map(asBytes) }));
    const name = relative(folder, path);
    const names = [before === undefined ? '/dev/null' : `a/${name}`, `b/${name}`] as const;
    const texts = [before ?? '', rewrite(before ?? '', own)] as const;
    const options = { headerOptions: FILE_HEADERS_ONLY };
    return createTwoFilesPatch(...names, ...texts, undefined, undefined, options);
  });
  return { folder, patch: Buffer.from((await Promise.all(parts)).join(''), BYTES) };
}
