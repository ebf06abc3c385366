// What one user learns of another's job where Slurm's PrivateData hides it.
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { Metrics } from '../../src/serve/metrics/metrics.ts';
import { ALICE, BOB, fakeNode, ROOT } from '../support/fake-node.js';
import { startDaemon } from '../support/programs.js';
import { scratch } from '../support/scratch.js';

/** Alice's job 71 and Bob's job 82 overlap, and Alice's has drifted too. */
async function twoJobs(privateData) {
  const node = await fakeNode({ slurm: { 'slurm.conf': `PrivateData=${privateData}` } });
  const { pid } = await node.launch({ job: 71, jobCpus: '0-3', spec: 'observe,map_cpu:0' });
  await node.launch({ job: 82, jobCpus: '3-5', uid: BOB });
  node.kernel.taskset(pid, '0-3');
  await node.pass(10);
  const { jobs } = node.services;
  const ids = async (viewer) => (await jobs.running(viewer)).map(({ id }) => id);
  return { node, jobs, ids, scrape: (viewer) => new Metrics(node.services).render(viewer) };
}

const bob = { uid: BOB };

describe.each(['jobs', 'usage,Jobs'])('with PrivateData=%s', (privateData) => {
  test('a user sees only their own jobs, and root and monitoring see all', async () => {
    const { ids } = await twoJobs(privateData);
    const views = await Promise.all([bob, { uid: ALICE }, ROOT, 'monitoring'].map(ids));
    expect(views).toEqual([['82'], ['71'], ['71', '82'], ['71', '82']]);
  });

  test("another's job, running or ended, is like one that never ran", async () => {
    const { node, jobs } = await twoJobs(privateData);
    const unknown = { code: 'not-found', message: 'this node knows no job "71"' };
    await expect(jobs.one(bob, '71')).rejects.toMatchObject(unknown);
    await expect(jobs.respread(bob, '71')).rejects.toMatchObject({ code: 'not-found' });
    node.endJob(71);
    await node.pass(10);
    await expect(jobs.one(bob, '71')).rejects.toMatchObject(unknown);
    expect(await jobs.one({ uid: ALICE }, '71')).toMatchObject({ running: false });
  });

  test("no metric and no finding names another's job or its codes", async () => {
    const { jobs, scrape } = await twoJobs(privateData);
    const others = /slurm_job="71"|code="drift".* [1-9]/;
    expect(await scrape(ROOT)).toMatch(others);
    expect(await scrape(bob)).not.toMatch(others);
    expect(await scrape(bob)).toMatch(/slurm_job="82"/);
    const overlap = async (viewer) =>
      JSON.stringify(
        (await jobs.one(viewer, '82')).findings.find(({ code }) => code === 'job-overlap'),
      );
    expect(await overlap(bob)).not.toMatch(/job 71|"71"/);
    expect(await overlap(ROOT)).toContain('job 71');
  });
});

test('a PrivateData that leaves jobs out hides none, as squeue shows them', async () => {
  expect(await (await twoJobs('accounts,usage')).ids(bob)).toEqual(['71', '82']);
});

test('TCP then needs its token, also on loopback', async () => {
  const token = '0123456789abcdef';
  const folder = scratch({ 'slurm.conf': 'PrivateData=jobs', token });
  const scrape = async (more) => {
    const config = `slurm.conf = "${join(folder, 'slurm.conf')}"\nhttp.listen = "0"\n${more}`;
    const daemon = await startDaemon({ config });
    const headers = { authorization: `Bearer ${token}` };
    const { status } = await fetch(`${daemon.log.at(-1).listen}/metrics`, { headers });
    return [status, (await daemon.get('/healthz')).problems];
  };
  expect(await scrape('')).toEqual([401, [expect.stringContaining('needs http.token_file')]]);
  expect(await scrape(`http.token_file = "${join(folder, 'token')}"`)).toEqual([200, []]);
});
