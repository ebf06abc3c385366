import { chmodSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ctl, ctlJson } from '../support/programs.js';
import { scratch } from '../support/scratch.js';
import { site } from '../support/site.js';

describe('on a bare node line', () => {
  const NODE = [
    '--node-line',
    'Sockets=2 CoresPerSocket=22 ThreadsPerCore=2 RealMemory=352000 Gres=gpu:2',
  ];
  const fit = (options, version = '26.05') =>
    ctlJson(['fit', ...NODE, '--slurm-version', version, ...options.split(' ')]);
  const NO_SMT = '--ntasks=2 --cpus-per-task=8 --mem-per-cpu=22000 --hint=nomultithread';

  test('before 20.11, memory is charged for the threads that a job does not use', async () => {
    expect(await fit(NO_SMT, '20.02')).toMatchObject({
      fits: false,
      cpus: 32,
      memoryMiB: 704_000,
      findings: [{ code: 'memory-exceeds-node', fix: '--mem=352000   # and remove --mem-per-cpu' }],
    });
    expect(await fit(NO_SMT, '20.11')).toMatchObject({
      fits: true,
      cpus: 32,
      memoryMiB: 352_000,
      findings: [],
    });
  });

  test.each([
    ['-n 89', 'cpus-exceed-node', '--nodes=2'],
    ['-c45 --threads-per-core 1', 'cpus-exceed-node', '# remove --threads-per-core'],
    ['-c89', 'cpus-exceed-node', '--cpus-per-task=88'],
    ['--time 10 --mem=344G', 'memory-exceeds-node', '--mem=352000'],
    [
      '--exclusive --mem-per-c=4001',
      'memory-exceeds-node',
      '--mem=4001   # and remove --mem-per-cpu',
    ],
    ['-n3 --gpus-per-task=1', 'gpus-exceed-node', '--nodes=2'],
    ['--gres=gpu:3', 'gpus-exceed-node', '--gres=gpu:2'],
  ])('%s can never run', async (options, code, fix) => {
    expect((await fit(options)).findings).toMatchObject([{ code, fix }]);
  });

  test('reads a batch script as people save it, under the command line', async () => {
    const text =
      '\uFEFF#!/bin/sh\r\n#SBATCH -J "a # b" -N 2 # -n 1\r\n\r\n##SBATCH -c9\r\n#SBATCH --ntasks 100 --mem=1T --site-option\r\nsrun x\r\n#SBATCH -c 99\r\n';
    const script = join(scratch({ script: text }), 'script');
    expect(await fit(script)).toMatchObject({
      fits: false,
      cpus: 50,
      memoryMiB: 2 ** 20,
      notChecked: expect.arrayContaining([expect.objectContaining({ what: '"--site-option"' })]),
    });
    expect(await fit(`--mem=50g ${script} -n 7`)).toMatchObject({
      fits: true,
      memoryMiB: 51_200,
    });
  });

  test.each([
    ['--mem-per-cpus=1', 'not an option of sbatch'],
    ['--mem=1.5G', 'whole number with K, M, G or T'],
    ['--mem=1 --mem-per-cpu=1', 'exclude each other'],
    ['-n 0', 'above 0'],
    ['-n', 'needs a value'],
    ['nothing.sh', 'cannot read nothing.sh'],
  ])('%s is refused', async (options, cause) => {
    expect(await ctl(['fit', ...NODE, ...options.split(' ')])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining(cause),
    });
  });
});

describe("with a site's files", () => {
  const siteWith = (settings = '') =>
    site({
      slurm: `SelectType=select/cons_tres\n${settings}
NodeName=n[1-4] Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=16000 Gres=gpu:a100:2
PartitionName=main Nodes=ALL Default=YES MaxTime=60`,
    });

  test.each([
    ['', '--gres=gpu:h100:1', 'gpus-exceed-node'],
    ['', '-n1 --tres-per-task=gres/gpu:3', 'gpus-exceed-node'],
    ['', '--tres-per-task=cpu=17', 'cpus-exceed-node'],
    ['', '--sockets-per-node=3', 'cpus-exceed-node'],
    ['', '-B 2:5', 'cpus-exceed-node'],
    ['DefMemPerGPU=9000', '--gres=gpu:2', 'memory-exceeds-node'],
    ['DefMemPerNode=UNLIMITED', '-n1', 'memory-exceeds-node'],
    ['DefCpuPerGPU=9', '--gres=gpu:2', 'cpus-exceed-node'],
    ['SelectTypeParameters=CR_Core,CR_ONE_TASK_PER_CORE', '-N1 -n9', 'cpus-exceed-node'],
    ['', '-N2 --ntasks-per-node=4 -c8', 'cpus-exceed-node'],
    ['', '--time=2:00:00', 'request-refused'],
    ['', '-N5', 'request-refused'],
  ])('%s %s never runs, until its fix', async (settings, options, code) => {
    const node = siteWith(settings);
    const { fits, findings } = await node.ask('fit', ...options.split(' '));
    expect({ fits, findings }).toMatchObject({ fits: false, findings: [{ code }] });
    const [added, comment] = findings[0].fix.split('#');
    const kept = comment ? [] : options.split(' ');
    expect((await node.ask('fit', ...kept, ...(added.match(/\S+/g) ?? []))).fits).toBe(true);
  });

  test.each([
    ['', '-n32 --ntasks-per-node=16', 2],
    ['', '-n40', 3],
    ['', '--nodes=-4 -n4', 4],
    ['', '--nodes=2,4 -n64', 4],
  ])('%s %s fits on %i nodes', async (settings, options, nodes) => {
    expect(await siteWith(settings).ask('fit', ...options.split(' '))).toMatchObject({
      fits: true,
      partial: false,
      nodes,
    });
  });

  test('what is not counted is listed, and the verdict says that it is partial', async () => {
    const { status, stdout } = await siteWith().run('fit', '--qos=long', '--licenses=matlab');
    expect(status).toBe(0);
    expect(stdout).toMatch(/verdict is partial[^]*Not checked:[^]*--qos: [^]*--licenses: /);
  });

  test('a dynamic node is read from --node-line', async () => {
    const conf = join(siteWith('DefMemPerCPU=600').cwd, 'slurm.conf');
    const fit = (tasks) =>
      ctlJson([
        'fit',
        '--slurm-conf',
        conf,
        '--node-line',
        'CPUs=4 RealMemory=2000',
        '-N1',
        `-n${tasks}`,
      ]);
    expect([(await fit(3)).fits, (await fit(4)).fits]).toEqual([true, false]);
  });

  test.each([
    ['export SLURM_AFFINITY_BIND=atuo,ranks', 'SLURM_AFFINITY_BIND=auto,ranks'],
    ['SLURM_AFINITY_BIND="auto" srun x', 'SLURM_AFFINITY_BIND="auto"'],
    ['mpirun affinity-rank --bind corse x', '--bind cores'],
    ['#SBATCH --export=ALL,SLURM_AFFINITY_BIND=atuo', 'SLURM_AFFINITY_BIND=auto'],
    ['#SBATCH -n 1 --affinity=atuo', '--affinity=auto'],
    ['srun -n2 --affinity="corse" x', '--affinity=cores'],
    ['srun -n2 x --affinity=its-own', undefined],
    ['export SLURM_AFFINITY_BIND=$SPEC # or SLURM_AFFINITY_BIND=atuo', undefined],
    ['(export SLURM_AFFINITY_BIND=auto); srun x', undefined],
  ])('a script with %s', async (line, fix) => {
    const node = siteWith();
    writeFileSync(join(node.cwd, 'job.sh'), `#!/bin/sh\n${line}\n`);
    expect((await node.ask('fit', 'job.sh')).findings).toMatchObject(fix ? [{ line: 2, fix }] : []);
  });
});

describe('on a login node', () => {
  const CONF = `SelectType=select/cons_tres
DefMemPerCPU=1000
GresTypes=gpu
NodeName=c[1-4] CPUs=16 RealMemory=64000
NodeName=g1 CPUs=16 RealMemory=64000 Gres=gpu:2
PartitionName=cpu Nodes=c[1-4] Default=YES
PartitionName=gpu Nodes=g1`;
  const JOB = '#!/bin/sh\n#SBATCH --gpus-per-node=1\nsrun x\n';

  /** `programs` stand in for Slurm's commands, and are all that is on the PATH. */
  function fitWith({ conf, programs = {} }, ...words) {
    const scripts = Object.entries(programs).map(([name, body]) => [name, `#!/bin/sh\n${body}`]);
    const cwd = scratch({ 'job.sh': JOB, 'site.conf': conf ?? '', ...Object.fromEntries(scripts) });
    for (const [name] of scripts) chmodSync(join(cwd, name), 0o755);
    const env = { PATH: cwd, ...(conf && { SLURM_CONF: 'site.conf' }) };
    return ctl(['fit', ...words, 'job.sh'], { cwd, env });
  }

  test("it needs no options, and takes sbatch's release", async () => {
    const host = { conf: CONF, programs: { sbatch: 'echo slurm-wlm 23.11.4' } };
    expect(await fitWith(host)).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(
        /^It can never run in partition cpu, under Slurm 23.11.4[^]*fix: --partition=gpu\n/,
      ),
    });
    expect((await fitWith(host, '-p', 'gpu')).status).toBe(0);
  });

  test('about one node, it still names the partition that has GPUs', async () => {
    const about = (...words) => fitWith({ conf: CONF }, '--node', 'c1', ...words);
    expect((await about()).stdout).toContain('fix: --partition=gpu');
    expect((await about('-p', 'gpu')).status).toBe(0);
  });

  test('without a file, it asks the controller', async () => {
    const scontrol = `case $* in
      *config) printf '%s\\n' 'DefMemPerNode   = UNLIMITED' 'GresTypes       = gpu' 'JobSubmitPlugins = (null)' \\
        'SelectType      = select/cons_tres' 'SelectTypeParameters = CR_CORE_MEMORY' 'SLURM_VERSION   = 24.11.5' ;;
      *nodes) echo 'NodeName=g1 CoresPerSocket=2  CPUTot=8 AvailableFeatures=(null) Gres=gpu:2(S:0-1) OS=Linux 6.1 #1 SMP RealMemory=1600 Sockets=2 MemSpecLimit=100 ThreadsPerCore=2 Reason=was RealMemory=9' ;;
      *partitions) echo 'PartitionName=gpu AllowGroups=ALL Default=YES MaxTime=UNLIMITED MinNodes=0 Nodes=g1 State=UP SelectTypeParameters=NONE JobDefaults=DefCpuPerGPU=4 DefMemPerNode=UNLIMITED' ;;
    esac`;
    const { stdout } = await fitWith({ programs: { scontrol } }, '--json');
    expect(JSON.parse(stdout)).toMatchObject({
      fits: true,
      cpus: 4,
      memoryMiB: 1500,
      jobsPerNode: 1,
    });
  });

  test.each([
    [
      { programs: { scontrol: 'echo no controller >&2; exit 1' } },
      /no slurm.conf here[^]*no controller/,
    ],
    [{ conf: CONF.replace('=1000', '=4G') }, /site.conf:2: .*DefMemPerCPU/],
    [{ conf: CONF.replace('g1 CPUs=16', 'g1 CPUs=many') }, /site.conf:5: CPUs/],
    [{ conf: CONF.replace('NodeName=g1', 'NodeName=c4') }, /site.conf:5: .*also defined/],
    [{ conf: `${CONF} MaxTime=2h` }, /site.conf:7: MaxTime/],
    [{ conf: 'Include gone.conf' }, /site.conf:1: cannot read/],
  ])('%#: a configuration that cannot be read gets 2', async (host, cause) => {
    expect(await fitWith(host)).toMatchObject({ status: 2, stderr: expect.stringMatching(cause) });
  });
});
