// Sites and requests to sbatch, sound and damaged, drawn from a seed.
import { range } from '../../src/base/collections.ts';
import { dice } from './dice.js';

const REQUESTS_A_SITE = 100;

const UNITS = [
  'CR_Core_Memory',
  'CR_CPU_Memory',
  'CR_Core_Memory,CR_ONE_TASK_PER_CORE',
  'CR_Core',
  'CR_Core_Memory,CR_CORE_DEFAULT_DIST_BLOCK',
  'CR_Socket_Memory',
  'CR_Core_Memory',
];
export const LETTERS = {
  nodes: 'N',
  ntasks: 'n',
  'cpus-per-task': 'c',
  gpus: 'G',
  'extra-node-info': 'B',
  constraint: 'C',
  time: 't',
  overcommit: 'O',
};
export const VARIABLES = {
  gres: 'SBATCH_GRES',
  gpus: 'SBATCH_GPUS',
  'gpus-per-node': 'SBATCH_GPUS_PER_NODE',
  'cpus-per-gpu': 'SBATCH_CPUS_PER_GPU',
  mem: 'SBATCH_MEM_PER_NODE',
  'mem-per-cpu': 'SBATCH_MEM_PER_CPU',
  hint: 'SLURM_HINT',
  'threads-per-core': 'SBATCH_THREADS_PER_CORE',
  constraint: 'SBATCH_CONSTRAINT',
  time: 'SBATCH_TIMELIMIT',
};
const SLIPS =
  `--mem=1.5G --mem=4GiB --mem=-1 --mem= --mem=1gb --mem-per-cpu=0 --mem=1k -n0 -n2.0 -n+2
  -c0 -cx -N3-2 -N1x -N1-x --ntasks-per-node=0 --gres=gpu:0 --gres=gpu: --gres=gpus:1 --gres=none
  --gres=GPU:1 --gres=gres:gpu:1 --gres=gpu:A100:1 --gpus=0 --gpus=two --hint=nosmt --hint=NOMULTITHREAD
  --exclusive=all --mem-per=1 --ntask=2 --cpu-per-task=2 --nodes:2 --time=1h --time=1:2:3:4 -B1:x
  --gres-flags=enforce --tmp=1.5G --oversubscribe --overcommit=1 --cpu-bind=cores --mem=100
  --mem-per-cpu=10 --mem-per-gpu=10 --cpus-per-gpu=1 --ntasks-per-gpu=1 --gpus-per-socket=1
  --tres-per-task=mem=1 --partition=nowhere --nodelist=nowhere1 -mrandom`.split(/\s+/);

function drawNode(name, { pick, odds, maybe }, mayReserve) {
  const isFlat = odds(6);
  const [sockets, perSocket, threads] = isFlat
    ? [pick(8, 12), 1, 1]
    : [pick(1, 2, 2, 2, 4), pick(2, 4, 6, 8, 8), pick(1, 1, 2, 2, 2, 2, 4)];
  const cores = sockets * perSocket;
  const cpus = threads > 1 && odds(15) ? cores : cores * threads;
  const memory = odds(5) ? 1 : pick(16_000, 64_000, 190_000);
  const count = pick(1, 2, 4, 4, 8);
  const nodes = `${name}[1-${count}]`;
  const types = pick([], [], [], [''], [''], ['a100'], ['a100'], ['a100', 'v100']);
  const each = pick(2, 4, 4, 8) / types.length;
  const place = isFlat ? 'none' : pick('none', 'even', 'even', 'first');
  const gresConf = types.flatMap((type, kind) =>
    range(each).map((offset) => {
      const gpu = kind * each + offset;
      const socket = place === 'even' ? Math.floor((gpu * sockets) / (each * types.length)) : 0;
      const first = socket * perSocket;
      const near = place === 'none' ? '' : ` Cores=${first}-${first + perSocket - 1}`;
      return `NodeName=${nodes} Name=gpu${type && ` Type=${type}`} File=/dev/nvidia${gpu}${near}`;
    }),
  );
  const gres = types.map((type) => `gpu:${type && `${type}:`}${each}`);
  if (odds(25)) {
    gres.push('scratch:100');
    gresConf.push(`NodeName=${nodes} Name=scratch Count=100 Flags=CountOnly`);
  }
  const line = [
    `NodeName=${nodes}`,
    ...(isFlat || cpus < cores * threads ? [`CPUs=${cpus}`] : maybe(50, `CPUs=${cpus}`)),
    ...(isFlat ? [] : [`Sockets=${sockets} CoresPerSocket=${perSocket} ThreadsPerCore=${threads}`]),
    ...(memory > 1 ? [`RealMemory=${memory}`, ...maybe(20, 'MemSpecLimit=1000')] : []),
    ...maybe(
      mayReserve && cores > 2 ? 20 : 0,
      pick('CoreSpecCount=1', 'CoreSpecCount=2', 'CpuSpecList=0-1'),
    ),
    ...(gres.length > 0 ? [`Gres=${gres}`] : []),
    ...maybe(60, pick('Features=ib', 'Features=ib,avx', 'Feature=avx,big')),
    ...maybe(50, 'TmpDisk=10240'),
  ];
  const partition = [
    `PartitionName=${name} Nodes=${nodes}`,
    ...maybe(40, 'MaxTime=1-00:00:00'),
    ...maybe(count > 2 ? 20 : 0, pick('MaxNodes=2', 'MaxNodes=3', 'MinNodes=2')),
    ...maybe(8, `MaxCPUsPerNode=${cpus / 2}`),
    ...maybe(14, pick(`MaxMemPerNode=${Math.max(memory / 2, 8000)}`, 'MaxMemPerCPU=8000')),
    ...maybe(
      15,
      pick('DefMemPerCPU=3000', 'DefMemPerNode=4000', 'DefCpuPerGPU=4', 'DefMemPerGPU=9000'),
    ),
  ];
  const gpus = types.length === 0 ? 0 : each * types.length;
  const slurmConf = [line.join(' '), partition.join(' ')];
  return {
    name,
    count,
    sockets,
    perSocket,
    threads,
    cpus,
    memory,
    types,
    gpus,
    slurmConf,
    gresConf,
  };
}

function drawGpus(node, options, { pick, odds, around }) {
  const type = () => (odds(30) ? `${pick(...node.types, ...node.types, 'h100') || 'a100'}:` : '');
  const nodes = parseInt(options.nodes) || 1;
  const few = () => pick(1, 1, 1, 2);
  const ways = [
    () => (options.gres = odds(8) ? 'gpu' : `gpu:${type()}${around(node.gpus)}`),
    () => (options.gres = `gpu:${type()}${around(node.gpus)}`),
    () => (options['gpus-per-node'] = `${type()}${around(node.gpus)}`),
    () => (options.gpus = `${type()}${around(node.gpus * nodes)}`),
    () => {
      if (odds(75)) options['gpus-per-task'] = `${type()}${few()}`;
      else options['tres-per-task'] = `gres/gpu${pick(':', '=')}${few()}`;
      const tasks = options['ntasks-per-node'] ? 'ntasks-per-node' : 'ntasks';
      if (odds(85)) options[tasks] = around(node.gpus * (tasks === 'ntasks' ? nodes : 1));
    },
  ];
  if (odds(8)) {
    options['gpus-per-socket'] = `${type()}${around(node.gpus / node.sockets)}`;
    options['sockets-per-node'] = around(node.sockets);
  } else pick(...ways)();
  if (odds(6)) pick(...ways)();
  if (odds(15)) {
    options['cpus-per-gpu'] = around(node.cpus / (node.gpus || 1));
    if (odds(90)) delete options['cpus-per-task'];
  }
  if (odds(7)) options['ntasks-per-gpu'] = pick(1, 2, 4);
  if (odds(12)) {
    options['gres-flags'] = pick('enforce-binding', 'enforce-binding', 'disable-binding');
  }
}

function drawOptions(node, die) {
  const { pick, odds, around, upTo } = die;
  const options = {};
  const sometimes = (percent, name, value) => odds(percent) && (options[name] = value);
  const nodes = odds(6) ? node.count + 1 : pick(1, upTo(node.count));
  sometimes(50, 'nodes', odds(85) ? nodes : pick(`${nodes}-${nodes + 2}`, '-4', '2,4', '1-8:3'));
  const perTask = odds(45) ? pick(2, 2, 3, 4, around(node.cpus / 2), around(node.cpus)) : undefined;
  if (perTask && odds(6)) options['tres-per-task'] = `cpu=${perTask}`;
  else if (perTask) options['cpus-per-task'] = perTask;
  const tasks = around(node.cpus / (perTask ?? 1) / pick(1, 1, node.threads));
  sometimes(28, 'ntasks-per-node', tasks);
  sometimes(
    options['ntasks-per-node'] ? 30 : 65,
    'ntasks',
    odds(75) ? tasks * nodes : around(tasks * nodes),
  );
  sometimes(
    12,
    'hint',
    pick('nomultithread', 'nomultithread', 'multithread', 'compute_bound', 'memory_bound'),
  );
  sometimes(7, 'threads-per-core', pick(1, 1, around(node.threads)));
  sometimes(8, 'ntasks-per-core', pick(1, 1, 2));
  sometimes(7, 'ntasks-per-socket', around(tasks / node.sockets));
  sometimes(5, 'sockets-per-node', around(node.sockets));
  sometimes(4, 'cores-per-socket', around(node.perSocket));
  const shape = [node.sockets, node.perSocket, node.threads].map((n) =>
    odds(15) ? '*' : around(n),
  );
  sometimes(4, 'extra-node-info', shape.slice(0, upTo(3)).join(':'));
  sometimes(4, 'mincpus', around(node.cpus));
  sometimes(10, 'exclusive', pick(true, true, true, 'user'));
  sometimes(4, 'overcommit', true);
  sometimes(2, 'core-spec', pick(0, 1, 2));
  const wantsGpus = odds(node.gpus > 0 ? 60 : 3);
  if (wantsGpus) drawGpus(node, options, die);
  if (odds(3)) options.gres = [options.gres ?? [], `scratch:${around(100)}`].flat().join();

  const size = (mebibytes) => (mebibytes > 2048 && odds(30) ? `${mebibytes >> 10}G` : mebibytes);
  const share = (parts) => size(around(node.memory / Math.max(parts, 1)));
  if (odds(20)) options.mem = odds(10) ? 0 : share(1);
  else if (odds(28)) options['mem-per-cpu'] = share(pick(node.cpus, tasks * (perTask ?? 1)));
  else if (wantsGpus) sometimes(20, 'mem-per-gpu', share(upTo(node.gpus)));
  sometimes(2, 'tmp', pick('1G', '10G', '10241'));
  sometimes(
    4,
    'constraint',
    pick('ib', 'avx', 'ib&avx', 'ib|big', 'avx,big', '[ib|big]', 'ib&(avx|big)', 'big'),
  );
  sometimes(6, 'time', pick('30', '24:00:00', '1-0', '1-00:00:01', '1441', '90:30', 'UNLIMITED'));
  // --test-only looks at no other nodes than those listed, though the job may have others too.
  sometimes(2, 'nodelist', `${node.name}[${upTo(node.count)}-${node.count}]`);
  if (options.nodelist) options.nodelist = `${node.name}[1-${node.count}]`;
  sometimes(node.count > 1 ? 2 : 0, 'exclude', `${node.name}[2-${1 + upTo(node.count - 1)}]`);
  sometimes(3, 'distribution', pick('block', 'cyclic', 'block:block', 'cyclic:cyclic'));
  sometimes(2, pick('contiguous', 'use-min-nodes', 'spread-job'), true);
  return options;
}

function spell([name, value], { pick }) {
  const letter = LETTERS[name];
  if (value === true) return letter ? pick(`-${letter}`, `--${name}`) : `--${name}`;
  if (name === 'exclusive') return `--${name}=${value}`;
  const short = letter ? [`-${letter}${value}`, `-${letter} ${value}`] : [];
  return pick(`--${name}=${value}`, `--${name}=${value}`, `--${name} ${value}`, ...short);
}

function drawScript(words, { pick, odds, maybe }) {
  const directive = (word) => {
    const text = odds(10) ? word.replace(/=(.*)/, pick('="$1"', "='$1'")) : word;
    return `#SBATCH${pick(' ', ' ', ' ', '\t', '  ')}${text}${odds(10) ? ' # or -c 999' : ''}`;
  };
  const decoy = () =>
    pick(
      '',
      '##SBATCH -c999',
      '# SBATCH -c999',
      ' #SBATCH -c999',
      '#sbatch -c999',
      '#SBATCH -J "a -c999 #"',
    );
  const slip = pick(
    '#SBATCH-c999',
    '#SBATCH -J "a',
    '#SBATCH -J a b',
    '#SBATCH --mem = 1',
    '#SBATCH -c $N',
  );
  const lines = [
    ...maybe(96, '#!/bin/sh'),
    ...words.flatMap((word) => [directive(word), ...maybe(20, decoy())]),
    ...maybe(6, slip),
    'true',
    ...maybe(15, '#SBATCH -c999'),
  ];
  return `${odds(2) ? '\uFEFF' : ''}${lines.join(odds(4) ? '\r\n' : '\n')}${pick('', '\n', '\n')}`;
}

function drawRequest(node, die) {
  const { pick, odds, maybe } = die;
  const options = Object.entries(drawOptions(node, die));
  const exported = odds(10) ? options.filter(([name]) => VARIABLES[name]) : [];
  const words = options
    .filter((entry) => !exported.includes(entry))
    .map((entry) => spell(entry, die));
  const inScript = odds(20) ? words.filter(() => odds(85)) : undefined;
  const args = [`-p${node.name}`, ...words.filter((word) => !inScript?.includes(word))];
  return {
    node: `${node.name}1`,
    args: [...args, ...maybe(7, pick(...SLIPS))].join(' '),
    ...(inScript && { script: drawScript(inScript, die) }),
    ...(exported.length > 0 && {
      env: Object.fromEntries(exported.map(([name, value]) => [VARIABLES[name], `${value}`])),
    }),
  };
}

/** A larger `count` draws the same sites, and then more. */
export function drawSites(count, seed) {
  return range(Math.ceil(count / REQUESTS_A_SITE)).map((index) => {
    const die = dice(`${seed}/${index}`);
    const { pick, maybe } = die;
    const unit = UNITS[(seed + index) % UNITS.length];
    // slurmctld does not start where no socket is whole.
    const nodes = [...'abcdefgh'].map((name) => drawNode(name, die, !unit.includes('Socket')));
    const slurmConf = [
      'SelectType=select/cons_tres',
      `SelectTypeParameters=${unit}`,
      // Without it, a job over a partition's limit is accepted, and waits for ever.
      'EnforcePartLimits=ALL',
      'GresTypes=gpu,scratch',
      ...maybe(
        75,
        pick(
          'DefMemPerCPU=500',
          'DefMemPerCPU=2000',
          'DefMemPerNode=8000',
          'DefMemPerNode=UNLIMITED',
        ),
      ),
      ...maybe(25, 'DefMemPerGPU=6000'),
      ...maybe(25, 'DefCpuPerGPU=3'),
      ...maybe(40, 'AllowSpecResourcesUsage=YES'),
      ...nodes.flatMap((node) => node.slurmConf),
    ];
    const length = Math.min(REQUESTS_A_SITE, count - index * REQUESTS_A_SITE);
    return {
      slurmConf,
      gresConf: nodes.flatMap((node) => node.gresConf),
      requests: range(length).map(() => drawRequest(pick(...nodes), die)),
    };
  });
}
