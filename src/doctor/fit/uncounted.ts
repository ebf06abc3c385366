/** What a verdict leaves out. */
import { quote } from '../../base/text.ts';
import type { BatchScript } from '../../node/slurm/batch-script.ts';
import { compressHosts } from '../../node/slurm/hostlist.ts';
import { setting } from '../../node/slurm/slurm-conf.ts';
import type { Gap } from '../gaps.ts';
import type { Verdict } from './judge.ts';
import type { Options } from './options.ts';
import type { Policy } from './policy.ts';
import type { Site } from './site.ts';

const wordsIn = (text: string) => text.split(/\s+/);

const COUNTED = wordsIn(`array constraint core-spec cores-per-socket cpus-per-gpu cpus-per-task
  distribution exclude exclusive extra-node-info gpus gpus-per-node gpus-per-socket gpus-per-task gres
  gres-flags hint mem mem-per-cpu mem-per-gpu mincpus nodelist nodes ntasks ntasks-per-core
  ntasks-per-gpu ntasks-per-node ntasks-per-socket overcommit oversubscribe partition
  sockets-per-node threads-per-core time time-min tmp tres-per-task`);
/** No value of these keeps a job from fitting. */
const WITHOUT_BEARING = wordsIn(`acctg-freq affinity begin chdir comment cpu-freq error export
  export-file get-user-env gpu-bind gpu-freq hold ignore-pbs input job-name kill-on-invalid-dep
  mail-type mail-user mem-bind nice no-kill no-requeue oom-kill-step open-mode output parsable profile
  propagate quiet requeue signal test-only tres-bind use-min-nodes verbose wait wait-all-nodes wrap`);
/** Why some of the others are not counted. */
const REASONS = Object.entries({
  "it needs Slurm's database": 'account qos wckey',
  'only the running controller knows':
    'reservation licenses clusters cluster-constraint deadline dependency extra resources bb bbf batch',
  "it needs the network's topology":
    'switches segment network consolidate-segments spread-segments',
  'its file is not read': 'nodefile',
});

/** What this request asks for and the verdict does not count. */
export function uncountedIn(options: Options, site: Site, verdict: Verdict, script?: BatchScript) {
  const { node, policy } = verdict.job;
  const { mebibytes: limit = Infinity, isPerCpu } = policy.maxMemory ?? {};
  const mostMemory = limit * (isPerCpu ? node.cpus : 1);
  const names = options.all.map(({ name }) => name);
  const forGpus = names.filter((name) => /^(gpus|gres$)/.test(name));
  const holding = (name: string, pattern: RegExp, why: string): Gap =>
    pattern.test(options.text(name) ?? '') && [`--${name}`, why];
  const unknown = (name: string, isKnown: unknown): Gap =>
    options.has(name) && !isKnown && [`--${name}`, "the node's configuration is not known"];
  return [
    ...names
      .filter((name) => !COUNTED.includes(name) && !WITHOUT_BEARING.includes(name))
      .map((name): Gap => {
        const [why = 'it is not counted'] =
          REASONS.find(([, list]) => wordsIn(list).includes(name)) ?? [];
        return [`--${name}`, why];
      }),
    holding('nodelist', /\//, 'its file is not read'),
    holding('exclude', /\//, 'its file is not read'),
    holding('distribution', /arbitrary|plane/i, 'tasks are taken to be spread evenly'),
    holding('constraint', /[*[]/, 'its counts and brackets are not applied to the nodes'),
    holding('tres-per-task', /license/, 'only the running controller knows its licences'),
    ...(script?.unknown ?? []).map((name): Gap => [
      quote(name),
      "it is not sbatch's own, and may be a plugin's",
    ]),
    options.has('ntasks') &&
      options.has('ntasks-per-gpu') &&
      forGpus.length > 0 && [
        '--ntasks',
        'the GPUs and --ntasks-per-gpu are taken to give the tasks',
      ],
    script?.isForeign && ['#PBS and #BSUB lines', 'sbatch reads them, and this does not'],
    unknown('partition', policy.partition),
    unknown('time', policy.partition),
    unknown('array', site.lines),
    unknown('nodelist', !site.isDynamic),
    unknown('constraint', node.line),
    unknown('tmp', node.diskMiB !== undefined),
    ...forGpus.map((name) => unknown(name, node.gres)),
    !verdict.memory.refusal &&
      (verdict.memory.isUnstated || verdict.asked.memory?.mebibytes === 0) &&
      (node.memoryMiB ?? 0) > mostMemory && [
        policy.maxMemory?.key ?? '',
        "all of a node's memory is more than it allows, so Slurm may refuse the job",
      ],
    verdict.memory.mebibytes > 0 &&
      node.memoryMiB === undefined && ['Memory', "the node's is not known"],
  ] satisfies Gap[];
}

/** What no request is checked against. */
export function gapsOf({ lines, isDynamic, version }: Site, { partition }: Policy): Gap[] {
  const release: Gap = version.isAssumed && [
    'The release',
    `none is installed or named, so ${version} is assumed`,
  ];
  if (!lines) {
    return [
      release,
      ["The site's defaults and limits, and its number of nodes", 'no slurm.conf was found'],
    ];
  }
  return [
    release,
    !!partition?.unlisted?.length && [
      `The nodes ${quote(compressHosts(partition.unlisted))}`,
      'the partition names them, but they have no line, or one with State=FUTURE',
    ],
    isDynamic && ['The number of nodes', 'dynamic ones may come and go'],
    ...['JobSubmitPlugins', 'CliFilterPlugins'].map(
      (key): Gap => setting(lines, key) !== undefined && [key, 'they may change or refuse any job'],
    ),
    ['Who may use the partition, and the limits of accounts and QOS', "they need Slurm's database"],
  ];
}
