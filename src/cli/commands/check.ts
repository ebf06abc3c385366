import { check } from '../../doctor/check/check.ts';
import { GPUS, notCheckedOn } from '../../doctor/check/not-checked.ts';
import { readWiring } from '../../node/live/read-wiring.ts';
import { Problem } from '../../base/problem.ts';
import { count, printable } from '../../base/text.ts';
import { describeFindings, describeNotChecked, exitByFindings } from '../findings.ts';
import { loadNodeToJudge, withSiteDefaults } from '../machine.ts';
import { show, terminalWidth, wrap } from '../output.ts';
import type { ClusterOptions } from './check-all.ts';

interface Options extends ClusterOptions {
  readonly all?: boolean;
  readonly reason?: boolean;
}

export async function run(options: Options): Promise<void> {
  if (options.all) return (await import('./check-all.ts')).run(options);
  if (options.captures !== undefined || options.timeout !== undefined) {
    throw new Problem('bad-request', '--captures and --timeout go with --all');
  }
  if (options.reason) return (await import('./check-reason.ts')).run(options);

  const machine = await loadNodeToJudge(options);
  const { version, files } = machine.slurm;
  const findings = check(machine, await readWiring(files, await withSiteDefaults(options)));
  const checked = [files.slurm, files.gres, files.cgroup].flatMap((file) => file?.path ?? []);
  if (options.nodeLine !== undefined) checked.push('the node line');
  const notChecked = notCheckedOn(machine);

  show(options, { slurmVersion: String(version), checked, findings, notChecked }, () => {
    const subject = printable(checked.join(', ')) || 'the hardware alone';
    const gap = notChecked.some(({ what }) => what === GPUS) ? '; GPUs not checked' : '';
    const summary = `Slurm ${version}, ${subject}: ${count(findings.length, 'finding')}${gap}.`;
    const width = terminalWidth();
    return [
      ...wrap(summary, width),
      ...describeFindings(findings, width),
      ...describeNotChecked(notChecked, width),
    ];
  });
  exitByFindings(findings);
}
