import { Problem } from '../../base/problem.ts';
import { isWired } from '../../doctor/check/check-wiring.ts';
import { readSiteConf, type Sources } from '../../node/live/discovery.ts';
import { readWiring } from '../../node/live/read-wiring.ts';
import { withSiteDefaults } from '../machine.ts';
import { show, type OutputOptions } from '../output.ts';

/** Plain `check` passes a site that does not run the daemon, so a script that installs it asks this. */
export async function run(options: Sources & OutputOptions): Promise<void> {
  const sources = await withSiteDefaults(options);
  const { version, files } = await readSiteConf(sources);
  if (!files.slurm) {
    throw new Problem('bad-request', 'no slurm.conf is installed here; name one with --slurm-conf');
  }
  const wiring = await readWiring(files, sources);
  const wired = isWired(version, wiring);
  if (wired === undefined) {
    const cause = wiring.stackError ?? 'the TaskProlog cannot be read from here';
    throw new Problem('unreadable-input', `cannot tell whether Slurm calls affinityd: ${cause}`);
  }
  show(options, { wired }, () => [
    wired ? 'Slurm calls affinityd.' : 'Slurm does not call affinityd. Run: affinityctl setup',
  ]);
  process.exitCode = wired ? 0 : 1;
}
