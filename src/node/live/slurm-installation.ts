import { execFile } from 'node:child_process';
import { hostname } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { LOCAL_FILES, type SiteFiles } from '../linux/site-files.ts';
import { messageOf, Problem } from '../../base/problem.ts';
import { readConf } from '../slurm/conf-syntax.ts';
import { setting, type ConfFile, type SlurmFiles } from '../slurm/slurm-conf.ts';
import { SlurmVersion } from '../slurm/version.ts';

const VERSION_TIMEOUT_MS = 15_000;
const NOTIFY_TIMEOUT_MS = 30_000;

const USUAL_PREFIXES = ['/usr', '/usr/local', '/opt/slurm'];

/** In Slurm's order. A configless slurmd keeps its copy in the last two. */
const USUAL_CONFS = [
  '/etc/slurm/slurm.conf',
  '/etc/slurm-llnl/slurm.conf',
  '/usr/local/etc/slurm.conf',
  '/opt/slurm/etc/slurm.conf',
  '/run/slurm/conf/slurm.conf',
  '/var/spool/slurmd/conf-cache/slurm.conf',
];

export function confCandidates(): string[] {
  return [process.env.SLURM_CONF ?? [], USUAL_CONFS].flat();
}

export function slurmdCandidates(): string[] {
  const onPath = (process.env.PATH ?? '')
    .split(delimiter)
    .filter((folder) => folder.startsWith('/'));
  const folders = new Set([...onPath, ...USUAL_PREFIXES.map((prefix) => `${prefix}/sbin`)]);
  return [...folders].map((folder) => join(folder, 'slurmd'));
}

export async function firstExisting(
  paths: readonly string[],
  disk = LOCAL_FILES,
): Promise<string | undefined> {
  const found = await disk.areFiles(paths);
  return paths.find((_, index) => found[index]);
}

export async function askVersion(slurmd: string): Promise<SlurmVersion> {
  try {
    const options = { timeout: VERSION_TIMEOUT_MS, killSignal: 'SIGKILL' } as const;
    return SlurmVersion.parse((await promisify(execFile)(slurmd, ['-V'], options)).stdout);
  } catch (error) {
    throw new Problem(
      'unreadable-input',
      `cannot learn Slurm's version from ${slurmd}: ${messageOf(error)}`,
    );
  }
}

/** Puts a line on a running batch job's stderr. It is a call to slurmctld. */
export async function notifyThroughSlurm(job: string, text: string): Promise<void> {
  const PATH = [process.env.PATH ?? [], USUAL_PREFIXES.map((prefix) => `${prefix}/bin`)]
    .flat()
    .join(delimiter);
  const options = {
    timeout: NOTIFY_TIMEOUT_MS,
    killSignal: 'SIGKILL',
    env: { ...process.env, PATH },
  } as const;
  await promisify(execFile)('scontrol', ['notify', job, text], options);
}

/** The names by which slurm.conf may know this host. */
export function hostNames(): string[] {
  const full = hostname();
  return [...new Set([full.replace(/\..*/, ''), full, 'localhost'])];
}

/** Reads gres.conf and cgroup.conf: those that are named, else those beside slurm.conf. */
export async function readSideFiles(
  slurm: ConfFile | undefined,
  named: Partial<Record<'gresConf' | 'cgroupConf', string | undefined>>,
  disk: SiteFiles,
): Promise<SlurmFiles> {
  const open = async (name: string, given: string | undefined) => {
    const path = given ?? (slurm && (await firstExisting([join(dirname(slurm.path), name)], disk)));
    const cluster = setting(slurm?.lines ?? [], 'ClusterName');
    return path === undefined
      ? undefined
      : { path, lines: await readConf(path, disk.read, cluster) };
  };
  return {
    slurm,
    gres: await open('gres.conf', named.gresConf),
    cgroup: await open('cgroup.conf', named.cgroupConf),
  };
}
