import { capacityOf, capacityOfHardware } from '../../doctor/fit/capacity.ts';
import { fit } from '../../doctor/fit/fit.ts';
import { siteOf } from '../../doctor/fit/site.ts';
import { readText } from '../../base/files.ts';
import type { Sources } from '../../node/live/discovery.ts';
import { parseBatchScript } from '../../node/slurm/batch-script.ts';
import { badRequest, optionsInEnvironment, parseSbatchArguments } from '../../node/slurm/sbatch.ts';
import { printable, quote } from '../../base/text.ts';
import { describeFindings, describeNotChecked, exitByFindings } from '../findings.ts';
import { loadNodeToJudge, loadSlurm } from '../machine.ts';
import { show, terminalWidth, wrap, type OutputOptions } from '../output.ts';

export async function run(options: Sources & OutputOptions, words: string[]): Promise<void> {
  const typed = parseSbatchArguments(words);
  const [typo] = typed.unknown;
  if (typo) throw badRequest(`${quote(typo)} is not an option of sbatch`);
  const file = typed.operand?.word;
  const script =
    file === undefined
      ? undefined
      : parseBatchScript(await readText(file, { ignoreBOM: true }), file);
  const given = [
    ...(script?.options ?? []),
    ...optionsInEnvironment(process.env),
    ...typed.options,
  ];

  const slurm = await loadSlurm(options);
  const node = slurm.nodeLine
    ? capacityOf(slurm.nodeLine, slurm)
    : capacityOfHardware(await loadNodeToJudge(options));
  const result = fit(siteOf(slurm, node), given, script);
  show(options, result, () => {
    const width = terminalWidth();
    const partly = result.partial
      ? ' The verdict is partial: not all of the request was counted.'
      : '';
    const verdict = `${result.fits ? 'It fits' : 'It can never run on'} this node, under Slurm ${slurm.version}.`;
    return [
      ...wrap(verdict + partly, width),
      ...result.arithmetic.flatMap((line) => wrap(line, width, '  ')),
      ...result.notes.flatMap((note) => ['', `Note: ${printable(note)}`]),
      ...describeFindings(result.findings, width),
      ...describeNotChecked(result.notChecked, width),
    ];
  });
  exitByFindings(result.findings);
}
