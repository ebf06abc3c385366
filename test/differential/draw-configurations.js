// Configurations of the node n2, sound and damaged, drawn from a seed.
import { range } from '../../src/base/collections.ts';
import { REMOVED_SETTINGS } from '../../src/node/slurm/removed-settings.ts';
import { dice } from './dice.js';

/** The lab's guest. Each core is a NUMA node, and the kernel's numbers alternate between sockets. */
export const GUEST = { shape: '2x2x2', numa: 2, order: 'roundrobin' };
export const kernelCpusOf = (cores) =>
  cores.flatMap((core) => [0, 4].map((thread) => thread + (core % 2) * 2 + (core >> 1))).sort();

const COUNTS = 'Sockets=2 CoresPerSocket=2 ThreadsPerCore=2';
const SOUND_COUNTS = [
  COUNTS,
  `CPUs=8 ${COUNTS}`,
  `CPUs=4 ${COUNTS}`,
  'CPUs=8 CoresPerSocket=2 ThreadsPerCore=2',
  'Procs=8 Boards=1 SocketsPerBoard=2 CoresPerSocket=2 ThreadsPerCore=2',
];
const WRONG_COUNTS = [
  'CPUs=8',
  'CPUs=4',
  'CPUs=16',
  'Sockets=2 CoresPerSocket=4 ThreadsPerCore=2',
  'Sockets=2 CoresPerSocket=2 ThreadsPerCore=4',
  'Sockets=2 CoresPerSocket=2',
  'Sockets=2 CoresPerSocket=4',
  'Sockets=1 CoresPerSocket=4 ThreadsPerCore=2',
  'Sockets=4 CoresPerSocket=1 ThreadsPerCore=2',
  'Sockets=1 CoresPerSocket=2 ThreadsPerCore=2',
  'CPUs=8 Sockets=4 CoresPerSocket=2 ThreadsPerCore=2',
  'Boards=2 SocketsPerBoard=2 CoresPerSocket=2 ThreadsPerCore=2',
];
const MODELS = { a100: 'NVIDIA A100-SXM4-40GB', v100: 'Tesla V100-PCIE-32GB' };

/** Each GPU has the files that Slurm would name it by, and the cores that it is near. */
function drawGpus({ pick, odds }) {
  const vendor = pick('nvidia', 'nvidia', 'nvidia', 'nvidia', 'amd');
  const [amount, isFine, isMixed] = [pick(2, 2, 4), odds(15), odds(20)];
  const gpus = range(amount).map((index) => {
    const socket = Math.floor((index * 2) / amount);
    const type = vendor === 'amd' ? 'mi210' : isMixed && socket === 1 ? 'v100' : 'a100';
    const file = vendor === 'amd' ? `/dev/dri/renderD${128 + index}` : `/dev/nvidia${index}`;
    const cores = isFine ? [socket * 2 + (index % 2)] : [socket * 2, socket * 2 + 1];
    return { type, model: MODELS[type], file, cores };
  });
  return { vendor, gpus, hasDriver: true };
}

function drawSite(die, hasGpus) {
  const { pick, odds, maybe } = die;
  const hardware = hasGpus ? drawGpus(die) : { gpus: [] };
  const { vendor, gpus } = hardware;
  const nodes = pick('n2', 'n[1-3]', 'n[1-3]');
  const NodeName = pick(undefined, nodes, nodes);
  const mode = hasGpus && odds(40) ? { nvidia: 'nvml', amd: 'rsmi' }[vendor] : undefined;
  const isListed = !mode || odds(25);
  const isTyped = odds(55) && (vendor === 'nvidia' || isListed);
  const [hasCores, hasLinks, namesCards] = [odds(75), odds(25), vendor === 'amd' && odds(40)];
  const Flags = odds(15) ? `${vendor}_gpu_env` : undefined;
  const records = (isListed ? gpus : []).map(({ type, file, cores }, index) => ({
    ...{ NodeName, Name: 'gpu', Type: isTyped ? type : undefined },
    File: namesCards ? `/dev/dri/card${index + 1}` : file,
    Cores: hasCores ? (mode ? cores.join('-') : `${cores[0] & 2}-${cores[0] | 1}`) : undefined,
    Links: hasLinks ? gpus.map((_, other) => (other === index ? -1 : 0)).join() : undefined,
    Flags,
  }));
  const types = [...new Set(gpus.map(({ type }) => (isTyped ? `${type}:` : '')))];
  const gres = types.map((type) => `gpu:${type}${gpus.length / types.length}`);
  const others = [];
  if (hasGpus && odds(15)) {
    gres.push('shard:8');
    others.push(...maybe(60, { NodeName, Name: 'shard', Count: 8 }));
  }
  const more = maybe(25, pick('CoreSpecCount=1', 'CpuSpecList=0', 'Features=ib Weight=5'));
  return {
    hardware,
    nodes,
    NodeName,
    records,
    others,
    detect: mode ? [{ NodeName: pick(undefined, nodes), AutoDetect: mode }] : [],
    line: { counts: pick(...SOUND_COUNTS), RealMemory: 1600, gres, more },
    usesDefault: odds(20),
    neighbour: maybe(30, 'NodeName=m1 CPUs=2 RealMemory=100'),
    settings: { SelectType: 'select/cons_tres', GresTypes: 'gpu,shard' },
    cgroup: { ConstrainCores: 'yes' },
  };
}

const lastOf = (site) => site.records.at(-1);
const everyRecord = (site, changes) => site.records.forEach((one) => Object.assign(one, changes));
const recount = (site, by) => {
  site.line.gres[0] = site.line.gres[0].replace(/\d+$/, (amount) => Number(amount) + by);
};

const OF_THE_LINE = [
  ...range(5).map(
    () =>
      (site, { pick }) =>
        (site.line.counts = pick(...WRONG_COUNTS)),
  ),
  (site, { pick }) => (site.line.RealMemory = pick(2500, 64_000)),
  (site) => delete site.line.RealMemory,
  (site, { pick }) => site.line.more.push(pick('Feture=ib', 'Memory=1600', 'Socket=2')),
  (site, { pick }) =>
    (site.line.more = [
      pick('CpuSpecList=6-9', 'CoreSpecCount=4', 'MemSpecLimit=1600', 'CpuSpecList=0-7'),
    ]),
  (site) => (site.settings.SlurmdParameters = 'numa_node_as_socket'),
  (site) => {
    site.settings.SlurmdParameters = 'config_overrides';
    site.line.counts = 'Sockets=2 CoresPerSocket=4 ThreadsPerCore=2';
  },
  (site) => {
    site.settings.SelectTypeParameters = 'CR_CPU';
    site.line.counts = 'CPUs=8';
  },
];
const OF_THE_GPUS = [
  (site) => site.hardware.gpus.pop(),
  (site) => site.hardware.gpus.shift(),
  (site) => (site.hardware.gpus = []),
  (site) => (site.hardware.hasDriver = false),
  (site) => recount(site, 1),
  (site) => recount(site, -1),
  (site) => (site.line.gres = []),
  (site) => site.line.gres.splice(1, 0, site.line.gres[0].match(/:.*:/) ? 'gpu:1' : 'gpu:a100:1'),
  (site, { pick }) => {
    const type = pick('h100', 'a100', 'A100');
    site.line.gres[0] = site.line.gres[0].replace(/^gpu:(\w+:)?/, `gpu:${type}:`);
  },
  (site, { pick }) => (site.settings.GresTypes = pick(undefined, 'mps', 'gpu')),
  (site) => Object.assign(site, { records: [], detect: [] }),
  (site) => site.others.splice(0, 1, { NodeName: site.NodeName, Name: 'shard', Count: 4 }),
];
const OF_DETECTION = [
  ...['rsmi', 'nvml', 'oneapi', 'nvidia', 'nvidia', 'full', 'off', 'on'].map((mode) => (site) => {
    site.detect[0].AutoDetect = mode;
  }),
  (site) =>
    site.detect.push(...['nvml', 'off'].map((AutoDetect) => ({ NodeName: 'n2', AutoDetect }))),
  (site) => (site.detect = [{ NodeName: 'n7', AutoDetect: 'nvml' }]),
  (site) => (site.detect = [{ Name: 'gpu', AutoDetect: 'nvml' }]),
];
const OF_THE_RECORDS = [
  (site) => site.records.pop(),
  (site) => site.records.push({ ...lastOf(site) }),
  (site) => (lastOf(site).File = site.records[0].File),
  (site) => (lastOf(site).File = '/dev/nvidia9'),
  (site) => delete lastOf(site).File,
  (site) => everyRecord(site, { File: undefined }),
  (site) => (site.records = [{ ...lastOf(site), File: undefined, Count: site.records.length }]),
  (site, { pick }) => (lastOf(site).Count = pick(1, 2)),
  (site) => Object.assign(lastOf(site), { MultipleFiles: lastOf(site).File, File: undefined }),
  (site) => (lastOf(site).Type = lastOf(site).Type ? undefined : 'a100'),
  (site, { pick }) => everyRecord(site, { Type: pick(undefined, 'h100', 'A100') }),
  (site, { pick }) => (lastOf(site).Flags = pick('opencl_env', 'no_gpu_env')),
  (site, { pick }) => everyRecord(site, { Flags: pick('no_gpu_env,opencl_env', 'no_gpu_env') }),
  (site, { pick }) => (lastOf(site).Name = pick('gpus', 'GPU')),
  (site) => (lastOf(site).NodeName = 'n7'),
  (site) => (lastOf(site).Core = '0-1'),
  (site) => site.records.push({ File: '', ...site.records.pop() }),
  ...range(2).map(
    () =>
      (site, { pick }) =>
        (lastOf(site).Cores = pick('0-1', '2', '1-2', '0-3', '2-5', '8-9')),
  ),
  (site) =>
    site.records.forEach(
      (one, index) => (one.Cores = kernelCpusOf(site.hardware.gpus[index].cores).join()),
    ),
  (site) => Object.assign(lastOf(site), { CPUs: lastOf(site).Cores, Cores: undefined }),
  ...range(2).map(
    () =>
      (site, { pick }) =>
        (lastOf(site).Links = pick('0,0', '-1,0', '0,-1,0,0,0', 'x,-1', '-1')),
  ),
];

const SAMPLE_VALUES = {
  FastSchedule: 1,
  FrontendName: 'f1',
  AccountingStoreJobComment: 'no',
  TaskAffinity: 'no',
};
const isNumber = /Port$|Freq$|Timeout$|Filter$|Groups$|Kmem|Automount/;
/** While they existed, these needed a Cray, a plugin or a file that the lab lacks. */
const NEEDS_MORE = /cray|hypercube|OTHER_CONS|ExtSensorsType|Plugstack/;
/** Beside the table's own rows: lines that public configurations have, and that still work. */
const SETTINGS = [
  ...REMOVED_SETTINGS.map(({ file, key, word, since }) => ({
    file,
    from: NEEDS_MORE.test(`${key}=${word}`) ? since : undefined,
    [key]: word ?? SAMPLE_VALUES[key] ?? (isNumber.test(key) ? 1 : 'none'),
  })),
  { JobAcctGatherParams: 'UsePss,NoShared' },
  { from: '24.05', SelectType: 'select/linear', TopologyPlugin: 'topology/tree' },
  { SwitchType: 'switch/none', MpiDefault: 'none', JobCompType: 'jobcomp/none' },
  { AccountingStorageType: 'accounting_storage/none', JobAcctGatherType: 'jobacct_gather/none' },
  { CryptoType: 'crypto/munge', LaunchType: 'launch/slurm', RoutePlugin: 'route/default' },
  { TopologyPlugin: 'topology/none', PreemptType: 'preempt/none', PriorityType: 'priority/basic' },
  { JobContainerType: 'job_container/none', AcctGatherEnergyType: 'acct_gather_energy/none' },
  { DebugFlags: 'Power,WorkQueue', KeepAliveTime: 60, SbcastParameters: 'Compression=none' },
  { SlurmdTimeot: 300 },
  { MaxBatchRequeue: 5 },
  { PrologTimeout: 60 },
  { file: 'cgroup', ConstrainCore: 'yes' },
  { file: 'cgroup', CgroupMountpoint: '/sys/fs/cgroup', AllowedRAMSpace: 100 },
];

const spell = (settings) =>
  Object.entries(settings).flatMap(([key, value]) =>
    value === undefined ? [] : `${key}=${value}`,
  );

function filesOf({ nodes, line, usesDefault, neighbour, settings, cgroup, ...site }) {
  const { counts, RealMemory, gres, more } = line;
  const shared = [counts, ...spell({ RealMemory, Gres: gres.join() || undefined })].join(' ');
  const own = [`NodeName=${nodes}`, ...(usesDefault ? [] : [shared]), ...more].join(' ');
  const texts = {
    'slurm.conf': [
      ...spell(settings),
      ...neighbour,
      ...(usesDefault ? [`NodeName=DEFAULT ${shared}`] : []),
      own,
      'PartitionName=main Nodes=ALL Default=YES',
    ],
    'gres.conf': [
      '#',
      ...[...site.detect, ...site.records, ...site.others].map((one) => spell(one).join(' ')),
    ],
    'cgroup.conf': spell(cgroup),
  };
  return Object.fromEntries(
    Object.entries(texts).map(([name, lines]) => [name, `${lines.join('\n')}\n`]),
  );
}

/** Slurm's stand-in for a GPU library confuses the two numberings, so it cannot judge Cores. */
function spareTheStandIn({ detect: [first], records, hardware }) {
  const usesLibrary = ['nvml', 'rsmi', 'full'].includes(first?.AutoDetect);
  if (!usesLibrary || !records.some(({ Cores, CPUs }) => Cores ?? CPUs)) return;
  if (first.AutoDetect === 'nvml' && hardware.vendor === 'nvidia') first.AutoDetect = 'nvidia';
  else for (const record of records) record.Cores = record.CPUs = undefined;
}

const DAMAGES = [
  ...OF_THE_LINE.map((damage) => ({ damage, suits: () => true })),
  ...OF_THE_GPUS.map((damage) => ({ damage, suits: (site) => site.line.gres.length > 0 })),
  ...OF_DETECTION.map((damage) => ({ damage, suits: (site) => site.detect.length > 0 })),
  ...OF_THE_RECORDS.map((damage) => ({ damage, suits: (site) => site.records.length > 1 })),
];

/** Every third has one of the settings. Of the rest, one in eight is sound and the others take turns at the damages. */
export function drawConfigurations(count, seed, release) {
  return range(count).flatMap((index) => {
    const die = dice(`${seed}/${index}`);
    if (index % 3 === 2) {
      const { file, from, ...settings } =
        SETTINGS[((seed - 1) * 7 + (index - 2) / 3) % SETTINGS.length];
      if (release < from) return [];
      const site = drawSite(dice('plain'), false);
      Object.assign(file === 'cgroup' ? site.cgroup : site.settings, settings);
      return { files: filesOf(site), hardware: site.hardware };
    }
    const turn = index - Math.floor(index / 3);
    const sound = { damage: () => undefined, suits: () => true };
    const { damage, suits } =
      turn % 8 === 0 ? sound : DAMAGES[(seed * 31 + turn * 11) % DAMAGES.length];
    let site;
    do site = drawSite(die, die.odds(75));
    while (!suits(site));
    damage(site, die);
    spareTheStandIn(site);
    return { files: filesOf(site), hardware: site.hardware };
  });
}
