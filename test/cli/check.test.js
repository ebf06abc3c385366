import { writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { CPU_FOLDER, driFiles, pciFiles, pciOf } from '../support/machines.js';
import { ctl, ctlJson } from '../support/programs.js';
import { scratch } from '../support/scratch.js';
import { COUNTS, HOST_BRIDGE, NEAR, site, SOUND } from '../support/site.js';

const withGres = (gres, nodes = 'n2') => `NodeName=${nodes} ${COUNTS} Gres=${gres}`;
const LISTED = 'Name=gpu File=/dev/nvidia[0-1]';
const findingsOf = async (node) => (await node.ask('check')).findings;

describe('GPUs that are not there', () => {
  const driverless = Object.assign(
    {},
    ...NEAR.map((cpus, index) => pciFiles(pciOf(index), { cpus })),
  );
  test.each([
    [LISTED, HOST_BRIDGE, 'The node has no GPU'],
    ['AutoDetect=nvml', HOST_BRIDGE, 'the node has no GPU'],
    [LISTED, driverless, 'No driver is loaded for 2 GPUs'],
    ['AutoDetect=nvml', driverless, 'no driver is loaded for 2 GPUs'],
  ])('%s: %#', async (gres, files, cause) => {
    const node = site({ slurm: withGres('gpu:2'), gres, files });
    expect(await findingsOf(node)).toMatchObject([
      {
        severity: 'error',
        message: expect.stringContaining(cause),
        details: { nodeInvalid: true },
      },
    ]);
    expect((await node.run('check', '--reason')).stdout).toBe('affinityd: node has 0 of 2 GPUs\n');
  });

  test.each([LISTED, 'AutoDetect=nvml'])(
    'a source with no devices leaves %s open',
    async (gres) => {
      const { status, stdout } = await site({ slurm: withGres('gpu:2'), gres }).run('check');
      expect(status).toBe(0);
      expect(stdout).toMatch(/0 findings; GPUs not checked[^]*Not checked:\n {2}- GPUs: /);
    },
  );

  test('on the node itself, the files are looked for', async () => {
    const folder = scratch({
      'gres.conf': 'Name=gpu File=/dev/null\nName=gpu File=/dev/no-such-gpu',
    });
    const { findings } = await ctlJson(['check', '--gres-conf', join(folder, 'gres.conf')]);
    expect(findings).toMatchObject([{ line: 2, message: expect.stringContaining('no-such-gpu') }]);
  });
});

test.each([
  ['gpu:h100:2', 'AutoDetect=nvml', '24.11', 'nvidia_a100'],
  ['gpu:a100:2', LISTED, '24.11', 'gres.conf yields gpu:2'],
  ['gpu:2', 'AutoDetect=rsmi', '24.11', 'AutoDetect=rsmi finds none'],
  ['gpu:2', 'AutoDetect=nvidia', '24.05', 'has no AutoDetect="nvidia"'],
  ['gpu:2', 'Name=gpu Count=2', '24.11', 'a GPU needs a File'],
  ['gpu:2,shard:8', `${LISTED}\nName=shard Count=4`, '24.11', 'gres.conf yields 4'],
])('Slurm drops the GPUs of Gres=%s with %j', async (promised, gres, version, cause) => {
  const node = site({ slurm: withGres(promised), gres, version, gpus: NEAR });
  const findings = await findingsOf(node);
  expect(findings).toMatchObject([{ severity: 'error', message: expect.stringContaining(cause) }]);
  expect(await findingsOf(node.fixed(findings[0]))).toEqual([]);
});

test.each([
  [
    `AutoDetect=rsmi\nName=gpu File=/dev/dri/renderD128 Links=-1,0\nName=gpu File=/dev/dri/renderD129 Links=0,-1`,
  ],
  ['Name=gpu File=/dev/dri/card[0-1]'],
  ['Name=gpu File=/dev/dri/card[1-2]'],
])('Slurm takes %j for AMD GPUs', async (gres) => {
  const node = site({ slurm: withGres('gpu:2'), gres, files: driFiles('amd', NEAR) });
  expect(await findingsOf(node)).toEqual([]);
});

test('under CR_CPU, a line may have only CPUs', async () => {
  const slurm = 'SelectTypeParameters=CR_CPU\nNodeName=n2 CPUs=16 RealMemory=2000';
  expect(await findingsOf(site({ slurm }))).toEqual([]);
});

test.each(['CPUs=96', 'Sockets=96', 'CPUs=96 Sockets=96 CoresPerSocket=1 ThreadsPerCore=1'])(
  'under CR_CPU too, %s hides the sockets of 2 x 48 x 1',
  async (counts) => {
    const slurm = `SelectTypeParameters=CR_CPU\nNodeName=n2 ${counts} RealMemory=2000`;
    const node = site({ slurm, shape: '2x48x1' });
    const findings = await findingsOf(node);
    expect(findings).toMatchObject([{ code: 'node-line-mismatch' }]);
    expect(await findingsOf(node.fixed(findings[0]))).toEqual([]);
  },
);

test('GPUs that are not fenced get a warning', async () => {
  const node = site({
    slurm: withGres('gpu:2'),
    gres: LISTED,
    gpus: NEAR,
    cgroup: 'ConstrainDevices=no',
  });
  const findings = await findingsOf(node);
  expect(findings).toMatchObject([{ severity: 'warning', line: 3, fix: 'ConstrainDevices=yes' }]);
  expect(await findingsOf(node.fixed(findings[0]))).toEqual([]);
  expect(await findingsOf(site({ cgroup: 'ConstrainDevices=no' }))).toEqual([]);
});

test.each([
  ['', 'one-job-per-node', 1, 0],
  ['DefMemPerNode=64000', 'plain-job-refused', 0, 1],
])('check and fit agree on a plain job under %j', async (setting, code, jobsPerNode, status) => {
  const slurm = `SelectTypeParameters=CR_Core_Memory ${setting}\nNodeName=n2 ${COUNTS}`;
  const node = site({ slurm });
  expect(await node.ask('check')).toMatchObject({
    findings: [{ code }],
    plainJobs: [{ jobsPerNode }],
  });
  expect([(await node.run('check')).status, (await node.run('fit')).status]).toEqual([
    status,
    status,
  ]);
});

describe('a source that lists no devices', () => {
  test.each([
    [`NodeName=n2 ${COUNTS}`, 0],
    [withGres('gpu:1'), 1],
    [withGres('gpu:4'), 1],
    [withGres('gpu:a100:2'), 1],
  ])(
    'beside a shared gres.conf, %s gets no fix that adds or deletes GPUs',
    async (slurm, findings) => {
      const node = site({ slurm, gres: LISTED });
      const fixes = (await findingsOf(node)).map(({ fix }) => fix);
      expect(fixes).toEqual(Array(findings).fill(expect.stringMatching(/^affinityctl conf .*$/)));
      expect((await node.ask('conf')).changes).toEqual([]);
    },
  );
});

test.each([
  [
    'files that no driver has made',
    { files: { ...HOST_BRIDGE, 'dev/null': '', 'dev/nvidia0': '', 'dev/nvidia1': '' } },
    [],
  ],
  [
    'a file that is missing',
    { gpus: NEAR, files: { 'dev/null': '', 'dev/nvidia0': '' } },
    ['has not made its files'],
  ],
  ['a GPU that has fallen off the bus', { gpus: NEAR }, ['fell off the bus']],
])('a capture keeps %s', async (name, hardware, words) => {
  const node = site({ slurm: withGres('gpu:2'), gres: LISTED, ...hardware });
  if (name.endsWith('bus')) {
    writeFileSync(join(node.cwd, `sys/bus/pci/devices/${pciOf(1)}/config`), Buffer.alloc(64, 0xff));
  }
  await ctl(['capture', '--sysroot', '.', 'n2.tar.gz'], { cwd: node.cwd });
  const live = await node.ask('check');
  expect(live.findings.map(({ message }) => message)).toEqual(
    words.map((one) => expect.stringContaining(one)),
  );
  expect(await node.ask('check', '--sysroot', 'n2.tar.gz')).toEqual(live);
});

describe('whether Slurm calls affinityd', () => {
  const withLines = (lines) => site({ raw: { 'slurm.conf': `${lines}\nNodeName=n2 ${COUNTS}` } });
  test.each([
    [SOUND, true, 0],
    ['', false, 1],
    ['TaskProlog=/dev/null', false, 1],
    ['TaskProlog=/no/such/script', null, 2],
  ])('with %j is %s', async (lines, wired, status) => {
    const node = withLines(lines);
    expect((await node.ask('check')).wired).toBe(wired);
    expect((await node.run('check', '--wired')).status).toBe(status);
  });

  test.each([
    ['', true],
    ['PrologFlags=Alloc', true],
    ['PrologFlags=alloc,contain', false],
    ['PrologFlags=X11', false],
  ])('with %j, check and setup say that jobs without a step are hidden: %s', async (line, says) => {
    const { run, cwd } = withLines(`${SOUND}\n${line}`);
    const answers = [
      await run('check'),
      await ctl(['setup', '--slurm-conf', 'slurm.conf'], { cwd }),
    ];
    expect(answers.map(({ stdout }) => stdout.includes('PrologFlags=Contain'))).toEqual([
      says,
      says,
    ]);
  });
});

describe('removed settings', () => {
  const line = (text) => ({ slurm: `${text}\nNodeName=n2 ${COUNTS}` });
  test.each([
    [
      line('SelectType=select/cons_res\nGresTypes=gpu'),
      '23.02',
      '23.11',
      'SelectType=select/cons_tres',
    ],
    [
      { cgroup: 'CgroupReleaseAgentDir="/etc/slurm/cgroup"' },
      '21.08',
      '22.05',
      '# CgroupReleaseAgentDir',
    ],
    [{ cgroup: 'constrainkmemspace = no' }, '23.02', '23.11', '# constrainkmemspace'],
    [line('AccountingStoreJobComment=YES'), '20.11', '21.08', 'AccountingStoreFlags=job_comment'],
    [line('JobSubmitPlugins=lua,job_submit/cray_aries'), '23.11', '24.05', 'JobSubmitPlugins=lua'],
  ])('%j works in %s and not in %s', async (files, before, version, fix) => {
    expect(await findingsOf(site({ ...files, version: before }))).not.toContainEqual(
      expect.objectContaining({ code: 'setting-removed' }),
    );
    const node = site({ ...files, version });
    const [finding] = await findingsOf(node);
    expect(finding).toMatchObject({
      code: 'setting-removed',
      severity: 'error',
      fix: expect.stringContaining(fix),
    });
    expect(await findingsOf(node.fixed(finding))).not.toContainEqual(
      expect.objectContaining({ severity: 'error' }),
    );
  });

  test('a misspelt key is named, but not for a release that is newer than we know', async () => {
    expect(await findingsOf(site(line('SlurmdTimeot=300')))).toMatchObject([
      { code: 'setting-unknown', line: 4, fix: 'SlurmdTimeout=300' },
    ]);
    const { findings, notChecked } = await site({ ...line('Novelty=1'), version: '27.05' }).ask(
      'check',
    );
    expect(findings).toEqual([]);
    expect(notChecked[0]).toEqual({
      what: 'What Slurm 27.05 changed',
      why: expect.stringContaining('26.05'),
    });
  });
});

test('without RealMemory, Slurm reads 1 MiB', async () => {
  const node = site({ slurm: 'NodeName=n2 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2' });
  const findings = await findingsOf(node);
  expect(findings).toMatchObject([
    { severity: 'warning', message: expect.stringContaining('reads 1 MiB') },
  ]);
  expect((await node.ask('fit', '--mem=1G')).fits).toBe(false);
  expect((await node.fixed(findings[0]).ask('fit', '--mem=1G')).fits).toBe(true);
});

describe('one odd node of many', () => {
  const slurm = withGres('gpu:2', 'n[1-400]');
  const gres = 'NodeName=n[1-400] Name=gpu File=/dev/nvidia[0-1]';

  test.each([
    ['SMT off in its firmware', { shape: '2x4x1', gpus: ['0-3', '4-7'] }, 'ThreadsPerCore=1'],
    ['a lost GPU', { gpus: NEAR.slice(0, 1) }, 'Gres=gpu:1'],
  ])('with %s, it gets a line of its own', async (_, hardware, own) => {
    const node = site({ slurm, gres, ...hardware });
    const [finding] = await findingsOf(node);
    expect(finding.fix).toContain('The line is shared: mend n2');
    const fixed = node.fixed(finding);
    expect(await findingsOf(fixed)).toEqual([]);
    expect(fixed.read('slurm.conf')).toContain(withGres('gpu:2', 'n[1,3-400]'));
    expect(fixed.read('slurm.conf')).toMatch(new RegExp(`^NodeName=n2 .*${own}`, 'm'));
    expect(fixed.read('gres.conf')).toMatch(
      /^NodeName=n\[1(-|,3-)400] Name=gpu File=\/dev\/nvidia\[0-1]$/m,
    );
  });

  const offline = range(8).map((cpu) => [`${CPU_FOLDER}/cpu${cpu + 8}/online`, 0]);
  test.each([
    [{ shape: '2x4x1', files: Object.fromEntries(offline) }, 'smt/control'],
    [{ files: { [`${CPU_FOLDER}/online`]: '0-14' } }, 'chcpu --enable 15'],
  ])('CPUs that are only switched off are switched on: %#', async (hardware, command) => {
    const node = site({ slurm: `NodeName=n[1-400] ${COUNTS}`, ...hardware });
    expect((await findingsOf(node))[0].fix).toContain(command);
    expect((await node.ask('conf')).changes).toEqual([]);
  });
});

test.each(['check', 'conf'])(
  "%s does not judge another node by this host's hardware",
  async (command) => {
    const host = hostname().replace(/\..*/, '');
    const conf = join(
      scratch({ conf: `NodeName=gpu[01-02] NodeHostname=other,${host} CPUs=1` }),
      'conf',
    );
    const about = (node, ...more) => ctl([command, '--slurm-conf', conf, '--node', node, ...more]);
    expect(await about('gpu01')).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('is not "gpu01"'),
    });
    expect((await about('gpu02')).stderr).toBe('');
    expect((await about('gpu01', '--sysroot', '/')).stderr).toBe('');
  },
);
