// The guest is the login node. Each of its two slurmds has a daemon that only it can reach.
import { beforeAll, describe, expect, test } from 'vitest';
import { as, useGuest } from './guest.js';
import { RELEASES } from './targets.js';

const SETTINGS = `
binding.default = "auto"
report.default = "always"
audit.pile_up_after = 2
# The two nodes and the login node really have the same CPUs.
audit.ignore = ["interference"]`;

describe.each(RELEASES)('a login node under Slurm $name', (target) => {
  const guest = useGuest(target, { shape: '2x2x1', order: 'linear' });
  const ctl = (user, words) => guest.attempt(as(user, `AFFINITY_TIMEOUT=90 affinityctl ${words}`));
  const json = async (user, words) => {
    const { stdout, stderr } = await ctl(user, `${words} --json`);
    expect(stderr).toBe('');
    return JSON.parse(stdout);
  };
  const onNode = (node, path) => guest.run(`curl -sS --unix-socket /run/${node}/api.sock x${path}`);
  const launches = async () =>
    (await onNode('node2', '/metrics')).match(/^affinityd_bindings_total.*"bound".*/gm);
  let job;

  beforeAll(async () => {
    await guest.startTwoDaemons(SETTINGS);
    // Only the second node piles its threads up. The job's own step has all of its CPUs and memory.
    const task = `[ $SLURM_NODEID = 0 ] && exec sleep 900
      OMP_NUM_THREADS=2 exec taskset -c 0 omp-spin`;
    await guest.run(`cat >/tmp/task <<'END'\n${task}\nEND`);
    const submit = `sbatch --parsable -a5 -N2 -c2 --mem=200 -o /tmp/out --wrap 'srun -c2 sh /tmp/task'`;
    job = await guest.run(as('alice', submit));
  });

  test("a running job's nodes are summed, by a step that is neither bound nor reported", async () => {
    await expect.poll(() => onNode('node2', '/v1/findings')).toContain('pile-up');
    const before = await launches();
    const live = await json('alice', `job ${job}_5`);
    expect(live).toMatchObject({
      id: job,
      user: 'alice',
      nodes: [{ node: 'node1' }, { node: 'node2' }],
      findings: [{ code: 'pile-up', node: 'node2' }],
    });
    for (const time of ['allocatedCpuSeconds', 'usedCpuSeconds', 'lostCpuSeconds']) {
      expect(live.usage[time]).toBeCloseTo(live.nodes[0].usage[time] + live.nodes[1].usage[time]);
    }
    expect(live.nodes[1].usage.usedCpuSeconds).toBeGreaterThan(1);

    // As from a shell inside another job.
    const strays = 'SLURM_JOB_ID=99 SLURM_NTASKS=64 SLURM_AFFINITY_BIND=strict,map_cpu:77';
    const text = await guest.transcript(`${strays} affinityctl job ${job}`);
    expect(text).toMatch(/running on 2 nodes[^]*\(all\)[^]*pile-up[^]*That is on node2\./);
    expect(await launches()).toEqual(before);
    // srun returns before Slurm has removed the step's cgroup.
    const steps = async () => JSON.parse(await onNode('node2', `/v1/jobs/${job}`)).steps;
    await expect.poll(steps).toMatchObject([{ name: '0' }]);
  });

  test('jobs lists it for its owner and root, and nobody else reaches it', async () => {
    for (const user of ['alice', 'root']) {
      expect((await ctl(user, 'jobs')).stdout).toMatch(/_5 +alice +running +node\[1-2] .* pile-up/);
    }
    expect(await json('bob', 'jobs')).toEqual({ jobs: [] });
    expect(await ctl('bob', `job ${job}`)).toMatchObject({
      status: 1,
      stderr: `affinityctl: job ${job} is another user's\n`,
    });
  });

  test('its pile-up can be spread from here', async () => {
    expect((await json('alice', `job ${job} --respread`)).moves).toMatchObject([{ node: 'node2' }]);
  });

  test('one node is shown in full, and one whose daemon is away is named', async () => {
    expect((await ctl('alice', `job ${job} --node node2`)).stdout).toMatch(
      /^On node2:[^]*omp-spin/,
    );
    await guest.run('systemctl stop affinityd-node1');
    expect(await ctl('alice', `job ${job}`)).toMatchObject({
      status: 2,
      stdout: expect.stringMatching(/on 1 node:\n.*\n +node2 /),
      stderr: expect.stringMatching(/^Left out: node1: cannot reach affinityd/),
    });
  });

  test('the job is still told of its finding, and at its end the login node says where', async () => {
    await guest.run('pkill -u alice -x sleep; pkill -u alice -x omp-spin');
    await expect.poll(() => guest.run('squeue -h')).toBe('');
    expect(await guest.run('cat /tmp/out')).toMatch(/affinityd: .*node2.*pile-up/);
    const { status, stderr } = await ctl('alice', `job ${job}`);
    expect([status, stderr]).toEqual([1, expect.stringContaining(`job ${job} has ended`)]);
    const advice = /run: (.*)/.exec(stderr)[1].replace('node1', 'node2');
    expect(await guest.transcript(advice)).toContain('pile-up');
  });
});
