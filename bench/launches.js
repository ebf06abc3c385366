import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { IS_V1 } from '../test/support/cgroups.js';
import { compare, ratio, skip, state } from './report.js';
import { CPU, inTurn, median, together, which } from './rig.js';

/**
 * Takes turns, so that a change in the machine's load meets every contender alike. `ours` run on
 * each rig, and `peers` on the first. Gives each contender's median time on each of its rigs.
 */
async function race(rigs, turns, ours, peers) {
  const contenders = Object.entries({ ...ours, ...peers }).map(([name, run]) => {
    return { name, run, on: name in ours ? rigs : rigs.slice(0, 1), turns: [] };
  });
  for (let turn = 0; turn < turns; turn++) {
    for (const { run, on, turns } of contenders) turns.push(await inTurn(on, turn, run));
  }
  const medians = ({ on, turns }) =>
    on.map((_, index) => median(turns.flatMap((turn) => turn[index].map(({ wall }) => wall))));
  return Object.fromEntries(contenders.map((contender) => [contender.name, medians(contender)]));
}

async function bound(rig, command, options) {
  const rounds = await rig.launch(command, options);
  if (rounds.some((round) => round.bound < (options.tasks ?? 1))) {
    throw new Error('a task was not bound');
  }
  return rounds;
}

const REPAIR = { spec: `strict,repair,map_cpu:${CPU}` };
const hook = (rig) => [rig.program('hook')];
const repair = (options) => (rig) => bound(rig, hook(rig), { ...REPAIR, ...options });
const taskset = (options) => {
  const command = [which('taskset'), '-pc', CPU, '%p'];
  return (rig) => bound(rig, command, options);
};

export async function launches(rigs) {
  const [first] = rigs;
  const hwloc = which('hwloc-bind');
  await together(rigs, (rig) => rig.startDaemon());
  const few = { rounds: 5 };
  const cold = await race(rigs, 10, { ours: repair(few) }, { taskset: taskset(few) });
  await together(rigs, repair({ rounds: 3000 }));

  const rounds = 50;
  const time = await race(
    rigs,
    26,
    { repair: repair({ rounds }), nothing: (rig) => rig.launch(hook(rig), { rounds }) },
    {
      taskset: taskset({ rounds }),
      true: (rig) => rig.launch(['/bin/true'], { rounds }),
      epilog: (rig) =>
        rig.launch([...hook(rig), 'task-epilog'], { rounds, env: { SLURM_JOB_ID: 1 } }),
      ...(hwloc && {
        hwloc: (rig) => bound(rig, [hwloc, '--pid', '%p', '--physical', `pu:${CPU}`], few),
      }),
    },
  );
  compare('One bound launch, repair', time.repair, 'taskset -p', time.taskset);
  if (rigs.length > 1) {
    ratio('  a launch beside the other build', time.repair[0] / time.repair[1], 1.25);
  }
  if (hwloc) compare('', time.repair, 'hwloc-bind', time.hwloc, 0.33);
  else skip('', 'hwloc-bind is not installed');
  compare("The same, a new daemon's first 50", cold.ours, 'taskset -p', cold.taskset);
  await fences(rigs);
  if (hwloc) await wrapper(first, hwloc);
  compare('A task with no request', time.nothing, '/bin/true', time.true);
  compare('The TaskEpilog of a healthy task', time.epilog, '/bin/true', time.true);

  const many = { tasks: 256 };
  const burst = await race(rigs, 8, { ours: repair(many) }, { taskset: taskset(many) });
  compare('256 launches at once, all bound', burst.ours, '256 taskset', burst.taskset);
  const memory = rigs.map((rig) => rig.usage().peakMiB);
  state('The most memory over all of those', memory, 'MiB', 96);
}

/** Both contenders bind themselves, and then run /bin/true. */
async function wrapper(rig, hwloc) {
  const program = rig.program('rank');
  copyFileSync(join(rig.build, 'build/Release/affinity-rank'), program);
  const options = { spec: 'strict,auto', rounds: 20, env: { LOCAL_RANK: 0, LOCAL_WORLD_SIZE: 2 } };
  const ours = () => rig.launch([program, '/bin/true'], options);
  await rig.launch([program, '/bin/true'], { ...options, rounds: 500 });
  const peer = () =>
    rig.launch([hwloc, '--physical', `pu:${CPU}`, '--', '/bin/true'], { rounds: 5 });
  const time = await race([rig], 26, { ours }, { peer });
  compare('One rank through affinity-rank', time.ours, 'hwloc-bind', time.peer);
}

async function fences(rigs) {
  if (!rigs[0].cgroups) return skip('The same with fence', 'making cgroups takes root');
  const afresh = (command, options) => (rig) => {
    const { path, stepPath } = rig.cgroups.task({ step: 1 });
    const files = ['cpuset.cpus', IS_V1 ? 'cpuset.effective_cpus' : 'cpuset.cpus.effective'].map(
      (name) => rig.cgroups.file(path, name),
    );
    const env = { RESET_FILE: files[0], RESET_CPUS: rig.cgroups.cpus(stepPath) };
    return bound(rig, command(rig, files), { step: 1, rounds: 20, env, ...options });
  };
  const time = await race(
    rigs,
    40,
    { ours: afresh(hook, { spec: `strict,map_cpu:${CPU}` }) },
    { direct: afresh((rig, files) => [rig.program('fence'), ...files, CPU, '%p'], { uid: 0 }) },
  );
  compare('The same with fence', time.ours, 'the same writes from C', time.direct);
}

export async function startUp(rigs) {
  const translate = 'translate --from abstract --to machine 0'.split(' ');
  const node = (rig, args) =>
    rig.launch([process.execPath, ...args], { uid: process.getuid(), rounds: 2 });
  const time = await race(
    rigs,
    50,
    { ours: (rig) => node(rig, [join(rig.build, 'dist/affinityctl.cjs'), ...translate]) },
    { node: (rig) => node(rig, ['-e', '0']) },
  );
  compare('affinityctl translate', time.ours, 'node -e 0', time.node);
}
