import { afterEach, describe, expect, test } from 'vitest';
import { as, useGuest } from './guest.js';
import { RELEASES } from './targets.js';

const SHOW = `bash -c 'echo $SLURM_LOCALID $AFFINITY_CPUS $AFFINITY_GPUS $CUDA_VISIBLE_DEVICES'`;
const WAIT = `sh -c 'echo spinning; exec sleep 300'`;

// CPUs 0-3 and GPUs 0-1 are on socket 0.
describe.each(RELEASES)('Slurm $name: GPUs on 2 x 4 x 1', (target) => {
  const guest = useGuest(target, { shape: '2x4x1', order: 'linear', gpus: 2 });
  afterEach(() => guest.cancelJobs());

  const placed = async (spec, options) => {
    const output = await guest.run(
      as('alice', `SLURM_AFFINITY_BIND=${spec} srun ${options} ${SHOW} | sort`),
    );
    return output.split('\n').map((line) => {
      const [, cpus, gpu, visible] = line.split(' ');
      return { socket: Math.floor(parseInt(cpus) / 4), gpu: Number(gpu.at(-1)), visible };
    });
  };

  /** A job with the first GPU of one socket and the last of the other. */
  async function splitJob() {
    const fillers = [];
    while (fillers.length < 4) {
      fillers.push(await guest.allocate('-n1 --gres=gpu:1 --gres-flags=enforce-binding'));
    }
    await guest.run(`
      for id in ${fillers.join(' ')}; do scontrol -d show job $id | grep -q 'IDX:[12]' || scancel $id; done
      until [ $(squeue -h | wc -l) = 2 ]; do sleep 0.3; done`);
    return guest.allocate('-n2 --gres=gpu:2 --gres-flags=enforce-binding');
  }

  test('a job whose GPUs are split is told so, and auto pairs each GPU with a near CPU', async () => {
    const id = await splitJob();
    const inJob = `--jobid=${id} -n2`;
    expect(await placed('auto', inJob)).toEqual([
      { socket: 0, gpu: 0, visible: '0,1' },
      { socket: 1, gpu: 3, visible: '0,1' },
    ]);
    // Here Slurm fixes the pairing, and its SLURM_STEP_GPUS names the wrong device.
    expect(await placed('auto', `${inJob} --gpu-bind=map_gpu:1,0`)).toEqual([
      { socket: 1, gpu: 3, visible: '0' },
      { socket: 0, gpu: 0, visible: '0' },
    ]);

    await guest.start(`SLURM_AFFINITY_BIND=auto,one_gpu srun ${inJob} ${WAIT}`, 2);
    await guest.run('sleep 5');
    expect(await guest.job(id)).toMatchObject({
      gpus: ['/dev/nvidia0', '/dev/nvidia3'],
      findings: [{ code: 'gpus-split', fix: '--gpus-per-socket=2 --sockets-per-node=1' }],
    });
  });

  test.each(['yes', 'no'])(
    'with ConstrainDevices=%s, a task across from its GPU is found',
    async (setting) => {
      if (setting === 'no') await guest.restartSlurm({ cgroupConf: 'ConstrainCores=yes' });
      const id = await guest.allocate('-n4 -c2 --gpus-per-task=1');
      const step = `--jobid=${id} -n4 -c2 --gpus-per-task=1`;
      const tasks = await placed('auto', step);
      expect(tasks.map(({ gpu }) => gpu).sort()).toEqual([0, 1, 2, 3]);
      expect(tasks.map(({ socket }) => socket)).toEqual(tasks.map(({ gpu }) => gpu >> 1));

      await guest.start(`srun ${step} --cpu-bind=mask_cpu:0xf ${WAIT}`, 4);
      const far = async () =>
        (await guest.job(id)).findings
          .map(({ code, severity, details }) => [code, severity, details.gpu])
          .sort();
      await expect.poll(far).toEqual([
        ['gpu-far', 'warning', '/dev/nvidia2'],
        ['gpu-far', 'warning', '/dev/nvidia3'],
      ]);
    },
  );
});
