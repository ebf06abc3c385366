import { describe, expect, test } from 'vitest';
import { as, useGuest } from './guest.js';
import { TARGETS } from './targets.js';

// Abstract 0-7 are machine 0,4,2,6,1,5,3,7.
describe.each(TARGETS)('Slurm $name on 2 x 2 x 2, interleaved', (target) => {
  const guest = useGuest(target, { shape: '2x2x2' });

  test('each numbering binds threads and cores', async () => {
    await guest.allocate('-n1');
    const job = await guest.allocate('-n2 -c2 -m block:cyclic');
    expect(await guest.cpuIds(job)).toEqual(['2-5']);
    const expected = {
      'abstract,map_cpu:5,2': ['5', '2'],
      'abstract,mask_cpu:0x30,0x8': ['1,5', '6'],
      'map_cpu:5,2': ['5', '2'],
      'mask_cpu:0x22,0x40': ['1,5', '6'],
      'relative,map_cpu:3,0': ['5', '2'],
      'relative,mask_cpu:0xc,0x2': ['1,5', '6'],
      'relative_core,map_cpu:1,0': ['1,5', '2,6'],
      'relative_core,mask_cpu:0x2,0x3': ['1,5', '1-2,5-6'],
    };
    for (const [spec, cpus] of Object.entries(expected)) {
      expect((await guest.srun(spec, `--jobid=${job} -n2 where`)).cpus, spec).toEqual(cpus);
    }
    await guest.cancelJobs();
  });

  test('a node line with one thread per core follows the stride of this release', async () => {
    const line = 'NodeName=node1 NodeAddr=127.0.0.1 Sockets=2 CoresPerSocket=2 RealMemory=1600';
    await guest.restartSlurm({ lines: [line] });
    const { cpus } = await guest.srun('abstract,map_cpu:3,2,1,0', '-n4 where');
    expect(cpus).toEqual(target.release === '22.05' ? ['6', '2', '4', '0'] : ['3', '1', '2', '0']);
  });

  test('without ConstrainCores, a request may only narrow, and nothing is fenced', async () => {
    await guest.restartSlurm({ cgroupConf: 'ConstrainCores=no' });
    const step = '-n2 --cpu-bind=none where';
    const narrowed = await guest.srun('verbose,map_cpu:4,0', step);
    expect(narrowed.cpus).toEqual(['4', '0']);
    expect(narrowed.stdout).toContain('not fenced, as Slurm gave it no cgroup of its own');
    const outside = await guest.srun('map_cpu:0,7', step);
    expect(outside).toMatchObject({
      tasks: [],
      stderr: expect.stringContaining('may only narrow'),
    });
    const relative = await guest.srun('relative,map_cpu:1,0', step);
    expect(relative).toMatchObject({
      tasks: [],
      stderr: expect.stringContaining('ConstrainCores=yes'),
    });
  });

  test('with no job cgroups at all, the same holds', async () => {
    await guest.restartSlurm({
      lines: ['TaskPlugin=task/affinity', 'ProctrackType=proctrack/linuxproc'],
    });
    const step = '-n2 --cpu-bind=none where';
    expect((await guest.srun('map_cpu:4,0', step)).cpus).toEqual(['4', '0']);
    expect((await guest.srun('map_cpu:0,7', step)).stdout).toContain('may only narrow');
    const batch = as(
      'alice',
      'SLURM_AFFINITY_BIND=map_cpu:4 sbatch -n2 -o /tmp/batch.out --wrap where',
    );
    const output = await guest.run(
      `${batch}; while [ -n "$(squeue -h)" ]; do sleep 0.5; done; cat /tmp/batch.out`,
    );
    expect(output).toContain('"cpus":"0,4"');
  });

  test('one relative list serves two nodes that hold different cores', async () => {
    await guest.startTwoNodes();
    await guest.allocate('-w node1 -n1');
    const job = await guest.allocate('-N2 --ntasks-per-node=2 -m block:block');
    expect(await guest.cpuIds(job)).toEqual(['2-3', '0-1']);
    const { tasks } = await guest.srun('relative,map_cpu:1,0', `--jobid=${job} -N2 -n4 where`);
    expect(tasks.map(({ node, cpus }) => `${node}:${cpus}`)).toEqual([
      'node1:6',
      'node1:2',
      'node2:4',
      'node2:0',
    ]);
  });
});
