import { dirname, join } from 'node:path';
import { IdSet } from '../ids/id-set.ts';
import type { MachineCpu, NumaId } from '../ids/ids.ts';
import type { CgroupVersion } from '../slurm/cgroup-layout.ts';
import { LINUX, type Kernel } from './kernel.ts';
import { parseIds } from './procfs.ts';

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
    private readonly kernel: Kernel,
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

  write<R extends Resource>(path: string, resource: R, ids: ResourceSet<R>): Promise<void> {
    return this.kernel.write(`${this.folder(path)}/cpuset.${resource}`, `${ids}\n`);
  }

  /** Whether this cgroup, or one above it, is frozen. On v1 only the freezer's hierarchy knows. */
  isFrozen(path: string): boolean {
    const state = this.#read(path, this.version === 1 ? 'freezer.state' : 'cgroup.events');
    return /^(FROZEN|FREEZING|frozen 1)$/m.test(state ?? '');
  }

  /** All that has run in it. On v1 only cpuacct's hierarchy knows. */
  cpuSeconds(path: string): number | undefined {
    const text = this.#read(path, this.version === 1 ? 'cpuacct.usage' : 'cpu.stat');
    const count = /^(?:usage_usec )?(\d+)$/m.exec(text ?? '')?.[1];
    return count === undefined ? undefined : Number(count) / (this.version === 1 ? 1e9 : 1e6);
  }

  processes(path: string): number[] {
    return parseIds(this.#read(path, 'cgroup.procs') ?? '');
  }

  threadsFile(path: string): string {
    return `${this.folder(path)}/${this.version === 1 ? 'tasks' : 'cgroup.threads'}`;
  }

  threadsBelow(path: string): number[] {
    const own = this.kernel.read(this.threadsFile(path)) ?? '';
    return [...parseIds(own), ...this.children(path).flatMap((child) => this.threadsBelow(child))];
  }

  children(path: string): string[] {
    return this.kernel.subfolders(this.folder(path)).map((name) => join(path, name));
  }

  inode(path: string): number | undefined {
    return this.kernel.inode(this.folder(path));
  }

  #readSet<Id extends number>(path: string, file: string): IdSet<Id> | undefined {
    const text = this.#read(path, file);
    return text === undefined ? undefined : IdSet.parse(text);
  }

  #read(path: string, file: string): string | undefined {
    return this.kernel.read(`${this.folder(path)}/${file}`);
  }
}

export interface Hierarchies {
  readonly cpuset: Hierarchy;
  /** On v1, Slurm tracks jobs here even when it makes no cpusets. */
  readonly freezer: Hierarchy | undefined;
  /** On v1, with jobacct_gather/cgroup, it counts their CPU time here. */
  readonly cpuacct?: Hierarchy | undefined;
}

export function mountedHierarchies(kernel = LINUX): Hierarchies {
  return findHierarchies(kernel.read('/proc/self/mountinfo') ?? '', kernel);
}

export function findHierarchies(mountinfo: string, kernel = LINUX): Hierarchies {
  const mounts = mountinfo.split('\n').map((line) => {
    const [mount = '', filesystem = ''] = line.split(' - ');
    const [, , , root = '/', point = ''] = mount.split(' ');
    const [type, , options = ''] = filesystem.split(' ');
    return { root, point, type, options: options.split(',') };
  });
  const v1 = (controller: string) => {
    const mount = mounts.find((m) => m.type === 'cgroup' && m.options.includes(controller));
    return mount && new Hierarchy(kernel, 1, controller, mount.point, mount.root);
  };
  const cpuset = v1('cpuset');
  if (cpuset) return { cpuset, freezer: v1('freezer'), cpuacct: v1('cpuacct') };
  const unified = mounts.find((mount) => mount.type === 'cgroup2');
  return {
    cpuset: new Hierarchy(kernel, 2, '', unified?.point ?? '/sys/fs/cgroup', unified?.root),
    freezer: undefined,
  };
}
