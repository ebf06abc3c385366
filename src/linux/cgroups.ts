import {
  closeSync,
  constants,
  openSync,
  readdirSync,
  readFileSync,
  statSync,
  write,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { IdSet } from '../ids/id-set.ts';
import type { MachineCpu, NumaId } from '../ids/ids.ts';
import type { CgroupVersion } from '../slurm/cgroup-layout.ts';
import { addon } from './addon.ts';
import { unlessGone } from './files.ts';
import { parseIds } from './procfs.ts';

const writeAsync = promisify(write);

/** The two halves of a cpuset, and the kind of id that each holds. */
interface Resources {
  cpus: MachineCpu;
  mems: NumaId;
}
export type Resource = keyof Resources;
export type ResourceSet<R extends Resource> = IdSet<Resources[R]>;

/** One mounted cgroup hierarchy. Paths are as /proc/PID/cgroup shows them. */
export class Hierarchy {
  constructor(
    readonly version: CgroupVersion,
    /** Its name in /proc/PID/cgroup: a v1 controller, or empty for v2. */
    readonly controller: string,
    private readonly mountPoint: string,
    /** The cgroup that the mount shows, which in a container is not the root. */
    readonly mountRoot = '/',
  ) {}

  folder(path: string): string {
    const hidden = this.mountRoot !== '/' && path.startsWith(this.mountRoot) ? this.mountRoot : '';
    return this.mountPoint + path.slice(hidden.length);
  }

  /** What was written to a cpuset. Empty means "inherit"; undefined, that there is no cpuset. */
  requested<R extends Resource>(path: string, resource: R): ResourceSet<R> | undefined {
    return this.#readSet(path, `cpuset.${resource}`);
  }

  /** What the kernel grants, from the nearest cgroup at or above `path` that has a cpuset. */
  effective<R extends Resource>(path: string, resource: R): ResourceSet<R> | undefined {
    const file =
      this.version === 1 ? `cpuset.effective_${resource}` : `cpuset.${resource}.effective`;
    const granted = this.#readSet<Resources[R]>(path, file);
    return granted ?? (path === '/' ? undefined : this.effective(dirname(path), resource));
  }

  /** Asynchronous, because the kernel moves tasks and pages before it returns. */
  async write<R extends Resource>(path: string, resource: R, ids: ResourceSet<R>): Promise<void> {
    const fd = openSync(`${this.folder(path)}/cpuset.${resource}`, constants.O_WRONLY);
    try {
      await writeAsync(fd, `${ids}\n`);
    } finally {
      closeSync(fd);
    }
  }

  processes(path: string): number[] {
    return parseIds(this.#read(path, 'cgroup.procs') ?? '');
  }

  threadsFile(path: string): string {
    return `${this.folder(path)}/${this.version === 1 ? 'tasks' : 'cgroup.threads'}`;
  }

  threadsBelow(path: string): number[] {
    const own = addon().readKernelFile(this.threadsFile(path)) ?? '';
    return [...parseIds(own), ...this.children(path).flatMap((child) => this.threadsBelow(child))];
  }

  children(path: string): string[] {
    // A cgroup has dozens of files, and most have no children: two links say so at less cost.
    if (statSync(this.folder(path), { throwIfNoEntry: false })?.nlink === 2) return [];
    const entries = unlessGone(() => readdirSync(this.folder(path), { withFileTypes: true })) ?? [];
    return entries.filter((entry) => entry.isDirectory()).map(({ name }) => join(path, name));
  }

  inode(path: string): number | undefined {
    return statSync(this.folder(path), { throwIfNoEntry: false })?.ino;
  }

  #readSet<Id extends number>(path: string, file: string): IdSet<Id> | undefined {
    const text = this.#read(path, file);
    return text === undefined ? undefined : IdSet.parse(text);
  }

  #read(path: string, file: string): string | undefined {
    return addon().readKernelFile(`${this.folder(path)}/${file}`);
  }
}

export interface Hierarchies {
  readonly cpuset: Hierarchy;
  /** On v1, Slurm tracks jobs here even when it makes no cpusets. */
  readonly freezer: Hierarchy | undefined;
}

export function mountedHierarchies(): Hierarchies {
  return findHierarchies(readFileSync('/proc/self/mountinfo', 'utf8'));
}

export function findHierarchies(mountinfo: string): Hierarchies {
  const mounts = mountinfo.split('\n').map((line) => {
    const [mount = '', filesystem = ''] = line.split(' - ');
    const [, , , root = '/', point = ''] = mount.split(' ');
    const [type, , options = ''] = filesystem.split(' ');
    return { root, point, type, options: options.split(',') };
  });
  const v1 = (controller: string) => {
    const mount = mounts.find((m) => m.type === 'cgroup' && m.options.includes(controller));
    return mount && new Hierarchy(1, controller, mount.point, mount.root);
  };
  const cpuset = v1('cpuset');
  if (cpuset) return { cpuset, freezer: v1('freezer') };
  const unified = mounts.find((mount) => mount.type === 'cgroup2');
  return {
    cpuset: new Hierarchy(2, '', unified?.point ?? '/sys/fs/cgroup', unified?.root),
    freezer: undefined,
  };
}
