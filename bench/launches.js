import { once } from 'node:events';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { buildSync } from 'esbuild';
import { IS_V1 } from '../test/support/cgroups.js';
import { compare, CPU, median, PROJECT, skip, which } from './rig.js';

/** Takes turns, so that a change in the machine's mood meets every contender alike. */
async function race(contenders, turns) {
  const samples = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]));
  for (let turn = 0; turn < turns; turn++) {
    for (const [name, run] of Object.entries(contenders)) samples[name].push(...(await run()));
  }
  return Object.fromEntries(
    Object.entries(samples).map(([name, all]) => [name, median(all.map(({ wall }) => wall))]),
  );
}

async function bound(rig, command, options) {
  const rounds = await rig.launch(command, options);
  if (rounds.some((round) => round.bound < (options.tasks ?? 1))) {
    throw new Error('a task was not bound');
  }
  return rounds;
}

export async function launches(rig) {
  const hook = [rig.program('hook')];
  const taskset = [which('taskset'), '-pc', CPU, '%p'];
  const repair = { spec: `strict,repair,map_cpu:${CPU}` };
  const hwloc = which('hwloc-bind');
  await rig.startDaemon();
  const cold = await race(
    {
      ours: () => bound(rig, hook, { ...repair, rounds: 10 }),
      taskset: () => bound(rig, taskset, { rounds: 10 }),
    },
    5,
  );
  await bound(rig, hook, { ...repair, rounds: 3000 });

  const bare = { ...repair, env: { AFFINITY_SOCKET: join(rig.folder, 'bare.sock') } };
  const server = rig.start(process.execPath, [
    join(import.meta.dirname, 'bare-server.js'),
    bare.env.AFFINITY_SOCKET,
  ]);
  await once(server.stdout, 'data');
  await rig.launch(hook, { ...bare, rounds: 3000 });

  const rounds = 50;
  const time = await race(
    {
      repair: () => bound(rig, hook, { ...repair, rounds }),
      taskset: () => bound(rig, taskset, { rounds }),
      bare: () => rig.launch(hook, { ...bare, rounds }),
      nothing: () => rig.launch(hook, { rounds }),
      true: () => rig.launch(['/bin/true'], { rounds }),
      ...(hwloc && {
        hwloc: () => bound(rig, [hwloc, '--pid', '%p', '--physical', `pu:${CPU}`], { rounds: 5 }),
      }),
    },
    25,
  );
  compare('One bound launch, repair', time.repair, 'taskset -p', time.taskset, 1.5);
  if (hwloc) compare('', time.repair, 'hwloc-bind', time.hwloc, 0.33);
  else skip('', 'hwloc-bind is not installed');
  compare("The same, a new daemon's first 50", cold.ours, 'taskset -p', cold.taskset);
  compare('The hook and a fastify that does nothing', time.bare, 'taskset -p', time.taskset);
  server.kill();
  await fences(rig);
  compare('A task with no request', time.nothing, '/bin/true', time.true, 1.5);

  const tasks = 256;
  const burst = await race(
    {
      ours: () => bound(rig, hook, { ...repair, tasks }),
      taskset: () => bound(rig, taskset, { tasks }),
    },
    7,
  );
  compare('256 launches at once, all bound', burst.ours, '256 taskset', burst.taskset, 2);
  compare('An auto plan, 256 tasks on 512 CPUs', await planTime(rig), 'one launch', time.repair, 2);
}

async function fences(rig) {
  const { cgroups } = rig;
  if (!cgroups) return skip('The same with fence', 'making cgroups takes root');
  const { path, stepPath } = cgroups.task({ step: 1 });
  const files = ['cpuset.cpus', IS_V1 ? 'cpuset.effective_cpus' : 'cpuset.cpus.effective'].map(
    (name) => cgroups.file(path, name),
  );
  const env = { RESET_FILE: files[0], RESET_CPUS: cgroups.cpus(stepPath) };
  const afresh = (command, options) => () =>
    bound(rig, command, { step: 1, rounds: 20, env, ...options });
  const time = await race(
    {
      ours: afresh([rig.program('hook')], { spec: `strict,map_cpu:${CPU}` }),
      direct: afresh([rig.program('fence'), ...files, CPU, '%p'], { uid: 0 }),
    },
    40,
  );
  compare('The same with fence', time.ours, 'the same writes from C', time.direct, 1.5);
}

async function planTime(rig) {
  const outfile = join(rig.folder, 'plan.mjs');
  const contents = `export { plan } from './src/binding/plan.ts'; export { machine } from './test/support/machines.js';`;
  buildSync({
    stdin: { contents, resolveDir: PROJECT },
    bundle: true,
    format: 'esm',
    platform: 'node',
    outfile,
  });
  const { plan, machine } = await import(pathToFileURL(outfile));
  const gpus = Array.from(
    { length: 8 },
    (_, node) => `${node * 32}-${node * 32 + 31},${node * 32 + 256}-${node * 32 + 287}`,
  );
  const node = machine('2x128x2', { order: 'split', numa: 4, l3: 16, gpus });
  const step = { cpus: node.topology.online, tasks: 256, gpus: node.devices.gpus };
  return median(
    Array.from({ length: 51 }, () => {
      const start = performance.now();
      plan(node, step, 'auto');
      return performance.now() - start;
    }),
  );
}

export async function startUp(rig) {
  const translate = [
    process.execPath,
    join(PROJECT, 'dist/affinityctl.cjs'),
    'translate',
    '--from',
    'abstract',
    '--to',
    'machine',
    '0',
  ];
  const options = { uid: process.getuid(), rounds: 3 };
  const time = await race(
    {
      ours: () => rig.launch(translate, options),
      node: () => rig.launch([process.execPath, '-e', '0'], options),
    },
    15,
  );
  compare('affinityctl translate', time.ours, 'node -e 0', time.node, 2);
}
