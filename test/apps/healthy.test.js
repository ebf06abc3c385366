import { expect, test } from 'vitest';
import { HEALTHY } from './healthy.js';
import { useJobs, wanted } from './node.js';

const nodeFor = useJobs();

test.for(wanted(HEALTHY))('%s is told nothing', async ([, job], context) => {
  const { status, result, findings, output } = await (await nodeFor(job, context))(job);
  expect({ status, result, findings }, output).toEqual({
    status: 0,
    result: job.result,
    findings: [],
  });
});
