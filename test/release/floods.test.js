import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { CAN_MAKE_CPUSETS, SlurmLikeCgroups } from '../support/cgroups.js';
import { A, B, execute, start } from '../support/programs.js';
import { slurmLikeNode } from '../support/slurm-like-node.js';
import { AS_NOBODY, drifted, ended } from '../support/staged-jobs.js';
import { audits, FAST_AUDITS, findingsOf } from '../support/workloads.js';

describe.runIf(CAN_MAKE_CPUSETS && B)('a flood evicts nothing of others', () => {
  test("1,100 runs of one user leave another's job in the history", async () => {
    const node = await slurmLikeNode(FAST_AUDITS);
    const { daemon } = node;
    await ended(node, await drifted(node));
    const outside = new SlurmLikeCgroups();
    onTestFinished(() => outside.remove());
    const path = `${outside.base}/runs`;
    // Each sleep has a parent of its own, which makes it a run of its own.
    const run = `sh -c 'sleep 600 & echo $!; wait'`;
    for (const batch of range(5)) {
      outside.make(path);
      const script = `echo $$ >${outside.file(path, 'cgroup.procs')}; for _ in $(seq 220); do ${AS_NOBODY} ${run} & done; wait`;
      const { stdout } = start('sh', ['-c', script]);
      let text = '';
      while (text.split('\n').length <= 220) text += (await once(stdout, 'data'))[0];
      const pids = text.trim().split('\n').map(Number);
      for (const pid of pids) {
        await daemon.call('POST', '/v1/bindings', {
          pid,
          localId: 0,
          spec: `observe,map_cpu:${A}`,
        });
      }
      await execute('sh', ['-c', `for pid in ${pids.join(' ')}; do taskset -pc ${B} $pid; done`]);
      await expect
        .poll(async () => (await findingsOf(daemon)).length, { message: `batch ${batch}` })
        .toBe(220);
      await outside.remove(path);
      await expect.poll(() => findingsOf(daemon)).toEqual([]);
    }
    await daemon.stop();
    const history = join(daemon.folder, 'state/history');
    expect([existsSync(join(history, '1.json')), readdirSync(history).length > 50]).toEqual([
      true,
      true,
    ]);
  });

  test('a registration outlasts 8,192 of jobs that never come', async () => {
    const { daemon, launch } = await slurmLikeNode(FAST_AUDITS);
    await daemon.call('PUT', '/v1/jobs/1', { cpuIds: '0' });
    await launch({ jobCpus: B });
    await audits(daemon, 3);
    const put = ['-s', '-X', 'PUT', '-H', 'content-type: application/json', '-d', '{"uid":0}'];
    await execute('curl', [...put, '--unix-socket', daemon.socket, 'localhost/v1/jobs/[2-8194]']);
    await audits(daemon, 3);
    expect(await findingsOf(daemon)).toMatchObject([{ code: 'cpuset-mismatch' }]);
  });
});
