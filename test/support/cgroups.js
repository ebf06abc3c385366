// Real cgroups, laid out as Slurm lays them out, under a base that the test makes and removes.
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmdirSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';

const mounts = readFileSync('/proc/self/mounts', 'utf8')
  .split('\n')
  .map((line) => line.split(' '));
const v1 = mounts.find(
  ([, , type, options]) => type === 'cgroup' && options.split(',').includes('cpuset'),
);
const MOUNT = (v1 ?? mounts.find(([, , type]) => type === 'cgroup2'))?.[1] ?? '/nonexistent';

const read = (file) => (existsSync(file) ? readFileSync(file, 'utf8').trim() : '');
const rootSet = (resource) =>
  read(join(MOUNT, v1 ? `cpuset.${resource}` : `cpuset.${resource}.effective`));
const isWritable = mounts.some(
  ([, point, , options]) => point === MOUNT && options.startsWith('rw'),
);

export const IS_V1 = Boolean(v1);
/** We never enable a controller in a cgroup that we did not make. */
export const CAN_MAKE_CPUSETS =
  process.getuid() === 0 &&
  isWritable &&
  (IS_V1 || read(join(MOUNT, 'cgroup.subtree_control')).includes('cpuset'));

let bases = 0;

export class SlurmLikeCgroups {
  base = `/affinityd-test-${process.pid}-${bases++}`;
  config = `cgroup.base = "${this.base}"\n`;

  constructor() {
    this.make(this.base);
  }

  /** Makes a task's cgroup and those above it, and gives their paths. */
  task({
    job = 1,
    step = 0,
    task = 0,
    leaf = `task_${task}`,
    uid = 0,
    jobCpus = rootSet('cpus'),
    stepCpus = jobCpus,
  } = {}) {
    const jobPath = `${this.base}${v1 ? `/uid_${uid}` : ''}/job_${job}`;
    const stepPath = `${jobPath}/step_${step}${v1 ? '' : '/user'}`;
    const path = `${stepPath}/${leaf}`;
    this.make(jobPath, jobCpus);
    this.make(stepPath, stepCpus);
    this.make(path);
    return { path, stepPath, jobPath, join: `echo $$ >${this.file(path, 'cgroup.procs')}` };
  }

  make(path, cpus) {
    if (existsSync(join(MOUNT, path))) return;
    const parent = dirname(path);
    this.make(parent);
    if (!v1 && parent !== '/') {
      writeFileSync(this.file(parent, 'cgroup.subtree_control'), '+cpuset');
    }
    mkdirSync(join(MOUNT, path));
    if (v1) writeFileSync(this.file(path, 'cpuset.mems'), rootSet('mems'));
    if (v1 || cpus) this.write(path, cpus ?? this.cpus(parent));
  }

  file = (path, name) => join(MOUNT, path, name);
  cpus = (path) => read(this.file(path, v1 ? 'cpuset.effective_cpus' : 'cpuset.cpus.effective'));
  write = (path, cpus) => writeFileSync(this.file(path, 'cpuset.cpus'), cpus);

  /** Kills what runs in a cgroup and below it, and removes them. */
  async remove(path = this.base) {
    const folder = join(MOUNT, path);
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      if (entry.isDirectory()) await this.remove(`${path}/${entry.name}`);
    }
    for (let pids; (pids = read(this.file(path, 'cgroup.procs')).match(/\d+/g)); await delay(5)) {
      for (const pid of pids) {
        try {
          process.kill(Number(pid), 'SIGKILL');
        } catch (error) {
          if (error.code !== 'ESRCH') throw error;
        }
      }
    }
    rmdirSync(folder);
  }
}
