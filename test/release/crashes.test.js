import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { CAN_MAKE_CPUSETS } from '../support/cgroups.js';
import { SEEDED } from '../support/machines.js';
import { B, BOTH, cpusOfProcess } from '../support/programs.js';
import { slurmLikeNode } from '../support/slurm-like-node.js';

const TASKS = 6;

// The tasks queue up at a frozen daemon, which is killed a seeded moment after it first writes.
test.runIf(CAN_MAKE_CPUSETS && B)(
  'kill -9 at 200 points leaves each task just where it was told that it is',
  async () => {
    const node = await slurmLikeNode();
    const seen = { answered: 0, unconfirmed: 0, untouched: 0 };
    const journal = () => readFileSync(join(node.daemon.folder, 'state/intents.jsonl'), 'utf8');

    for (const [round, microseconds] of fc.sample(fc.noBias(fc.nat(6000)), SEEDED).entries()) {
      node.daemon.child.kill('SIGSTOP');
      const launches = range(TASKS).map((task) =>
        node.launch({ job: round + 1, task, tasks: TASKS, jobCpus: BOTH, spec: `map_cpu:${B}` }),
      );
      await delay(60);
      const before = journal();
      node.daemon.child.kill('SIGCONT');
      for (
        const limit = performance.now() + 2000;
        journal() === before && performance.now() < limit;
      );
      for (const until = performance.now() + microseconds / 1000; performance.now() < until;);

      let tasks;
      await node.crashAndRestart(async () => (tasks = await Promise.all(launches)));
      const [{ steps }] = (await node.daemon.get('/v1/jobs')).jobs;
      for (const { pid, path, status, output } of tasks) {
        const hold = steps[0].tasks.find((task) => task.pid === pid).hold;
        const state = { status, hold, mask: cpusOfProcess(pid), cpuset: node.cgroups.cpus(path) };
        const outcome = output.includes('AFFINITY_CPUS')
          ? 'answered'
          : output.includes("Slurm's own binding stays")
            ? 'untouched'
            : 'unconfirmed';
        seen[outcome]++;
        expect(state, `${outcome} in round ${round}`).toEqual(
          outcome === 'untouched'
            ? { status: 0, hold: undefined, mask: BOTH, cpuset: BOTH }
            : { status: 0, hold: 'fence', mask: B, cpuset: B },
        );
      }
      await node.cgroups.remove(tasks[0].jobPath);
    }
    console.log(seen);
    expect(Math.min(seen.answered, seen.unconfirmed, seen.untouched)).toBeGreaterThan(0);
  },
);
