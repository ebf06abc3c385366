// Sites with several kinds of node in a partition, and jobs whose work is known, drawn from a seed.
import { range } from '../../src/base/collections.ts';
import { dice } from '../differential/dice.js';
import { afterFix, SHARED, siteFrom } from './sites.js';

export function drawSite({ pick, maybe }) {
  const kinds = [...'abcd'].map((name) => {
    const [cores, threads, gpus] = [pick(2, 4, 8, 16), pick(1, 2), pick(0, 0, 2, 4)];
    const memory = pick(16_000, 64_000, 256_000);
    const count = pick(1, 2, 4, 8);
    const line = [
      `NodeName=${name}[1-${count}] Sockets=2 CoresPerSocket=${cores} ThreadsPerCore=${threads}`,
      `RealMemory=${memory} Features=${name}`,
      ...(gpus > 0 ? [`Gres=gpu:${pick('a100', 'v100')}:${gpus}`] : []),
    ];
    return { nodes: `${name}[1-${count}]`, line: line.join(' ') };
  });
  const partitions = { p: [0], q: [1, 2], r: [3] };
  const slurmConf = [
    SHARED,
    'GresTypes=gpu\nEnforcePartLimits=ALL',
    ...maybe(80, pick('DefMemPerCPU=200', 'DefMemPerNode=4000')),
    ...kinds.map(({ line }) => line),
    ...Object.entries(partitions).map(([name, own]) =>
      [
        `PartitionName=${name} Nodes=${own.map((index) => kinds[index].nodes)}`,
        ...(name === 'p' ? ['Default=YES'] : []),
        ...maybe(25, pick('MaxNodes=2', 'MaxTime=60', 'OverSubscribe=EXCLUSIVE')),
      ].join(' '),
    ),
  ];
  return { slurmConf: slurmConf.join('\n'), partitions: Object.keys(partitions) };
}

export function drawJob({ pick, odds, maybe }) {
  const [nodes, each] = [pick(1, 1, 2, 4), pick(1, 2, 4, 6, 16, 40)];
  const gpus = odds(45) && `${pick('', '', 'a100:', 'h100:')}${pick(1, 2, 4, 8)}`;
  return [
    `--nodes=${nodes}`,
    pick(`--ntasks=${nodes * each}`, `--ntasks-per-node=${each}`),
    ...maybe(50, `--cpus-per-task=${pick(2, 4, 12)}`),
    ...(gpus ? [pick(`--gres=gpu:${gpus}`, `--gpus-per-node=${gpus}`)] : []),
    ...maybe(60, pick(`--mem=${pick(8000, 100_000, 400_000)}`, `--mem-per-cpu=${pick(500, 6000)}`)),
    ...maybe(30, pick('--exclusive', '--hint=nomultithread', '--constraint=c', '--time=120')),
    ...maybe(40, `--partition=${pick('q', 'r')}`),
  ].join(' ');
}

/** The totals that such options ask for, worked out apart from the code under test. */
export function workIn(options) {
  const read = (name) => Number(new RegExp(`--${name}=(?:\\S*:)?(\\d+)`).exec(options)?.[1]) || 0;
  const nodes = read('nodes');
  const tasks = read('ntasks') || nodes * read('ntasks-per-node');
  const gpus = Math.min(nodes, tasks) * (read('gres') + read('gpus-per-node'));
  const memory =
    Math.min(nodes, tasks) * read('mem') +
    tasks * (read('cpus-per-task') || 1) * read('mem-per-cpu') +
    gpus * read('mem-per-gpu');
  return { tasks, gpus, memory };
}

/** The plainest requests for that work: each number of nodes in each partition, with a CPU a task. */
export function plainestFor({ tasks, gpus, memory }, partitions) {
  return partitions.flatMap((partition) =>
    range(Math.min(tasks, 16)).map((less) => {
      const nodes = less + 1;
      const share = Math.ceil((memory / tasks) * Math.ceil(tasks / nodes));
      return [
        `--partition=${partition} --nodes=${nodes} --ntasks=${tasks}`,
        gpus > 0 ? `--gres=gpu:${Math.ceil(gpus / nodes)}` : '',
        memory > 0 ? `--mem=${share}` : '',
      ].join(' ');
    }),
  );
}

/** Questions for sbatch: the drawn jobs that fit, and the others after each of their fixes. */
export async function acceptedRequests(version) {
  const die = dice('fixes/0');
  const drawn = drawSite(die).slurmConf;
  const site = await siteFrom(drawn, { version });
  const gresConf = [...drawn.matchAll(/^(NodeName=\S+).* Gres=gpu:(\w+):(\d)/gm)].map(
    ([, nodes, type, gpus]) => `${nodes} Name=gpu Type=${type} File=/dev/nvidia[0-${gpus - 1}]`,
  );
  const slurmConf = drawn.split('\n');
  return range(12).flatMap(() => {
    const job = drawJob(die);
    const { fits, fixes } = site.fit(job);
    const accepted = fits ? [job] : fixes.map(({ fix }) => afterFix(job, fix));
    return accepted.map((args) => ({ args, slurmConf, gresConf }));
  });
}
