// Advice that only real Slurm can judge: new requests, and where a report may be written.
import { describe, expect, test } from 'vitest';
import { as, shellQuote, useGuest } from './guest.js';
import { RELEASES } from './targets.js';

const SETTINGS = ['audit.interval = 1', 'audit.idle_after = 4', 'audit.oversubscribed_after = 4'];
const SERIAL = 'OMP_NUM_THREADS=1 timeout 8 omp-spin >/dev/null 2>&1; :';

describe.each(RELEASES)('Slurm $name: advice on 2 x 4 x 1', (target) => {
  const guest = useGuest(target, {
    shape: '2x4x1',
    order: 'linear',
    setUp: `printf '%s\\n' ${SETTINGS.map(shellQuote).join(' ')} 'audit.ignore = ["interference"]' >/etc/affinityd/affinityd.toml`,
  });

  async function fixFor(options, script) {
    const output = await guest.sbatch(options, script);
    return /Next time: (.*)/.exec(output)?.[1] ?? output;
  }

  /** The job's options after the fix. */
  function followed(options, fix) {
    const [now, before = ''] = fix.split('   # in place of ');
    const kept = options.split(' ').filter((word) => !before.split(' ').includes(word));
    return [...kept, now].join(' ');
  }

  test('a job with memory by the CPU keeps its memory', async () => {
    const options = '--cpus-per-task=4 --mem-per-cpu=100M';
    const fix = await fixFor(options, SERIAL);
    expect(fix).toBe(`--cpus-per-task=1 --mem=400M   # in place of ${options}`);
    const script = `echo $SLURM_CPUS_ON_NODE $SLURM_MEM_PER_NODE; ${SERIAL}`;
    expect(await guest.sbatch(followed(options, fix), script)).toBe('1 400');
  });

  test('a script that starts none of its tasks is told to ask for one', async () => {
    const options = '--ntasks=8 --mem=100M';
    const fix = await fixFor(options, SERIAL);
    expect(fix).toBe('--ntasks=1   # in place of --ntasks=8');
    expect(await guest.sbatch(followed(options, fix), 'srun echo ran')).toBe('ran');
  });

  test.each(['mpirun.mpich -n 3', 'srun'])(
    'ranks that wait under %s are all kept',
    async (launcher) => {
      const options = '--ntasks=3 --cpus-per-task=2 --mem=300M';
      const fix = await fixFor(options, `${launcher} sleep 8`);
      expect(fix).toBe('--cpus-per-task=1   # in place of --cpus-per-task=2');
      expect(await guest.sbatch(followed(options, fix), `${launcher} echo ran`)).toBe(
        'ran\nran\nran',
      );
    },
  );

  test('too many workers get more CPUs only where the node has them', async () => {
    const workers = (count) =>
      `for _ in $(seq ${count}); do timeout 9 sha1sum /dev/zero & done; wait`;
    const options = '--cpus-per-task=2 --mem=200M';
    expect(await fixFor(options, workers(10))).toBe('start 2 workers at a time');
    const fix = await fixFor(options, workers(4));
    expect(fix).toBe('--cpus-per-task=4   # in place of --cpus-per-task=2');
    expect(await guest.sbatch(followed(options, fix), workers(4))).toBe('');
  });

  test("a job's data is never appended to, but its stderr is if it has its own", async () => {
    const submit = (files) =>
      `sbatch -QW -t5 -c4 --mem=100M ${files} --wrap ${shellQuote(`echo {}; ${SERIAL}`)}`;
    const both = `${submit('-o a.json')} & ${submit('-o b.json -e b.messages')}; wait`;
    await guest.run(as('alice', `cd; ${both}`));
    const read = (file) => guest.run(`cat /home/alice/${file}`);
    expect([await read('a.json'), await read('b.json')]).toEqual(['{}', '{}']);
    expect(await read('b.messages')).toContain('idle-cores');
  });

  test('cores that came with the node, or with the memory, are named as such', async () => {
    expect(await guest.sbatch('--exclusive -n1 --mem=100M', SERIAL)).toContain('the whole node');
    await guest.restartSlurm({ lines: ['MaxMemPerCPU=150', 'DefMemPerCPU=100'] });
    expect(await guest.sbatch('-n1 -c1 --mem=450', SERIAL)).toContain('came with its memory');
  });
});
