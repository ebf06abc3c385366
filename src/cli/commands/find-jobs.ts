import { existsSync } from 'node:fs';
import { daemonSocket } from '../daemon-client.ts';
import type { OutputOptions } from '../output.ts';
import { run as listLocalJobs } from './jobs.ts';

/** Chooses who answers `jobs`: this node's daemon, or the nodes of the user's jobs. */
export async function run(options: OutputOptions): Promise<void> {
  if (!existsSync(daemonSocket())) {
    if (await (await import('../login/jobs.ts')).listThroughSlurm(options)) return;
  }
  await listLocalJobs(options);
}
