import { expect, test } from 'vitest';
import { follow } from './follow.js';
import { MISTAKES } from './mistakes.js';
import { useJobs, wanted } from './node.js';

const nodeFor = useJobs();

test.for(wanted(MISTAKES))('%s', async ([, job], context) => {
  const run = await nodeFor(job, context);
  const { code, cause, result } = job;
  const fix = job.fix instanceof RegExp ? expect.stringMatching(job.fix) : job.fix;

  const before = await run(job);
  const told = `${before.output}${JSON.stringify(before.findings, undefined, 2)}`;
  expect(before, told).toMatchObject({ status: 0, result, findings: [{ code, cause, fix }] });

  const after = await run(follow(job, before.findings[0].fix));
  expect(after, after.output).toMatchObject({ status: 0, result, findings: [] });
});
