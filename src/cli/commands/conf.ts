import { proposeConf, type ProposedConf } from '../../checks/conf.ts';
import { IdSet } from '../../ids/id-set.ts';
import type { CpuSet } from '../../ids/ids.ts';
import type { Sources } from '../../node/discovery.ts';
import { hostNames } from '../../node/slurm-installation.ts';
import { requireOnline } from '../../slurm/translate.ts';
import { printable } from '../../text.ts';
import { loadMachine } from '../machine.ts';
import { show, terminalWidth, wrap, type OutputOptions } from '../output.ts';

interface Options extends Sources, OutputOptions {
  readonly reserve?: string;
}

export async function run(options: Options): Promise<void> {
  const machine = await loadMachine(options, { withDevices: true });
  const reserve: CpuSet | undefined = options.reserve ? IdSet.parse(options.reserve) : undefined;
  if (reserve) requireOnline(machine, reserve);
  const conf = proposeConf(machine, { name: hostNames()[0], reserve });
  show(options, conf, () => describeConf(conf).map(printable));
}

/** All but the lines themselves are comments, so that any part can be pasted. */
function describeConf(conf: ProposedConf): string[] {
  const { slurmVersion, nodeLine, slurmdParameters, gresConf, modes, notes, findings } = conf;
  const remarks = [
    `For Slurm ${slurmVersion}. What counts as a socket:`,
    ...modes.map(
      ({ name, counts, chosen, reason }) =>
        `- ${name} (${counts}) ${reason === undefined ? 'fits' : `does not fit: ${reason}`}${chosen ? '; used below' : ''}`,
    ),
    ...notes,
    ...findings.map(({ message }) => message),
  ];
  return [
    ...remarks.flatMap((remark) => wrap(remark, terminalWidth(), '# ')),
    '',
    '# slurm.conf',
    ...(gresConf.length > 0 ? ['GresTypes=gpu'] : []),
    ...(slurmdParameters ? [`SlurmdParameters=${slurmdParameters}`] : []),
    nodeLine,
    ...(gresConf.length > 0 ? ['', '# gres.conf', ...gresConf] : []),
  ];
}
