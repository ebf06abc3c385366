import { describe, expect, test } from 'vitest';
import { applyFix } from '../support/fixes.js';
import { afterFix, SHARED, siteFrom } from './sites.js';

const COUNTS = 'Sockets=2 CoresPerSocket=8 ThreadsPerCore=1';
const CLUSTER = `${SHARED}
DefMemPerCPU=1000
GresTypes=gpu
NodeName=c[1-4] ${COUNTS} RealMemory=64000 Features=old
NodeName=f[1-2] Sockets=2 CoresPerSocket=16 RealMemory=512000 Features=new
NodeName=g[1-2] ${COUNTS} RealMemory=128000 Gres=gpu:a100:4
NodeName=planned CPUs=512 RealMemory=4000000 State=FUTURE
PartitionName=cpu Nodes=c[1-4] Default=YES MaxTime=60
PartitionName=all Nodes=c[1-4],f[1-2],planned
PartitionName=gpu Nodes=g[1-2]
PartitionName=old Nodes=f[1-2] State=INACTIVE`;
const cluster = await siteFrom(CLUSTER);
const fixesOf = ({ fixes }) => fixes.map(({ fix }) => fix);
const oneNode = (settings, line = `${COUNTS} RealMemory=7900`, partition = '', more = {}) =>
  siteFrom(
    `${settings}\nNodeName=n1 ${line}\nPartitionName=p Nodes=ALL Default=YES ${partition}`,
    more,
  );

describe('partitions and kinds of node', () => {
  test('a job goes to the default partition, and learns of those where it can run', () => {
    expect(cluster.fit('--gpus-per-node=1')).toMatchObject({
      fits: false,
      partition: 'cpu',
      findings: [{ code: 'gpus-exceed-node', fix: '--partition=gpu' }],
      fixes: [{ fix: '--partition=gpu', keepsWork: true }],
      fitsIn: ['gpu'],
    });
  });

  test.each([
    ['-p all -c24', { 'c[1-4]': false, 'f[1-2]': true }],
    ['-p all -C old', { 'c[1-4]': true }],
    ['-p all -w f1', { 'f[1-2]': true }],
    ['-p cpu,gpu --gres=gpu:1', { 'g[1-2]': true }],
  ])('%s is tried on each kind that it may get', (options, kinds) => {
    const said = cluster.fit(options);
    expect(said.fits).toBe(true);
    expect(Object.fromEntries(said.kinds.map(({ nodes, fits }) => [nodes, fits]))).toEqual(kinds);
  });

  test.each([
    ['-N6', true],
    ['-N7', false],
    ['-n128', true],
    ['-n129', false],
    ['-N3 -n80', true],
    ['-N3 -n81', false],
    ['-N3 --mem=100G', false],
    ['-w c1,f1 -c24', false],
    ['-C old -c24', false],
    ['-x f[1-2] -c24', false],
  ])('on several kinds together, %s fits: %s', (options, fits) => {
    expect(cluster.fit(`-p all ${options}`).fits).toBe(fits);
  });

  test.each([
    ['-p gpus --gpus=1', 'did you mean gpu?', '--partition=gpu'],
    ['-p old', 'State=INACTIVE', '--partition=cpu'],
  ])('%s is sent elsewhere', (options, words, fix) => {
    expect(cluster.fit(options).findings).toMatchObject([
      { message: expect.stringContaining(words), fix },
    ]);
  });

  test('under EnforcePartLimits=ALL, a job must be within the limits of each partition that it names', async () => {
    const site = await siteFrom(`${CLUSTER}\nEnforcePartLimits=ALL`);
    const job = '--partition=cpu,all --time=90';
    expect([cluster.fit(job).fits, fixesOf(site.fit(job))[0]]).toEqual([true, '--partition=all']);
  });

  test('without a default partition, a job must name one', async () => {
    const site = await siteFrom(CLUSTER.replace(' Default=YES', ''));
    expect(site.fit('-n1')).toMatchObject({ fits: false, fitsIn: ['cpu', 'all', 'gpu'] });
  });
});

describe('fixes', () => {
  test.each([
    ['--nodes=1 --ntasks=32', ['--partition=all', '--nodes=2']],
    ['--nodes=1 --ntasks-per-node=48 --mem=150G', ['--nodes=3 --ntasks-per-node=16 --mem=51200']],
    ['--partition=gpu --nodes=1 --ntasks=8 --gres=gpu:8', ['--nodes=2 --gres=gpu:4']],
    ['--gres=gpu:h100:2', ['--partition=gpu --gres=gpu:2']],
    ['--time=90', ['--partition=all', '--partition=gpu']],
    ['--mem=200G', ['--partition=all']],
    ['--nodes=8 --ntasks=8', ['--nodes=4']],
  ])('%s keeps its work', (options, fixes) => {
    const said = cluster.fit(options);
    expect(fixesOf(said)).toEqual(fixes);
    for (const fix of fixes) expect(cluster.fit(afterFix(options, fix)).fits).toBe(true);
  });

  test.each([
    ['--mem=1T', '--partition=all --mem=512000', '512000 MiB in place of 1048576'],
    [
      '--nodes=1 --ntasks=200',
      '--partition=all --nodes=6 --ntasks=128',
      '128 tasks in place of 200',
    ],
    ['--gres=gpu:8', '--partition=gpu --gres=gpu:4', '4 GPUs in place of 8'],
  ])('%s cannot, and is told what it loses', (options, fix, leaves) => {
    expect(cluster.fit(options).fixes[0]).toEqual({ fix, keepsWork: false, leaves });
  });

  test('a job is never told to do without GPUs', async () => {
    const { fixes, findings } = (await oneNode(SHARED)).fit('--gpus-per-node=1');
    expect({ fixes, findings }).toMatchObject({
      fixes: [],
      findings: [{ fix: expect.stringMatching(/^# no/) }],
    });
  });

  const FULL = `${COUNTS} RealMemory=7900`;
  test.each([
    ['RealMemory', SHARED, COUNTS, '--mem=1G'],
    ['RealMemory', `${SHARED}\nDefMemPerCPU=500`, COUNTS, '-n1'],
    ['RealMemory', 'SelectType=select/cons_tres\nSelectTypeParameters=CR_Core', COUNTS, '--mem=1G'],
    ['GresTypes', SHARED, `${FULL} Gres=gpu:2`, '--gres=gpu:1'],
    ['GresTypes', `${SHARED}\nGresTypes=gpu`, `${FULL} Gres=gpu:2,shard:8`, '--gres=shard:1'],
    ['Gres', `${SHARED}\nGresTypes=gpu`, FULL, '--gpus=1'],
    ['slurmd -C', SHARED, 'RealMemory=7900', '-c4'],
  ])(
    "the site's missing %s is named, with no way round it",
    async (key, settings, line, options) => {
      const site = await oneNode(settings, line, '', {
        gresConf: 'Name=gpu File=/dev/nvidia[0-1]',
      });
      expect(site.fit(options)).toMatchObject({
        fixes: [],
        findings: [
          {
            file: 'slurm.conf',
            line: settings.split('\n').length + 1,
            message: expect.stringContaining("The fault is the site's"),
            fix: expect.stringMatching(`^# ask an admin to .*${key}`),
          },
        ],
      });
    },
  );
});

describe('what a job holds', () => {
  const DEFAULT = `${SHARED}\nDefMemPerCPU=100`;
  test.each([
    [SHARED, '', '-n1', { memoryMiB: 7900, jobsPerNode: 1 }, 'no DefMemPerCPU'],
    [
      DEFAULT,
      'MaxMemPerCPU=150',
      '-n1 -c1 --mem=450',
      { cpus: 3, jobsPerNode: 5 },
      'MaxMemPerCPU=150',
    ],
    [
      DEFAULT,
      'MaxMemPerCPU=150',
      '-n2 --mem-per-cpu=300',
      { cpus: 4, jobsPerNode: 4 },
      'MaxMemPerCPU=150',
    ],
    ...['OverSubscribe=EXCLUSIVE', 'Exclusive=NODE', 'Exclusive=TOPO'].map((setting) => [
      DEFAULT,
      setting,
      '-n1',
      { cpus: 16, jobsPerNode: 1 },
      setting,
    ]),
    [DEFAULT, 'Exclusive=node OverSubscribe=FORCE:2', '-n1', { jobsPerNode: 1 }, 'Exclusive=NODE'],
    [DEFAULT, 'Exclusive=USER', '-n2', { cpus: 2, jobsPerNode: 8 }],
    ['SelectType=select/linear', '', '-n1', { cpus: 16, jobsPerNode: 1 }, 'select/linear'],
    ['SelectTypeParameters=CR_Socket', '', '-n1', { cpus: 8, jobsPerNode: 2 }, 'whole sockets'],
    [DEFAULT, '', '-n4 --mem=3000', { cpus: 4, jobsPerNode: 2 }],
    [DEFAULT, 'OverSubscribe=FORCE:2', '-n8', { jobsPerNode: 4 }],
    [DEFAULT, '', '--exclusive', { jobsPerNode: 1 }],
  ])('%j %s %s', async (settings, partition, options, holds, note) => {
    expect((await oneNode(settings, undefined, partition)).fit(options)).toMatchObject({
      ...holds,
      fits: true,
      notes: note ? [expect.stringContaining(note)] : [],
    });
  });

  test.each([
    ['24.11', 'ExclusiveTopo=YES', 2],
    ['26.05', 'ExclusiveTopo=YES', 16],
    ['26.05', 'ExclusiveTopo=true', 16],
  ])('under Slurm %s, %s gives a job of two tasks %i CPUs', async (version, setting, cpus) => {
    const site = await oneNode(DEFAULT, undefined, setting, { version });
    expect(site.fit('-n2')).toMatchObject({ cpus });
  });

  test('under MaxMemPerCPU, the memory that it takes for lack of a default brings CPUs too', async () => {
    const site = await oneNode(SHARED, undefined, 'MaxMemPerCPU=1000');
    expect(site.fit('-n1')).toMatchObject({ cpus: 8, memoryMiB: 7900, partial: false });
  });

  test('--ntasks wins over --ntasks-per-node', () => {
    const said = cluster.fit('-p gpu --ntasks=1 --ntasks-per-node=2 --gres=gpu:2');
    expect(said.arithmetic[0]).toMatch(/^1 task /);
    expect(said).toMatchObject({ jobsPerNode: 2, notes: [expect.stringContaining('only 1 task')] });
  });
});

describe('plain jobs, for check', () => {
  test.each([
    [SHARED, 'one-job-per-node', 'DefMemPerCPU=493'],
    [`${SHARED}\nDefMemPerNode=4000`, 'one-job-per-node', 'DefMemPerCPU=493'],
    [`${SHARED}\nDefMemPerNode=64000`, 'plain-job-refused', 'DefMemPerCPU=493'],
    [`${SHARED}\nDefMemPerNode=UNLIMITED`, 'plain-job-refused', 'DefMemPerCPU=493'],
    [`${SHARED}\nDefMemPerCPU=8000`, 'plain-job-refused', 'DefMemPerCPU=493'],
    ['DefMemPerCPU=100', 'one-job-per-node', 'SelectType=select/cons_tres'],
  ])('%j is %s, until its fix', async (settings, code, fix) => {
    const conf = `${settings}\nNodeName=n1 ${COUNTS} RealMemory=7900\nPartitionName=p Nodes=ALL Default=YES`;
    const site = await siteFrom(conf, { version: '22.05' });
    const findings = site.check();
    expect(findings).toMatchObject([{ code, fix }]);
    expect(site.fit('').fits).toBe(code === 'one-job-per-node');
    const { files } = applyFix({ 'slurm.conf': conf }, findings[0]);
    const fixed = await siteFrom(files['slurm.conf'], { version: '22.05' });
    expect([fixed.check(), fixed.fit('').jobsPerNode]).toEqual([[], 16]);
  });

  test('a default for the cluster suits its poorest node', async () => {
    const site = await siteFrom(CLUSTER.replace('DefMemPerCPU=1000', 'DefMemPerNode=100000'));
    expect(site.check()).toMatchObject([
      {
        code: 'plain-job-refused',
        message: expect.stringContaining('c[1-4] in partition cpu, all'),
        fix: 'DefMemPerCPU=4000',
      },
      { code: 'one-job-per-node', message: expect.stringContaining('g[1-2]') },
    ]);
  });

  test('partitions that share the lack of a default get one fix, within the limits of each', async () => {
    const site = await oneNode(`${SHARED}\nPartitionName=small Nodes=ALL MaxMemPerNode=4800`);
    expect(site.check()).toMatchObject([
      { code: 'plain-job-refused', fix: 'DefMemPerCPU=300' },
      { code: 'one-job-per-node', fix: 'DefMemPerCPU=300' },
    ]);
    expect(site.fit('-p small').findings).toMatchObject([{ line: 3, fix: '--partition=p' }]);
  });

  test('a partition that is made exclusive is no fault', async () => {
    expect((await oneNode(SHARED, undefined, 'OverSubscribe=EXCLUSIVE')).check()).toEqual([]);
  });

  test("a default that is too high is the site's fault, and --mem gets round it", async () => {
    const site = await oneNode(`${SHARED}\nDefMemPerNode=64000`);
    expect(site.fit('-n4').findings).toMatchObject([{ line: 3, fix: '--mem=1975' }]);
  });
});

test.each([
  ['--contiguous', '--contiguous'],
  ['--prefer=new', '--prefer'],
  ['-p all -N2 -C old*1&new*1', '--constraint'],
])('%s is named as not counted', (options, what) => {
  const { partial, notChecked } = cluster.fit(options);
  expect([partial, notChecked[0].what]).toEqual([true, what]);
});

test('the nodes that a partition names and slurm.conf lacks are named', () => {
  expect(cluster.fit('-p all').notChecked[0].what).toBe('The nodes "planned"');
});

test('an array must end below MaxArraySize', () => {
  const fits = (array) => cluster.fit(`--array=${array}`).fits;
  expect(['0-1000%5', '1-1001', '0-1001:2', '7,2000'].map(fits)).toEqual([
    true,
    false,
    true,
    false,
  ]);
});

test.each([
  ['#SBATCH -n 2\n#SBATCH --mem=1.5G', 'job.sh:3: --mem must be'],
  ['#SBATCH --mem=1\n\n#SBATCH --mem-per-cpu=1', 'job.sh:4: --mem and --mem-per-cpu exclude'],
  ['#SBATCH --gpus-per-socket=1', 'job.sh:2: --gpus-per-socket needs'],
  ['#SBATCH --gres=gpus:1', 'job.sh:2: --gres: GresTypes'],
])('%j is refused with its line', (body, cause) => {
  expect(() => cluster.fit('', body)).toThrow(cause);
});
