// Real machines with what the real slurmd makes of them. They are not part of this project.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT } from './programs.js';
import { scratch } from './scratch.js';

export const CORPUS_FOLDER = process.env.MACHINE_CORPUS ?? join(PROJECT, '../shared/machines');

const expected = join(CORPUS_FOLDER, 'expected.json');
// A corpus that was asked for by name must be there.
const present = process.env.MACHINE_CORPUS !== undefined || existsSync(expected);

export const CORPUS = present ? JSON.parse(readFileSync(expected, 'utf8')) : [];

/** `{xml}` or `{sysroot}` for one of its machines. */
export function sourceOf({ file }) {
  const path = join(CORPUS_FOLDER, file);
  if (file.endsWith('.xml')) return { xml: path };
  const sysroot = scratch();
  execFileSync('tar', ['-xjf', path, '-C', sysroot, '--strip-components=1']);
  return { sysroot };
}
