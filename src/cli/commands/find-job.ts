import { Problem } from '../../base/problem.ts';
import type { SiteOptions } from '../site.ts';
import { run as showLocalJob } from './job.ts';

interface Options extends SiteOptions {
  readonly respread?: boolean;
}

/** Chooses who answers `job`: this node's daemon, or Prometheus if asked or where no daemon runs. */
export async function run(options: Options, operands: string[]): Promise<void> {
  if (options.prometheus === undefined) {
    try {
      await showLocalJob(options, operands);
      return;
    } catch (error) {
      const isAway = error instanceof Problem && error.code === 'daemon-unreachable';
      if (!isAway || options.respread || !(await hasPrometheus(options))) throw error;
    }
  }
  await (await import('../cluster-job.ts')).showClusterJob(options, operands[0] ?? '');
}

async function hasPrometheus(options: Options): Promise<boolean> {
  const { configuredUrl } = await import('../site.ts');
  // A config that cannot be read must not hide that the daemon is away.
  return (await configuredUrl(options).catch(() => undefined)) !== undefined;
}
