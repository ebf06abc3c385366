import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';

const ALL = [
  { name: '22.05', release: '22.05', suite: 'bookworm', cgroup: 2 },
  { name: '22.05-v1', release: '22.05', suite: 'bookworm', cgroup: 1 },
  { name: '24.11', release: '24.11', suite: 'trixie', cgroup: 2 },
  { name: '26.05', release: '26.05', suite: 'forky', cgroup: 2 },
];

const wanted = (process.env.LAB_TARGETS ?? '22.05,22.05-v1,24.11').split(',');

/** The Slurm releases and cgroup versions to test: LAB_TARGETS names them, or says "all". */
export const TARGETS = ALL.filter(({ name }) => wanted.includes(name) || wanted.includes('all'));

/** For cases to which the cgroup version makes no difference. */
export const RELEASES = TARGETS.filter(({ cgroup }) => cgroup === 2);

export const EXTRA_PACKAGES = ['mpich', 'openmpi-bin', 'libgomp1', 'rpm'];

export const CACHE = process.env.LAB_IMAGES ?? join(homedir(), '.cache/affinityd-lab');

/** Named by its recipe, so that a change to the recipe builds a new image. */
export function imageFolder(suite) {
  const recipe = readFileSync(join(import.meta.dirname, 'build-image'), 'utf8') + EXTRA_PACKAGES;
  const hash = createHash('sha256').update(recipe).digest('hex').slice(0, 8);
  return join(CACHE, `${suite}-${hash}`);
}
