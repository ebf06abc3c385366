import { hostname } from 'node:os';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { CPU_FOLDER, driFiles, pciFiles, pciOf } from '../support/machines.js';
import { ctl, ctlJson } from '../support/programs.js';
import { scratch } from '../support/scratch.js';
import { COUNTS, HOST_BRIDGE, NEAR, site } from '../support/site.js';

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
