import { describe, expect, test } from 'vitest';
import { ROOT, fakeNode } from '../support/fake-node.js';

describe('a dry run', () => {
  const DRY = 'binding.dry_run = true\n';
  const UNTOUCHED = { bound: false, export: {}, unset: [], messages: [] };

  test.each([
    ['a request', DRY, 'verbose,strict,map_cpu:3'],
    ["the site's default", `${DRY}binding.default = "map_cpu:3"`, undefined],
  ])(
    'moves and exports nothing for %s, and tells what it would have done',
    async (_, config, spec) => {
      const node = await fakeNode({ config });
      const { pid, cgroup, result, outcome } = await node.launch({ spec });
      await node.restart();
      expect({ result, outcome }).toMatchObject({ result: 'would_bind', outcome: UNTOUCHED });
      expect([node.kernel.cpusOf(pid), node.kernel.cpusetOf(cgroup)]).toEqual(['0-7', '0-7']);
      expect((await node.job()).steps[0].tasks).toMatchObject([
        { intended: undefined, note: { cpus: '3', hold: 'fence', export: { AFFINITY_CPUS: '3' } } },
      ]);
      expect(node.lines('dry run: would bind')).toMatchObject([{ job: '1', step: '0', cpus: '3' }]);
    },
  );

  test.each(['atuo', 'strict,map_cpu:77'])('does not refuse %s', async (spec) => {
    const node = await fakeNode({ config: DRY });
    expect(await node.launch({ spec })).toMatchObject({
      result: 'would_refuse',
      outcome: UNTOUCHED,
    });
    expect(node.lines('dry run: would refuse')).toHaveLength(1);
  });

  test('stops repairs, spreading and the writing of allocations, until it ends', async () => {
    const rest = 'audit.respread = true\ncgroup.write_allocations = true';
    const node = await fakeNode({ config: rest });
    const { pid } = await node.launch({ spec: 'repair,map_cpu:1' });
    await node.reload(DRY + rest);
    node.kernel.taskset(pid, '2');
    const workers = node.workers(pid, 2);
    await node.services.registrar.register('2', { cpuIds: '6' }, 1);
    const { stepPath } = await node.launch({ job: 2, jobCpus: '' });
    await node.pass(20);
    expect([pid, ...workers].map(node.kernel.cpusOf)).toEqual(['2', '2', '2']);
    expect(node.kernel.cpusetOf(`${stepPath}/user`)).toBe('0-7');
    await expect(node.services.jobs.respread(ROOT, '1')).rejects.toThrow('dry run');
    await node.reload('');
    await node.pass(3);
    expect(node.kernel.cpusOf(pid)).toBe('1');
  });
});

describe("a site's rules", () => {
  const config = `binding.default = "map_cpu:7"
    [[binding.rules]]
    user = "carol"
    default = "off"
    [[binding.rules]]
    partition = ["gpu", "big"]
    qos = "High"
    default = "map_cpu:1"
    [[binding.rules]]
    account = "physics"
    default = "map_cpu:2"`;
  const job = (partition, qos, account, user = 'alice') => ({
    SLURM_JOB_PARTITION: partition,
    SLURM_JOB_USER: user,
    ...(qos && { SLURM_JOB_QOS: qos, SLURM_JOB_ACCOUNT: account }),
  });

  test.each([
    ['the first match wins', job('big', 'high', 'physics'), '1'],
    ['every key of a rule must match', job('gpu', 'low', 'physics'), '2'],
    ['with no match the default holds', job('gpu'), '7'],
    ['a rule can exempt', job('big', 'high', 'physics', 'carol'), '0-7'],
    ["a user's request beats them", { ...job('main'), SLURM_AFFINITY_BIND: 'map_cpu:4' }, '4'],
    ['so does off', { ...job('big', 'high', 'physics'), SLURM_AFFINITY_BIND: 'off' }, '0-7'],
  ])('%s', async (_, env, cpus) => {
    const node = await fakeNode({ config });
    const { pid, outcome } = await node.launch({ env });
    expect([node.kernel.cpusOf(pid), outcome.bound]).toEqual([cpus, cpus !== '0-7']);
  });
});
