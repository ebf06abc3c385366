import { describe, expect, test } from 'vitest';
import { useGuest } from './guest.js';
import { RELEASES } from './targets.js';

describe.each(RELEASES)('Slurm $name: 20 tasks on 2 x 12 x 1', (target) => {
  const guest = useGuest(target, { shape: '2x12x1', gpus: 2 });

  test('a 12 + 8 split is found, and its fix evens it', async () => {
    const id = await guest.allocate('-n20 -m block:block');
    await guest.start(`srun --jobid=${id} -n20 sh -c 'echo spinning; exec sleep 300'`, 20);
    await expect
      .poll(() => guest.job(id))
      .toMatchObject({
        cpus: '0-16,18,20,22',
        abstractCpus: '0-19',
        findings: [
          { code: 'numa-imbalance', details: { cores: '12 + 8' }, fix: '--ntasks-per-socket=10' },
        ],
      });
    const [{ fix }] = (await guest.job(id)).findings;
    await guest.cancelJobs();
    const next = await guest.allocate(`-n20 -m block:block ${fix}`);
    expect(await guest.cpuIds(next)).toEqual(['0-9,12-21']);
    await guest.start(`srun --jobid=${next} -n1 sh -c 'echo spinning; exec sleep 300'`);
    await guest.run('sleep 6');
    expect((await guest.job(next)).findings).toEqual([]);
    await guest.cancelJobs();
  });
});
