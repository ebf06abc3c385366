import { check } from '../../checks/check.ts';
import type { Sources } from '../../node/discovery.ts';
import { readWiring } from '../../node/wiring.ts';
import { count, printable } from '../../text.ts';
import { describeFindings, exitByFindings } from '../findings.ts';
import { loadMachine, withSiteDefaults } from '../machine.ts';
import { show, terminalWidth, wrap, type OutputOptions } from '../output.ts';

export async function run(options: Sources & OutputOptions): Promise<void> {
  const machine = await loadMachine(options, { withDevices: true });
  const { version, files, nodeLine } = machine.slurm;
  const findings = check(machine, await readWiring(files, await withSiteDefaults(options)));
  const checked = [files.slurm, files.gres, files.cgroup].flatMap((file) => file?.path ?? []);
  if (options.nodeLine !== undefined) checked.push('the node line');
  const unchecked = nodeLine ? '' : ' No node line was found, so none was checked.';

  show(options, { slurmVersion: String(version), checked, findings }, () => {
    const subject = printable(checked.join(', ')) || 'the hardware alone';
    const summary = `Slurm ${version}, ${subject}: ${count(findings.length, 'finding')}.${unchecked}`;
    return [...wrap(summary, terminalWidth()), ...describeFindings(findings, terminalWidth())];
  });
  exitByFindings(findings);
}
