import { describe, expect, test } from 'vitest';
import { as, shellQuote, useGuest } from './guest.js';
import { RELEASES } from './targets.js';

const NODE = 'NodeName=node1 NodeAddr=127.0.0.1';

/** Installs a configuration, and gives what check says of it and what Slurm makes of it. */
async function tryOut(guest, { lines, gres = [], cgroup = [] }) {
  const write = (texts) => `printf '%s\\n' ${['#', ...texts].map(shellQuote).join(' ')}`;
  const output = await guest.run(`
    ${write(gres)} >/etc/slurm/gres.conf
    { cat /lab/.run/cgroup.conf; ${write(cgroup)}; } >/etc/slurm/cgroup.conf
    if lab-slurm ${lines.map(shellQuote).join(' ')} 2>/tmp/why; then echo true; else echo false; fi
    affinityctl check --json || true`);
  const [accepted, { findings }] = output.split('\n').map((line) => JSON.parse(line));
  return { accepted, findings };
}

describe.each(RELEASES)('Slurm $name', (target) => {
  describe.each([
    { name: 'interleaved', shape: '2x2x1', gpus: 1, parameters: '' },
    { name: 'SMT', shape: '2x2x2', gpus: 1, parameters: '' },
    {
      name: 'two NUMA nodes a socket',
      shape: '2x4x1',
      numa: 2,
      gpus: 1,
      parameters: 'numa_node_as_socket',
    },
  ])('on a machine with $name', ({ name, parameters, ...machine }) => {
    const guest = useGuest(target, machine);

    test('what conf prints brings the node up idle, and check passes it', async () => {
      // The lab's GPUs have no driver, so only gres.conf can say where they are.
      if (machine.numa) await guest.run(`sed -i 's/=0-3/=0-1/; s/=4-7/=4-5/' /etc/slurm/gres.conf`);
      const [sockets, cores, threads] = machine.shape.split('x');
      const wrong = `${NODE} CoresPerSocket=${sockets * cores} ThreadsPerCore=${threads}`;
      const conf = JSON.parse(
        await guest.run(`affinityctl conf --json --node-line '${wrong}' --reserve 3`),
      );
      expect(conf.gresConf[0]).toBe('Name=gpu File=/dev/nvidia0 Cores=0-1');
      expect(conf).toMatchObject({
        slurmdParameters: parameters,
        nodeLine: expect.stringContaining('Gres=gpu:2'),
      });
      const lines = [conf.nodeLine, ...(parameters ? [`SlurmdParameters=${parameters}`] : [])];
      expect(await tryOut(guest, { lines, gres: conf.gresConf })).toEqual({
        accepted: true,
        findings: [],
      });
    });

    if (name !== 'SMT') return;
    const SHAPE = `${NODE} Sockets=2 CoresPerSocket=2 ThreadsPerCore=2`;
    const WITH_GPUS = [`${SHAPE} RealMemory=1600 Gres=gpu:2`];
    const gpus = (...settings) =>
      settings.map((text, index) => `Name=gpu File=/dev/nvidia${index} ${text}`);

    test.each([
      ['node-line-mismatch', { lines: [`${NODE} Sockets=2 CoresPerSocket=4 ThreadsPerCore=2`] }],
      ['node-line-mismatch', { lines: [`${NODE} CPUs=8`] }],
      ['node-line-mismatch', { lines: [`${SHAPE} RealMemory=64000`] }],
      ['gres-machine-ids', { lines: WITH_GPUS, gres: gpus('Cores=0,2', 'Cores=1,3') }],
      ['gres-machine-ids', { lines: WITH_GPUS, gres: gpus('Cores=0,2,4,6', 'Cores=1,3,5,7') }],
      ['gres-count-mismatch', { lines: WITH_GPUS, gres: gpus('') }],
      ['gres-count-mismatch', { lines: WITH_GPUS, gres: gpus('Count=2', '') }],
      ['gres-count-mismatch', { lines: [`${SHAPE} Gres=gpu:1`], gres: gpus('', '') }],
      ['gres-links', { lines: WITH_GPUS, gres: gpus('Links=0,0', 'Links=0,-1') }],
      ['task-plugin', { lines: [SHAPE], cgroup: ['TaskAffinity=yes'] }],
      ...(target.release === '22.05'
        ? []
        : [['gres-socket-boundary', { lines: WITH_GPUS, gres: gpus('Cores=0', 'Cores=2-3') }]]),
    ])('check finds %s, and predicts what Slurm does: %j', async (code, setup) => {
      const { accepted, findings } = await tryOut(guest, setup);
      expect(findings.map((finding) => finding.code)).toContain(code);
      expect(
        findings.some(({ details }) => details.nodeInvalid),
        await guest.run('cat /tmp/why'),
      ).toBe(!accepted);
    });

    test('fit agrees with what sbatch accepts', async () => {
      await tryOut(guest, {
        lines: [`${SHAPE} RealMemory=1600 MemSpecLimit=100 CoreSpecCount=1 Gres=gpu:2`],
        gres: gpus('', ''),
      });
      const requests = [
        '-n6',
        '-n7',
        '-n3 --hint=nomultithread',
        '-n4 --hint=nomultithread',
        '-n4 --ntasks-per-core=1',
        '-n2 -c3',
        '-c7',
        '-n8 -O',
        '--mem=1500',
        '--mem=1501',
        '-n6 --mem-per-cpu=250',
        '-n6 --mem-per-cpu=251',
        '-n3 --hint=nomultithread --mem-per-cpu=500',
        '-n3 --hint=nomultithread --mem-per-cpu=501',
        '--exclusive --mem-per-cpu=300',
        '--gres=gpu:2 --mem-per-gpu=751',
        '--gres=gpu:3',
      ];
      const verdicts = async (command) => {
        const script = requests.map(
          (request) => `${command.replace('@', request)} >/dev/null 2>&1; echo "${request}: $?"`,
        );
        return (await guest.attempt(as('alice', script.join('\n')))).stdout;
      };
      expect(await verdicts('affinityctl fit @')).toBe(
        await verdicts('sbatch --test-only @ --wrap true'),
      );
    });
  });
});
