/** Whether a request can ever run on nodes like this one, with the sums that the controller would do. */
import type { Finding } from '../../base/finding.ts';
import type { BatchScript } from '../../node/slurm/batch-script.ts';
import type { Partition } from '../../node/slurm/partitions.ts';
import type { SbatchOption } from '../../node/slurm/sbatch.ts';
import { isYes } from '../../node/slurm/site-facts.ts';
import { setting } from '../../node/slurm/slurm-conf.ts';
import { count, quote } from '../../base/text.ts';
import { present, type Gap } from '../check/not-checked.ts';
import { judge, type Verdict } from './judge.ts';
import { Options } from './options.ts';
import { Remedies } from './remedy.ts';
import { checkSpecs, notesOnScript } from './script-faults.ts';
import { policyOf, type Policy, type Site } from './site.ts';

/** The options that bear on whether a job runs, and that these files cannot answer for. */
const UNCOUNTED = {
  "it needs Slurm's database": 'account qos wckey',
  'only the running controller knows':
    'reservation licenses clusters cluster-constraint deadline extra resources bb bbf batch',
  "it needs the network's topology":
    'switches segment network consolidate-segments spread-segments',
  'its file is not read': 'nodefile',
  'it is not counted': 'thread-spec',
};

export function fit(site: Site, given: readonly SbatchOption[], script?: BatchScript) {
  const options = new Options(given, site.version);
  const { partitions, finding, note } = partitionsFor(site, options);
  const verdicts = partitions.map((partition) => {
    const policy = policyOf(site, partition);
    return { policy, ...judge(options, site, policy) };
  });
  const [first = judgeAlone(options, site)] = verdicts;
  const verdict = verdicts.find(({ refusals }) => refusals.length === 0) ?? first;
  const { nodes, cpus, memory, steps, refusals, policy } = verdict;

  const remedies = new Remedies(given, site, policy);
  const findings = refusals.map((refusal, index): Finding => {
    const { code, message, details } = refusal;
    const fix = remedies.fixFor(refusal, refusals.slice(index + 1));
    return { code, severity: 'error', message, fix, ...(details && { details }) };
  });
  const uncounted = present(uncountedIn(options, site, verdict, script));
  return {
    fits: !finding && findings.length === 0,
    partial: uncounted.length > 0,
    nodes,
    cpus,
    memoryMiB: memory.mebibytes,
    arithmetic: [
      ...(nodes > 1 ? [`On ${count(nodes, 'node')}, of which this is the fullest`] : []),
      ...steps,
    ],
    findings: [finding ?? [], findings, script ? checkSpecs(script) : []].flat(),
    notes: [note ?? [], script ? notesOnScript(script) : []].flat(),
    notChecked: [...uncounted, ...present(gapsOf(site, policy))],
  };
}

function judgeAlone(options: Options, site: Site) {
  const policy = policyOf(site, undefined);
  return { policy, ...judge(options, site, policy) };
}

/** Those of the job's partitions that have this node. */
function partitionsFor(
  site: Site,
  options: Options,
): { partitions: Partition[]; finding?: Finding; note?: string } {
  const own = site.partitions.filter(({ nodes }) => nodes.has(site.nodeName ?? ''));
  const [first] = own;
  if (!first) return { partitions: [] };
  const asked = options.text('partition')?.split(',');
  if (!asked) {
    const usual = site.partitions.findLast(({ line }) => isYes(line.settings.get('default')));
    if (usual && own.includes(usual)) return { partitions: [usual] };
    const note = `The node is not in the default partition, so the job needs --partition=${first.name}`;
    return { partitions: [first], note };
  }
  const unknown = asked.find((name) => !site.partitions.some((one) => one.name === name));
  const partitions = own.filter(({ name }) => asked.includes(name));
  if (unknown === undefined && partitions.length > 0) return { partitions };
  const message =
    unknown === undefined
      ? `This node is not in ${quote(asked.join())}.`
      : `There is no partition ${quote(unknown)}.`;
  const fix = `--partition=${(partitions[0] ?? first).name}`;
  return {
    partitions: [partitions[0] ?? first],
    finding: { code: 'request-refused', severity: 'error', message, fix },
  };
}

/** What this request asks for and the verdict leaves out. */
function uncountedIn(options: Options, site: Site, verdict: Verdict, script?: BatchScript): Gap[] {
  const { node, partitions } = site;
  const names = options.all.map(({ name }) => name);
  const unknown = (name: string, isKnown: unknown): Gap =>
    options.has(name) && !isKnown && [`--${name}`, "the node's configuration is not known"];
  return [
    ...Object.entries(UNCOUNTED).flatMap(([why, list]) =>
      list.split(' ').map((name): Gap => options.has(name) && [`--${name}`, why]),
    ),
    ...['nodelist', 'exclude'].map(
      (name): Gap => options.text(name)?.includes('/') && [`--${name}`, 'its file is not read'],
    ),
    /arbitrary|plane/i.test(options.text('distribution') ?? '') && [
      '--distribution',
      'tasks are taken to be spread evenly',
    ],
    ...(script?.unknown ?? []).map((name): Gap => [
      quote(name),
      "it is not sbatch's own, and may be a plugin's",
    ]),
    ['ntasks', 'ntasks-per-gpu'].every((name) => options.has(name)) &&
      names.some((name) => /^(gpus|gres$)/.test(name)) && [
        '--ntasks',
        'the GPUs and --ntasks-per-gpu are taken to give the tasks',
      ],
    script?.isForeign && ['#PBS and #BSUB lines', 'sbatch reads them, and this does not'],
    unknown('partition', partitions.length),
    unknown('time', partitions.length),
    unknown('nodelist', !site.isDynamic),
    unknown('constraint', node.features),
    unknown('tmp', node.diskMiB !== undefined),
    ...names.filter((name) => /^(gpus|gres$)/.test(name)).map((name) => unknown(name, node.gres)),
    verdict.memory.mebibytes > 0 &&
      node.memoryMiB === undefined && ['Memory', "the node's is not known"],
  ];
}

/** What no request is checked against. */
function gapsOf({ lines, isDynamic, nodes, nodeName }: Site, { partition }: Policy): Gap[] {
  if (!lines) {
    return [["The site's defaults and limits, and its number of nodes", 'no slurm.conf was given']];
  }
  const whereOf = (name = '') => nodes.get(name)?.where;
  const isMixed = [...(partition?.nodes ?? nodes.keys())].some(
    (name) => whereOf(name) !== whereOf(nodeName),
  );
  return [
    isDynamic && ['The number of nodes', 'dynamic ones may come and go'],
    isMixed && ['Nodes of other lines', 'all are taken to be like this one'],
    setting(lines, 'JobSubmitPlugins') !== undefined && [
      'JobSubmitPlugins',
      'they may change or refuse any job',
    ],
    ['Who may use the partition, and the limits of accounts and QOS', "they need Slurm's database"],
  ];
}
