import type { Sources } from '../../node/live/discovery.ts';
import { translate, type IdKind } from '../../node/slurm/translate.ts';
import { loadMachine } from '../machine.ts';
import { show, type OutputOptions } from '../output.ts';

interface Options extends Sources, OutputOptions {
  readonly from: IdKind;
  readonly to: IdKind;
}

export async function run(options: Options, [value = '']: string[]): Promise<void> {
  const { from, to } = options;
  const result = translate(await loadMachine(options), from, to, value);
  show(options, { from, to, value, result }, () => [result]);
}
