import { proposeSetup, SCRIPT_KEYS, type ScriptKey, type Setup } from '../../checks/setup.ts';
import { discoverSlurm, findSlurmConf } from '../../node/discovery.ts';
import { callsHook, hookPath } from '../../node/wiring.ts';
import { setting } from '../../slurm/slurm-conf.ts';
import { printable } from '../../text.ts';
import { show, type OutputOptions } from '../output.ts';

export async function run(options: OutputOptions & { readonly slurmConf?: string }): Promise<void> {
  const { files, sideProblem } = await discoverSlurm({
    slurmConf: options.slurmConf ?? (await findSlurmConf()),
  });
  if (sideProblem) throw sideProblem;
  const wired = new Set<ScriptKey>();
  for (const key of SCRIPT_KEYS) {
    const script = setting(files.slurm?.lines ?? [], key);
    if (script && (await callsHook(script))) wired.add(key);
  }
  const setup = proposeSetup(files, hookPath(), wired);
  show(options, setup, () =>
    describeSetup(setup).flatMap((text) => text.split('\n').map(printable)),
  );
}

function describeSetup({ commands, slurmConf, cgroupConf }: Setup): string[] {
  const part = (heading: string, lines: string[]) =>
    lines.length === 0 ? [] : [heading, ...lines, ''];
  const parts = [
    ...part("# As root on each node, to chain the site's own scripts:", commands),
    ...part('# In slurm.conf, in place of any line with the same key:', slurmConf),
    ...part('# In cgroup.conf:', cgroupConf),
  ];
  if (parts.length === 0) return ['# Slurm already calls the hook. Nothing is missing.'];
  return [...parts, '# Then restart slurmctld and slurmd, and run: affinityctl check'];
}
