import { existsSync } from 'node:fs';
import { Problem } from '../../base/problem.ts';
import { daemonSocket } from '../daemon-client.ts';
import type { LoginOptions } from '../login/job.ts';
import { run as showLocalJob } from './job.ts';

/** Chooses who answers `job`: this node's daemon, the job's own nodes, or Prometheus. */
export async function run(options: LoginOptions, operands: string[]): Promise<void> {
  const [id = ''] = operands;
  if (options.prometheus === undefined) {
    try {
      const isElsewhere = options.node !== undefined || !existsSync(daemonSocket());
      const login = isElsewhere ? await import('../login/job.ts') : undefined;
      if (!(await login?.showThroughSlurm(options, id))) await showLocalJob(options, operands);
      return;
    } catch (error) {
      const isAway = error instanceof Problem && error.code === 'daemon-unreachable';
      if (!isAway || options.respread || options.node !== undefined) throw error;
      if (!(await (await import('../site.ts')).hasPrometheus(options))) throw error;
    }
  }
  await (await import('../cluster-job.ts')).showClusterJob(options, id);
}
