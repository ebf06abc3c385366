// Builds another revision of this project, for the benchmark and for the tests of what it promised.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';

const PROJECT = join(import.meta.dirname, '..');
const CACHE = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'affinityd-builds');

/** What was written against this commit keeps working, and what it stored still opens. */
export const FIRST_RELEASE = '63ce045393585945dde981d118763acd4c317b1f';

/** Sites upgrade from this one. */
export const LAST_RELEASE = 'ddce3b39e9a8830a769d34d39fb3b2a5592d3318';

const run = (cwd, program, ...args) =>
  execFileSync(program, args, { cwd, encoding: 'utf8', stdio: 'pipe' }).trim();

function commitOf(revision) {
  try {
    return run(PROJECT, 'git', 'rev-parse', '--verify', '--end-of-options', `${revision}^{commit}`);
  } catch (cause) {
    const hint = 'A shallow clone needs "git fetch --unshallow".';
    throw new Error(`git finds no commit ${revision} in this checkout. ${hint}`, { cause });
  }
}

/** Gives the folder of a checkout that was built with its own lock file and build script. */
export function buildRevision(revision) {
  const commit = commitOf(revision);
  const folder = join(CACHE, `${commit}-node-${process.version}`);
  if (existsSync(folder)) return folder;

  console.error(`Building ${revision} in ${folder}`);
  mkdirSync(CACHE, { recursive: true });
  const draft = mkdtempSync(`${folder}.new-`);
  try {
    run(PROJECT, 'git', 'archive', '--output', join(draft, 'sources.tar'), commit);
    run(draft, 'tar', '-xf', 'sources.tar');
    run(draft, 'npm', 'ci', '--include=dev', '--ignore-scripts', '--no-audit');
    run(draft, 'npm', 'run', 'build');
    // Another run may have built it meanwhile.
    if (!existsSync(folder)) renameSync(draft, folder);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
  return folder;
}
