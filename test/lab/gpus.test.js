import { join } from 'node:path';
import { afterEach, describe, expect, test } from 'vitest';
import { filesOf, pciOf } from '../support/machines.js';
import { ctl } from '../support/programs.js';
import { scratch } from '../support/scratch.js';
import { as, shellQuote, useGuest } from './guest.js';
import { RELEASES } from './targets.js';

const SHOW = `bash -c 'echo $SLURM_LOCALID $AFFINITY_CPUS $AFFINITY_GPUS $CUDA_VISIBLE_DEVICES'`;
const WAIT = `sh -c 'echo spinning; exec sleep 300'`;
const TWO_GPUS = '-n2 --gres=gpu:2 --gres-flags=enforce-binding';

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

  /** A job with the first GPU of one socket and the last of the other. Slurm may give it every free core. */
  async function splitJob() {
    const fillers = [];
    while (fillers.length < 4) {
      fillers.push(await guest.allocate('-n1 -c2 --gres=gpu:1 --gres-flags=enforce-binding'));
    }
    await guest.run(`
      for id in ${fillers.join(' ')}; do scontrol -d show job $id | grep -q 'IDX:[12]' || scancel $id; done
      until [ $(squeue -h | wc -l) = 2 ]; do sleep 0.3; done`);
    return guest.allocate(TWO_GPUS);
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
    await expect
      .poll(() => guest.job(id))
      .toMatchObject({
        gpus: ['/dev/nvidia0', '/dev/nvidia3'],
        findings: [{ code: 'gpus-split', fix: '--gpus-per-socket=2 --sockets-per-node=1' }],
      });

    const [{ fix }] = (await guest.job(id)).findings;
    await guest.cancelJobs();
    const next = await guest.allocate(`${TWO_GPUS} ${fix}`);
    await guest.start(`srun --jobid=${next} -n2 ${WAIT}`, 2);
    await guest.run('sleep 5');
    expect(await guest.job(next)).toMatchObject({ gpus: { length: 2 }, findings: [] });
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

  describe('with the devices of a capture', () => {
    const NODE = 'NodeName=node1 NodeAddr=127.0.0.1 Sockets=2 CoresPerSocket=4 RealMemory=1600';
    const NEAR = ['0-3', '0-3', '4-7', '4-7'];

    /** `detected` are lines of fake_gpus.conf, which Slurm takes in place of what NVML finds. */
    async function configure({ gres, gresConf, detected, ...gpus }) {
      const archive = `node-${crypto.randomUUID()}.tar.gz`;
      const sysroot = scratch(filesOf('2x4x1', { order: 'linear', gpus: NEAR, ...gpus }));
      await ctl(['capture', '--sysroot', sysroot, join(guest.share, archive)]);
      const write = (lines, file) => `printf '%s\\n' ${lines.map(shellQuote).join(' ')} >${file}`;
      await guest.run(`
        cp /lab/${archive} /etc/affinityd/node.tar.gz
        ${write(gresConf, '/etc/slurm/gres.conf')}
        ${detected ? write(detected, '/etc/slurm/fake_gpus.conf') : 'rm -f /etc/slurm/fake_gpus.conf'}`);
      await guest.restartSlurm({ lines: [`${NODE} Gres=${gres}`] });
    }

    const OF_CAPTURE =
      '--json --sysroot /etc/affinityd/node.tar.gz --slurm-conf /etc/slurm/slurm.conf';

    /** Three jobs of one GPU each run at once, and say which files they can open. */
    async function expectIndicesToHold() {
      const job = `echo $SLURM_STEP_GPUS $(for file in /dev/nvidia?; do test -r $file && echo $file; done) >>$0
        until [ $(wc -l <$0) = 3 ] || ((SECONDS > 60)); do sleep 1; done`;
      const jobs = `list=$(mktemp)
        for _ in 1 2 3; do srun -n1 --gres=gpu:1 bash -c ${shellQuote(job)} $list & done
        wait; sort $list`;
      const { gpus } = JSON.parse(await guest.run(`affinityctl topology ${OF_CAPTURE}`));
      // A GPU that Slurm does not hand out is open to every job.
      const filesOf = (index) =>
        gpus.filter(({ slurmIndices: [own = index] }) => own === index).map(({ file }) => file);
      expect((await guest.run(as('alice', jobs))).split('\n')).toEqual(
        [0, 1, 2].map((index) => [index, ...filesOf(index).sort()].join(' ')),
      );
    }

    test("Slurm's IDX follows the node line's order of types", async () => {
      await configure({
        gres: 'gpu:a100:2,gpu:v100:1',
        gresConf: [
          'Name=gpu Type=v100 File=/dev/nvidia[0-1]',
          'Name=gpu Type=a100 File=/dev/nvidia[2-3]',
        ],
      });
      await expectIndicesToHold();
    });

    /** The third card in PCI order is for display. NVML tells of links, and /proc does not. */
    const withDisplayCard = (mode) => ({
      gres: 'gpu:a100:3',
      gresConf: [`AutoDetect=${mode}`],
      minors: [2, 3, 0, 1],
      models: [undefined, undefined, 'NVIDIA T400'],
      detected: [2, 3, 0, 1].map((minor, place) => {
        const links =
          mode === 'nvml' ? NEAR.map((_, other) => (other === place ? -1 : 0)) : '(null)';
        return `nvidia_${minor === 0 ? 't400' : 'a100'}|8|${NEAR[place]}|${links}|/dev/nvidia${minor}`;
      }),
    });

    test.skipIf(target.release === '22.05')(
      'a card that AutoDetect=nvidia drops has no IDX',
      async () => {
        await configure(withDisplayCard('nvidia'));
        await expectIndicesToHold();
      },
    );

    test('one that AutoDetect=nvml drops makes the node invalid, as check says', async () => {
      await expect(configure(withDisplayCard('nvml'))).rejects.toThrow('Invalid GRES Links');
      const { findings } = JSON.parse(
        (await guest.attempt(`affinityctl check ${OF_CAPTURE}`)).stdout,
      );
      expect(findings).toMatchObject([
        { code: 'gres-count-mismatch', details: { nodeInvalid: true } },
      ]);
    });

    test('a task is placed by the GPU that CUDA gives its number, not by the minor', async () => {
      await configure({
        gres: 'gpu:4',
        gresConf: ['Name=gpu File=/dev/nvidia[0-3]'],
        minors: [2, 3, 0, 1],
      });
      await guest.run(`
        echo 'topology.sysroot = "/etc/affinityd/node.tar.gz"' >/etc/affinityd/affinityd.toml
        systemctl restart affinityd`);
      const output = await guest.run(
        as('alice', `SLURM_AFFINITY_BIND=auto,one_gpu srun -n4 -c2 --gres=gpu:4 ${SHOW}`),
      );
      const tasks = output.split('\n').map((line) => {
        const [, cpus, gpu, ordinal] = line.split(' ');
        return [Number(ordinal), gpu, Math.floor(parseInt(cpus) / 4)];
      });
      expect(tasks.sort()).toEqual([0, 1, 2, 3].map((n) => [n, pciOf(n), n >> 1]));
    });
  });
});
