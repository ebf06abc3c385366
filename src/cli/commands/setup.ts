import { proposeSetup, type Setup } from '../../doctor/setup/setup.ts';
import { discoverSlurm, type Sources } from '../../node/live/discovery.ts';
import { readWiring } from '../../node/live/read-wiring.ts';
import { Problem } from '../../base/problem.ts';
import { printable } from '../../base/text.ts';
import { withSiteDefaults } from '../machine.ts';
import { show, terminalWidth, wrap, type OutputOptions } from '../output.ts';

export async function run(options: OutputOptions & Sources): Promise<void> {
  const { slurmConf, slurmVersion } = await withSiteDefaults(options);
  const { files, version, sideProblem } = await discoverSlurm({ slurmConf, slurmVersion });
  if (sideProblem) throw sideProblem;
  const wiring = await readWiring(files, {});
  if (wiring.stackError !== undefined) throw new Problem('unreadable-input', wiring.stackError);
  const setup = proposeSetup({ files, version, wiring });
  show(options, setup, () =>
    describeSetup(setup, version.isAssumed).flatMap((text) => text.split('\n').map(printable)),
  );
}

/** All but the lines to paste are comments. */
function describeSetup(setup: Setup, isVersionAssumed: boolean): string[] {
  const part = (heading: string, lines: string[]) =>
    lines.length === 0 ? [] : [`# ${heading}:`, ...lines, ''];
  const comments = (notes: string[]) =>
    notes.flatMap((note) => [...wrap(note, terminalWidth(), '# '), '']);
  const hidden = comments(setup.hiddenJobs);
  const parts = [
    ...comments(setup.notes),
    ...part('As root on each node', setup.commands),
    ...setup.remove.flatMap(({ file = '', text }) => part(`Remove from ${file}`, [`#   ${text}`])),
    ...part('In slurm.conf, in place of any line with the same key', setup.replace),
    ...part('Add to slurm.conf, and keep the lines that it has', setup.add),
    ...part('In cgroup.conf', setup.cgroupConf),
    ...part(`At the top of ${setup.plugstackFile}`, setup.plugstackConf),
  ];
  if (parts.length === 0) {
    return [...hidden, '# Slurm already calls affinityd. Nothing is missing.'];
  }
  return [
    isVersionAssumed
      ? '# No slurmd was found here. With --slurm-version, there may be less to do.'
      : `# For Slurm ${setup.slurmVersion}.`,
    '',
    ...parts,
    ...hidden,
    '# Then restart slurmctld and slurmd, and run: affinityctl check',
  ];
}
