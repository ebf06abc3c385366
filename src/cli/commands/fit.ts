import { readText } from '../../base/files.ts';
import { clip, printable, quote } from '../../base/text.ts';
import { capacityOf, capacityOfHardware } from '../../doctor/fit/capacity.ts';
import { fit, type Fit } from '../../doctor/fit/fit.ts';
import type { Fix } from '../../doctor/fit/fixes/fixes.ts';
import { siteAround, siteOf, type Site } from '../../doctor/fit/site.ts';
import { isThisMachine, type Sources } from '../../node/live/discovery.ts';
import { parseBatchScript } from '../../node/slurm/batch-script.ts';
import { badRequest, optionsInEnvironment, parseSbatchArguments } from '../../node/slurm/sbatch.ts';
import {
  describeFindings,
  describeNotChecked,
  describeNotes,
  exitByFindings,
} from '../findings.ts';
import { loadNodeToJudge, loadSlurm } from '../machine.ts';
import { show, terminalWidth, wrap, type OutputOptions } from '../output.ts';
import { findSiteConf } from '../submit-host.ts';

const KINDS_SHOWN = 8;
const HOSTS_LIMIT = 60;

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
  const site = await loadSite(options);
  const result = fit(site, given, script);
  show(options, result, () => describe(result, site, terminalWidth()));
  exitByFindings(result.findings);
}

/** The whole site, unless the options name one node or there is no site to be found. */
async function loadSite(options: Sources): Promise<Site> {
  const isOfOneNode = options.node !== undefined || options.nodeLine !== undefined;
  const hasSite = isThisMachine(options) || options.slurmConf !== undefined;
  const conf = hasSite && !isOfOneNode ? await findSiteConf(options) : undefined;
  if (conf) return siteOf(conf);
  const slurm = await loadSlurm(options);
  if (slurm.sideProblem) throw slurm.sideProblem;
  const node = slurm.nodeLine
    ? capacityOf(slurm.nodeLine, slurm)
    : capacityOfHardware(await loadNodeToJudge(options));
  return siteAround(slurm, node);
}

function describe(result: Fit, site: Site, width: number): string[] {
  const { findings, fixes, fitsIn, kinds, notes } = result;
  const [first, ...later] = findings;
  const [best, ...others] = fixes;
  const text = (line: string, indent = '') => wrap(printable(line), width, indent);
  const shown = kinds.find(({ isShown }) => isShown);
  const rest = kinds.filter((kind) => kind !== shown);
  return [
    ...text(headline(result, site)),
    ...(shown && rest.length > 0 ? text(`On ${clip(shown.nodes, HOSTS_LIMIT)}:`) : []),
    ...result.arithmetic.flatMap((line) => text(line, '  ')),
    ...rest
      .slice(0, KINDS_SHOWN)
      .flatMap(({ nodes, why }) =>
        text(`On ${clip(nodes, HOSTS_LIMIT)}: ${why ?? 'It fits too.'}`),
      ),
    ...(rest.length > KINDS_SHOWN
      ? [`--json has ${rest.length - KINDS_SHOWN} more kinds of node.`]
      : []),
    ...describeNotes(notes, width),
    ...describeFindings(first ? [best ? { ...first, fix: withCost(best) } : first] : [], width),
    ...others.map((fix) => `  or:  ${printable(withCost(fix))}`),
    ...describeFindings(later, width),
    ...(fitsIn.length > 0 ? ['', ...text(`As it stands, it fits in ${fitsIn.join(', ')}.`)] : []),
    ...describeNotChecked(result.notChecked, width),
  ];
}

function headline({ fits, partial, partition, traps }: Fit, { focus, policies, version }: Site) {
  const own = policies.find((policy) => policy.partition?.name === partition)?.partition;
  const place =
    focus !== undefined && own?.nodes.has(focus) !== false
      ? `${fits ? '' : 'on '}this node`
      : `in ${partition === undefined ? 'this cluster' : `partition ${partition}`}`;
  return [
    `${fits ? 'It fits' : 'It can never run'} ${place}, under Slurm ${version}.`,
    traps.length > 0 ? 'But see the note on its launch.' : [],
    partial ? 'The verdict is partial: not all of the request was counted.' : [],
  ]
    .flat()
    .join(' ');
}

function withCost({ fix, leaves }: Fix): string {
  return leaves === undefined ? fix : `${fix}   # leaves ${leaves}`;
}
