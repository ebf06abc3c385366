/** Whether a job's stderr may be written to. Without --error, it is the file of its stdout. */
import { basename } from 'node:path';
import type { Environment } from '../../node/slurm/task-environment.ts';

/** A job's id, which the Prolog sees as a pattern such as `%j`. */
const ID = String.raw`(\d+|%\d*[a-z])`;
/** As in `slurm-12.out`, `train.log.12` and, from other schedulers, `job.o12`. */
const LOG = new RegExp(
  String.raw`(^|\.)(null|(std)?out|(std)?err(ors?)?|log|[oe](?=[\d%]))${ID}?([._-]${ID})*$`,
  'i',
);

export function isPlainlyLog(path: string): boolean {
  return LOG.test(basename(path).slice(-64));
}

/** From a Prolog's variables. Undefined for a job with the default files. */
export function isStderrData(variables: Environment): boolean | undefined {
  const { SLURM_JOB_STDOUT: stdout, SLURM_JOB_STDERR: stderr = stdout } = variables;
  return stderr === undefined ? undefined : stderr === stdout && !isPlainlyLog(stderr);
}
