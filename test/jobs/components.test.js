// Heterogeneous jobs, with the variables that Slurm 22.05 was seen to give.
import { expect, test } from 'vitest';
import { labelsIn, withComponentOffset } from '../../src/jobs/model/labels.ts';
import { ALICE, fakeNode } from '../support/fake-node.js';

test.each([
  ['14', { SLURM_HET_JOB_ID: '14' }, '14+0'],
  ['15', { SLURM_HET_JOB_ID: '14' }, '14+1'],
  ['99', { SLURM_HET_JOB_ID: '14', SLURM_HET_JOB_OFFSET: '1' }, '14+1'],
  ['15', {}, undefined],
])('the Prolog of job %s with %j is that of %s', (job, variables, squeueId) => {
  expect(labelsIn(withComponentOffset(variables, job)).squeueId).toBe(squeueId);
});

test("a later component's TaskEpilog, which has its leader's id, tells its refusal", async () => {
  const node = await fakeNode({ slurm: { 'slurm.conf': 'TaskEpilog=/usr/bin/affinity-hook' } });
  const env = { SLURM_HET_SIZE: '2', SLURM_STEP_ID: '0' };
  const launched = await node.launch({ job: 15, spec: 'atuo', env });
  node.services.reporter.refuse(launched, { env });
  const pid = node.kernel.spawn({ uid: ALICE, cgroup: `${launched.stepPath}/slurm` });
  expect(await node.services.reporter.atTaskEnd({ uid: ALICE, pid }, '14', env)).toEqual([
    expect.stringContaining('did you mean "auto"?'),
  ]);
});
