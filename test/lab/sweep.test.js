// Runs drawn shapes under Slurm alone and then under binding.default = "auto", and compares.
// SWEEP_SHAPES is their number for each release, and SWEEP_SEED chooses them.
import { describe, expect, test } from 'vitest';
import { groupBy, sum } from '../../src/base/collections.ts';
import { IdSet } from '../../src/node/ids/id-set.ts';
import { as, shellQuote, useGuest } from './guest.js';
import { drawJobs } from './shapes.js';
import { RELEASES } from './targets.js';

const SHAPES = Number(process.env.SWEEP_SHAPES ?? 40);
const SEED = Number(process.env.SWEEP_SEED ?? 1);

// Siblings are adjacent, so a CPU's core is its id divided by the threads.
const MACHINES = [
  {
    shape: '2x3x1',
    gpus: 2,
    order: 'roundrobin',
    sites: [
      { name: 'the hook alone', cpus: 6 },
      { name: 'the plugin, and a reserved core', cpus: 5, plugin: true, line: 'CpuSpecList=1' },
      { name: 'the hook alone, and heterogeneous jobs', cpus: 6, twoNodes: true, part: 0.25 },
    ],
  },
  {
    shape: '2x2x2',
    gpus: 1,
    order: 'linear',
    sites: [
      { name: 'the plugin', cpus: 8, plugin: true },
      { name: 'the hook alone, and a reserved core', cpus: 6, line: 'CoreSpecCount=1' },
      { name: 'the hook alone, and cores as CPUs', cpus: 4, threads: 1, line: 'CPUs=4', part: 0.5 },
    ],
  },
];
// Under emulation, a slurmd on one reserved core is slow. That of 22.05 dies of some nested steps.
const SET_UP = `
  echo TaskPluginParam=SlurmdOffSpec >>/etc/slurm/site.lines
  printf '[Service]\\nRestart=on-failure\\n' | install -Dm644 /dev/stdin /etc/systemd/system/slurmd.service.d/lab.conf
  systemctl daemon-reload`;
const SITES = MACHINES.flatMap(({ sites }) => sites);
const PARTS = sum(SITES.map(({ part = 1 }) => part));

/** Each job has the node to itself, so that it gets the same CPUs every time. */
function scriptOf({ sbatch, shapes }, index) {
  const body = [
    '#!/bin/bash',
    `FIRST_CPU=$(grep -oPm1 'Cpus_allowed_list:\\s\\K\\d+' /proc/self/status)`,
    ...shapes.map(
      ({ label, command }) =>
        `timeout 30 bash -c ${shellQuote(command.replaceAll('$FIRST_CPU', '$0'))} $FIRST_CPU >${label}.out 2>${label}.err; echo $? >${label}.status`,
    ),
  ].join('\n');
  const start = sbatch
    ? `sbatch -o job${index}.log ${sbatch} job${index}.sh && timeout 160 sh -c 'read _ <done' || scancel --me`
    : `bash job${index}.sh`;
  const end = sbatch ? '\necho >done' : '';
  return `echo ${shellQuote(body + end)} >job${index}.sh
    echo job ${index} at $SECONDS s
    ${start}
    for ((end = SECONDS + 120; ; )); do
      [ -n "$(squeue -h)" ] || break
      ((SECONDS < end)) || { squeue; sinfo -R; tail job${index}.log; exit 1; }
      sleep 0.2
    done`;
}

async function runAll(guest, jobs) {
  const script = ['mkdir /tmp/sweep; cd /tmp/sweep; mkfifo done; : >tasks', ...jobs.map(scriptOf)];
  const lines = await guest.run(`
    rm -rf /tmp/sweep; echo ${shellQuote(script.join('\n'))} >/tmp/sweep.sh
    ${as('alice', 'bash /tmp/sweep.sh')} >&2
    cd /tmp/sweep; grep -sH '' tasks s*.out s*.err s*.status || true`);
  const files = groupBy(lines.split('\n'), (line) => line.split(':', 1)[0]);
  const linesOf = (file) => (files.get(file) ?? []).map((line) => line.slice(file.length + 1));
  const tasks = linesOf('tasks').map((line) => {
    const [step, rank, cpus, list, threads, bound, gpus] = line.split('|');
    return { step, rank: Number(rank), cpus, list, threads, bound, gpus };
  });
  tasks.sort((a, b) => a.step.localeCompare(b.step) || a.rank - b.rank);
  // Slurm's own lines name jobs and processes, and group tasks as they happen to end.
  const textOf = (file) =>
    linesOf(file)
      .filter((line) => !line.startsWith('srun: '))
      .map((line) => line.replace(/\[\d+]/, ''))
      .sort();
  return (label) => ({
    tasks: tasks.filter(({ step }) => step.split('-')[0] === label),
    status: linesOf(`${label}.status`)[0],
    stdout: textOf(`${label}.out`),
    stderr: textOf(`${label}.err`),
    complaints: linesOf(`${label}.err`).filter((line) => line.startsWith('srun: ')),
  });
}

/** What is worse in `ours` than in `stock`, apart from a binding that the user asked for. */
function harmsOf(stock, ours, threadsPerCore) {
  const harms = ['status', 'stdout', 'stderr']
    .filter((part) => String(stock[part]) !== String(ours[part]))
    .map((part) => `its ${part} was ${stock[part]}, and is ${ours[part]}`);
  if (harms.length > 0) return harms;

  const coresOf = (...tasks) =>
    IdSet.of(
      tasks.flatMap(({ cpus }) =>
        IdSet.parse(cpus).ids.map((id) => Math.floor(id / threadsPerCore)),
      ),
    );
  for (const [step, before] of groupBy(stock.tasks, (task) => task.step)) {
    const after = ours.tasks.filter((task) => task.step === step);
    const share = (tasks, a, b) => coresOf(tasks[a]).overlaps(coresOf(tasks[b]));
    const joined = (a, b) => share(after, a, b) && !share(before, a, b);
    if (after.some((_, a) => after.some((_, b) => joined(a, b)))) {
      harms.push(`tasks of ${step} that Slurm kept apart share a core`);
    }
    if (coresOf(...after).size < coresOf(...before).size) harms.push(`${step} uses fewer cores`);
  }
  for (const { rank, cpus, threads, gpus } of ours.tasks) {
    const { size } = IdSet.parse(cpus);
    if (threads > 1 && threads * gpus.split(',').length > size) {
      harms.push(`task ${rank} is told to run ${threads} threads on ${size} CPUs`);
    }
  }
  return harms;
}

const placesOf = ({ tasks }) => tasks.map(({ step, cpus }) => `${step}:${cpus}`).join(' ');
const ASKS = /--cpu-bind=\S+|--hint=\S+|--threads-per-core=1|--mem-bind=\S+|-m block:\S+/;

describe.each(RELEASES)('Slurm $name: the sweep', (target) => {
  describe.each(MACHINES)('on $shape', ({ sites, ...machine }) => {
    const guest = useGuest(target, { ...machine, setUp: SET_UP });
    const threadsPerCore = Number(machine.shape.at(-1));

    /** The tasks of the step that a shape's options are for. */
    const asking = (result, { label }) => ({
      tasks: result.tasks.filter(({ step }) => step === label || step === `${label}-1`),
    });

    /** Without the plugin, a --cpu-bind that changes nothing in Slurm's masks leaves no trace. */
    async function leavesNoTrace(job, shape, stock) {
      const plain = { ...shape, command: shape.command.replace(/--cpu-bind=\S+/, '') };
      if (ASKS.test(plain.command)) return false;
      const shapes = job.shapes.map((other) => (other === shape ? plain : other));
      const again = await runAll(guest, [{ ...job, shapes }]);
      const listsOf = (result) => String(asking(result, shape).tasks.map(({ list }) => list));
      return listsOf(again(shape.label)) === listsOf(stock);
    }

    test.each(sites)(
      'with $name',
      async (site) => {
        const plugstack = `required /mnt/payload/plugins/${target.suite}.so timeout=30`;
        await guest.run(`echo '${site.plugin ? plugstack : ''}' >/etc/slurm/plugstack.conf`);
        const nodeLine = await guest.run('grep ^NodeName /lab/.run/slurm.conf');
        // Only the backfill scheduler starts a heterogeneous job.
        if (site.twoNodes) await guest.startTwoNodes('SchedulerParameters=bf_interval=1');
        else await guest.restartSlurm({ lines: [`${nodeLine} ${site.line ?? ''}`] });
        const node = { threads: threadsPerCore, gpus: 2 * machine.gpus, ...site };
        const seed = SEED * SITES.length + SITES.indexOf(site);
        const jobs = drawJobs(node, Math.ceil((SHAPES * (site.part ?? 1)) / PARTS), seed);

        await guest.run('systemctl stop affinityd.socket affinityd');
        const stock = await runAll(guest, jobs);
        await guest.configure('binding.default = "auto"\naudit.interval = 30');
        const ours = await runAll(guest, jobs);

        const failures = [];
        const counts = { drawn: 0, ran: 0, bound: 0, moved: 0 };
        for (const job of jobs) {
          for (const shape of job.shapes) {
            const [before, after] = [stock(shape.label), ours(shape.label)];
            counts.drawn++;
            if (before.tasks.length === 0) continue;
            counts.ran++;
            if (after.tasks.some(({ bound }) => bound)) counts.bound++;
            if (placesOf(before) !== placesOf(after)) counts.moved++;
            const harms = harmsOf(before, after, threadsPerCore);
            const kept = placesOf(asking(before, shape)) === placesOf(asking(after, shape));
            if (!kept && ASKS.test(shape.command)) {
              const excused = !site.plugin && (await leavesNoTrace(job, shape, before));
              if (!excused) harms.push('the binding that was asked for is lost');
            }
            if (harms.length === 0) continue;
            failures.push({
              harms,
              sbatch: job.sbatch,
              command: shape.command,
              slurm: [...new Set(after.tasks.map(({ list }) => list))].join(' '),
              stock: placesOf(before),
              ours: placesOf(after),
              complaints: after.complaints,
            });
          }
        }
        console.log(`Slurm ${target.name}, ${machine.shape}, ${site.name}:`, counts);
        expect(failures).toEqual([]);
        // A sweep in which little ran, or nothing was bound, would prove nothing.
        expect(counts.ran).toBeGreaterThanOrEqual(counts.drawn / 2);
        expect(counts.bound).toBeGreaterThan(0);
      },
      240_000 + SHAPES * 5000,
    );
  });
});
