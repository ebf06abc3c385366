import { expect, test } from 'vitest';
import { Metrics } from '../../src/serve/metrics/metrics.ts';
import { ALICE, BOB, fakeNode, ROOT } from '../support/fake-node.js';

const OWNER = { SLURM_JOB_USER: 'u1', SLURM_JOB_ACCOUNT: 'physics', SLURM_JOB_PARTITION: 'cpu' };
const ALLOCATED = /^(affinityd_job_allocated_cpu_seconds_total\S+) (.*)/m;

async function nodeWithJob(config) {
  const node = await fakeNode({ config });
  await node.launch({ spec: 'cores', env: OWNER });
  await node.pass(30);
  return { node, scrape: (viewer = 'monitoring') => new Metrics(node.services).render(viewer) };
}

test("only root and monitoring learn a job's owner, and a site can leave users out", async () => {
  const { node, scrape } = await nodeWithJob();
  for (const viewer of [ROOT, 'monitoring']) {
    expect(await scrape(viewer)).toContain('user="u1",account="physics",partition="cpu"');
  }
  expect(await scrape({ uid: BOB })).toMatch(ALLOCATED);
  expect(await scrape({ uid: BOB })).not.toMatch(/user=|account=|partition=/);

  await node.reload('metrics.user_names = false');
  expect(await scrape()).toContain('account="physics"');
  expect(await scrape()).not.toMatch(new RegExp(`user=|"u1"|"${ALICE}"`));
  await node.reload('metrics.job_labels = false');
  expect(await scrape()).not.toContain('slurm_job');
});

test('a run keeps one growing series through a restart, and for a while after its end', async () => {
  const { node, scrape } = await nodeWithJob();
  const [, series, before] = ALLOCATED.exec(await scrape());
  await node.restart();
  await node.pass(30);
  node.endJob();
  await node.pass(120);
  const text = await scrape();
  const [, same, after] = ALLOCATED.exec(text);
  expect(same).toBe(series);
  expect(Number(after)).toBeGreaterThan(Number(before));
  expect(text).toMatch(/^affinityd_job_end_timestamp_seconds{slurm_job="1"/m);
  await node.pass(600);
  expect(await scrape()).not.toContain('slurm_job');
});
