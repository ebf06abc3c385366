import { check } from '../../checks/check.ts';
import { notCheckedOn } from '../../checks/not-checked.ts';
import type { Sources } from '../../node/discovery.ts';
import { readWiring } from '../../node/wiring.ts';
import { count, printable } from '../../text.ts';
import { describeFindings, describeNotChecked, exitByFindings } from '../findings.ts';
import { loadMachine, withSiteDefaults } from '../machine.ts';
import { show, terminalWidth, wrap, type OutputOptions } from '../output.ts';

export async function run(options: Sources & OutputOptions): Promise<void> {
  const machine = await loadMachine(options, { withDevices: true });
  const { version, files } = machine.slurm;
  const findings = check(machine, await readWiring(files, await withSiteDefaults(options)));
  const checked = [files.slurm, files.gres, files.cgroup].flatMap((file) => file?.path ?? []);
  if (options.nodeLine !== undefined) checked.push('the node line');
  const notChecked = notCheckedOn(machine);

  show(options, { slurmVersion: String(version), checked, findings, notChecked }, () => {
    const subject = printable(checked.join(', ')) || 'the hardware alone';
    const summary = `Slurm ${version}, ${subject}: ${count(findings.length, 'finding')}.`;
    const width = terminalWidth();
    return [
      ...wrap(summary, width),
      ...describeFindings(findings, width),
      ...describeNotChecked(notChecked, width),
    ];
  });
  exitByFindings(findings);
}
