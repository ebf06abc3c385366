import { expect, test } from 'vitest';
import { ctl, ctlJson } from '../support/programs.js';

test('a sound spec comes back in its usual spelling', async () => {
  expect(await ctlJson(['spec', 'Auto+omp'])).toEqual({ spec: 'omp,auto' });
});

// native/spank/spec_check.c knows a refusal by how it starts.
test.each(['atuo', '', '--json', 'map_cpu:', 'mask_cpu:0', 'map_cpu:3-1', 'off,omp', '\x1b[1m'])(
  '%j is refused in the words that the plugin looks for',
  async (spec) => {
    const { status, stdout, stderr } = await ctl(['spec', '--', spec]);
    expect([status, stdout]).toEqual([1, '']);
    expect(stderr).toMatch(/^affinityctl: bad [ -~]+\n$/);
  },
);
