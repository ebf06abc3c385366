import { proposeConf, type ProposedConf } from '../../doctor/conf/conf.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import type { Sources } from '../../node/live/discovery.ts';
import { hostNames } from '../../node/live/slurm-installation.ts';
import { Problem } from '../../base/problem.ts';
import { requireOnline } from '../../node/slurm/translate.ts';
import { count, printable, shellWord } from '../../base/text.ts';
import { patchOf } from '../conf-patch.ts';
import { loadNodeToJudge } from '../machine.ts';
import { show, terminalWidth, wrap, type OutputOptions } from '../output.ts';

interface Options extends Sources, OutputOptions {
  readonly reserve?: string;
  readonly diff?: boolean;
}

export async function run(options: Options): Promise<void> {
  const machine = await loadNodeToJudge(options);
  const reserve: CpuSet | undefined = options.reserve ? IdSet.parse(options.reserve) : undefined;
  if (reserve) requireOnline(machine, reserve);
  const { edits, ...conf } = proposeConf(machine, { name: hostNames()[0], reserve });
  if (!options.diff) {
    show(options, conf, () => describeConf(conf));
    return;
  }
  const main = machine.slurm.files.slurm?.path;
  if (main === undefined) {
    throw new Problem(
      'bad-request',
      '--diff needs the files to patch; name them with --slurm-conf',
    );
  }
  const { folder, patch } = await patchOf(main, edits);
  if (options.json) {
    show(options, { ...conf, folder, patch: patch.toString() }, () => []);
  } else if (patch.length === 0) {
    // patch(1) fails on comments alone.
    process.stderr.write(`${[...changesOf(conf), ...restOf(conf)].join('\n')}\n`);
  } else {
    const how = printable(`# Apply with: patch --binary -p1 -d ${shellWord(folder)}`);
    process.stdout.write(`${[how, ...changesOf(conf), ...restOf(conf)].join('\n')}\n`);
    process.stdout.write(patch);
  }
}

type Report = Omit<ProposedConf, 'edits'>;

const remark = (text: string, indent = '# ') => wrap(printable(text), terminalWidth(), indent);

/** All but the lines themselves are comments, so that any part can be pasted. */
function describeConf(conf: Report): string[] {
  const { slurmVersion, nodeLine, slurmdParameters, gresTypes, gresConf, modes } = conf;
  const lines = [
    '# slurm.conf',
    ...(gresTypes ? [`GresTypes=${gresTypes}`] : []),
    ...(slurmdParameters && !/\bParameters=/i.test(nodeLine)
      ? [`SlurmdParameters=${slurmdParameters}`]
      : []),
    nodeLine,
    ...(gresConf.length > 0 ? ['', '# gres.conf', ...gresConf] : []),
  ];
  return [
    ...remark(`For Slurm ${slurmVersion}. What counts as a socket:`),
    ...modes.flatMap(({ name, counts, chosen, reason }) =>
      remark(
        `- ${name} (${counts}) ${reason === undefined ? 'fits' : `does not fit: ${reason}`}${chosen ? '; used below' : ''}`,
      ),
    ),
    '#',
    ...changesOf(conf),
    '',
    ...lines.map(printable),
    '',
    ...restOf(conf),
  ];
}

function changesOf({ changes }: Report): string[] {
  const entries = changes.flatMap(
    ({ file = 'The node line', line, before, after, reason }, index) => {
      const olds = before?.split('\n') ?? [];
      const place = [file, line ?? []].flat().join(':');
      return [
        ...(changes[index - 1]?.reason === reason ? [] : remark(reason)),
        ...olds.filter((text) => !after.includes(text)).map((text) => `#   ${place}: - ${text}`),
        ...after.filter((text) => !olds.includes(text)).map((text) => `#   ${place}: + ${text}`),
      ];
    },
  );
  const heading =
    changes.length === 0 ? 'Nothing is changed.' : `${count(changes.length, 'change')}:`;
  return [`# ${heading}`, ...entries.map(printable)];
}

function restOf({ notes, findings, notChecked }: Report): string[] {
  return [
    ...notes,
    ...findings.map(({ message }) => `Left as it is: ${message}`),
    ...notChecked.map(({ what, why }) => `Not checked: ${what}: ${why}.`),
  ].flatMap((text) => remark(text));
}
