import { formatSpec, parseSpec } from '../../planner/spec.ts';
import { show, type OutputOptions } from '../output.ts';

export function run(options: OutputOptions, [text = '']: string[]): Promise<void> {
  const spec = formatSpec(parseSpec(text));
  show(options, { spec }, () => [spec]);
  return Promise.resolve();
}
