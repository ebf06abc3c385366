/** Slurm's own commands, as a login node has them. */
import { execFile } from 'node:child_process';
import { isGone } from '../../base/files.ts';
import { Problem } from '../../base/problem.ts';
import { clip } from '../../base/text.ts';
import { deadlineOf } from '../deadline.ts';

const DEFAULT_TIMEOUT_S = 30;
const MAX_OUTPUT_BYTES = 2 ** 28;
const MAX_CAUSE = 300;
/** The options that a user or an enclosing job has left in the environment are not meant for us. */
const STRAY_OPTION = /^(SRUN|SQUEUE|SACCT)_|^SLURM_(?!CONF|JWT|SACK)/;
const FIELDS = '%A %i %T %U %G %u %N';

export interface QueuedJob {
  readonly id: string;
  /** The same, but for an array's task or a component. */
  readonly squeueId: string;
  readonly state: string;
  readonly uid: number;
  readonly gid: number;
  readonly user: string;
  readonly nodes: string;
}

export interface Output {
  /** One character for each byte: srun may break a line inside a character. */
  readonly stdout: string;
  /** What it said, if it failed. */
  readonly failure: string | undefined;
}

/** Undefined where this host has no such program. */
export function runSlurm(
  program: string,
  args: readonly string[],
  as: { uid?: number; gid?: number } = {},
): Promise<Output | undefined> {
  const { seconds, signal } = deadlineOf(DEFAULT_TIMEOUT_S);
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !STRAY_OPTION.test(name)),
  );
  const options = { ...as, env, signal, cwd: '/', maxBuffer: MAX_OUTPUT_BYTES };
  return new Promise((resolve) => {
    execFile(program, args, { ...options, encoding: 'latin1' }, (error, stdout, stderr) => {
      const said = signal.aborted
        ? `${program} gave no answer within ${seconds} s`
        : clip(stderr.trim().replaceAll('\n', '; ') || `${program} failed`, MAX_CAUSE);
      resolve(isGone(error) ? undefined : { stdout, failure: error ? said : undefined });
    });
  });
}

/** The jobs that squeue shows with these options. Undefined where this host has no Slurm. */
export async function queuedJobs(...options: string[]): Promise<QueuedJob[] | undefined> {
  const output = await runSlurm('squeue', [
    '--noheader',
    '--all',
    `--format=${FIELDS}`,
    ...options,
  ]);
  if (!output) return undefined;
  if (output.failure?.includes('Invalid job id')) return [];
  if (output.failure !== undefined) {
    throw new Problem('daemon-unreachable', `this host has no affinityd, and ${output.failure}`);
  }
  return (output.stdout.match(/^\d.*/gm) ?? []).map((line) => {
    const [id = '', squeueId = id, state = '', uid, gid, user = '', nodes = ''] = line.split(' ');
    return { id, squeueId, state, user, nodes, uid: Number(uid), gid: Number(gid) };
  });
}

/** Where a job ran that the controller has forgotten, if the site keeps accounts. */
export async function nodesInAccounts(id: string): Promise<string | undefined> {
  const options = ['--noheader', '--parsable2', '--allocations', '--format=NodeList'];
  const output = await runSlurm('sacct', [...options, `--jobs=${id}`]);
  return output?.stdout.match(/^[^\s]+$/gm)?.at(-1);
}
