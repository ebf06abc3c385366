import { describe, expect, test } from 'vitest';
import { blocks } from '../support/documents.js';
import { useGuest } from './guest.js';
import { RELEASES } from './targets.js';

const PROGRAM = '/mnt/payload/usr/share/affinityd/health/affinity-health-check';
const OURS = 'affinityd: node has 1 of 2 CPUs';
const LOSE_A_CPU = 'echo 0 >/sys/devices/system/cpu/cpu1/online';
const GET_IT_BACK = 'echo 1 >/sys/devices/system/cpu/cpu1/online';

describe.each(RELEASES)('Slurm $name', (target) => {
  const guest = useGuest(target, { shape: '1x2x1' });
  const state = () => guest.run(`sinfo -ho '%T %E'`);
  /** As slurmd runs it, with more time for an emulated CPU. */
  const afterCheck = async (script) => {
    await guest.run(`${script}; env -i SLURMD_NODENAME=node1 AFFINITYD_TIMEOUT=60 ${PROGRAM}`);
    return state();
  };

  test("the manual's srun gathers captures that check --all reads", async () => {
    const [gather] = blocks('docs/cluster.md', 'bash', 'srun ');
    await guest.run(`cd /tmp; ${gather.replace('cpu[001-400]', 'node1')}`);
    const { stdout } = await guest.attempt(
      'affinityctl check --all --captures /tmp/captures --json',
    );
    expect(JSON.parse(stdout)).toMatchObject({ nodes: { checked: 'node1' }, findings: [] });
  });

  test("the health check leaves an admin's reason alone, with the fault and after it", async () => {
    await guest.run('scontrol update NodeName=node1 State=DRAIN Reason="bad fan"');
    expect(await afterCheck(LOSE_A_CPU)).toBe('drained bad fan');
    expect(await afterCheck(GET_IT_BACK)).toBe('drained bad fan');
    // Slurm 24.11 forgets a reason only with the next job.
    await guest.run('scontrol update NodeName=node1 State=RESUME; srun true');
  });

  test('a setting that all nodes share drains none', async () => {
    expect(await afterCheck('echo TaskAffinity=yes >>/etc/slurm/cgroup.conf')).toBe('idle none');
  });

  test('run by slurmd, it drains a node each time that it loses a CPU, and returns it to service', async () => {
    await guest.restartSlurm({
      lines: [`HealthCheckProgram=${PROGRAM}`, 'HealthCheckInterval=10'],
    });
    for (const time of ['first', 'second']) {
      await guest.run(LOSE_A_CPU);
      await expect.poll(state, { message: time }).toBe(`drained ${OURS}`);
      await guest.run(GET_IT_BACK);
      await expect.poll(state, { message: time }).toMatch(/^idle /);
    }
  });
});
