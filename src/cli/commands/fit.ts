import { totalMemoryMiB } from '../../checks/check-node-line.ts';
import { capacityOf, fit, type Capacity } from '../../checks/fit.ts';
import { overlay, requestFrom } from '../../checks/job-request.ts';
import type { Sources } from '../../node/discovery.ts';
import { readText } from '../../linux/files.ts';
import { blaming, Problem } from '../../problem.ts';
import { parseBatchScript, parseSbatchArguments } from '../../slurm/sbatch.ts';
import { quote } from '../../text.ts';
import { describeFindings, exitByFindings } from '../findings.ts';
import { loadMachine, loadSlurm } from '../machine.ts';
import { show, terminalWidth, wrap, type OutputOptions } from '../output.ts';

export async function run(options: Sources & OutputOptions, words: string[]): Promise<void> {
  const given = blaming('sbatch options', () => parseSbatchArguments(words), 'bad-request');
  const [typo] = given.unknown;
  if (typo) throw new Problem('bad-request', `${quote(typo)} is not an option of sbatch`);
  const script =
    given.script === undefined
      ? undefined
      : parseBatchScript(await readText(given.script), given.script);
  const request = requestFrom(overlay(script?.values ?? new Map(), given.values));

  const slurm = await loadSlurm(options);
  const { nodeLine } = slurm;
  const node = nodeLine
    ? capacityOf(nodeLine, options.nodeLine === undefined)
    : await hardwareCapacity(options);
  const result = { ...fit(request, node, slurm), ignored: script?.unknown ?? [] };
  show(options, result, () => {
    const width = terminalWidth();
    const ignored = result.ignored.map((name) => `Passed over: ${quote(name)}`);
    return [
      `${result.fits ? 'It fits' : 'It can never run on'} this node, under Slurm ${slurm.version}.`,
      ...[...result.arithmetic, ...ignored].flatMap((line) => wrap(line, width, '  ')),
      ...describeFindings(result.findings, width),
    ];
  });
  exitByFindings(result.findings);
}

async function hardwareCapacity(options: Sources): Promise<Capacity> {
  const { numbering, topology, devices } = await loadMachine(options, { withDevices: true });
  const gpus =
    devices.gpus.flatMap((gpu): readonly unknown[] => gpu.parts ?? [gpu]).length || undefined;
  return { ...numbering.geometry, reservedCores: 0, memoryMiB: totalMemoryMiB(topology), gpus };
}
