import { describe, expect, test } from 'vitest';
import { useGuest } from './guest.js';
import { RELEASES } from './targets.js';

describe.each(RELEASES)('Slurm $name: 20 tasks on 2 x 12 x 1', (target) => {
  const guest = useGuest(target, { shape: '2x12x1', gpus: 2 });

  test('a 12 + 8 split is found', async () => {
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
    await guest.cancelJobs();
  });
});
