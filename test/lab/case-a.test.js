import { beforeAll, describe, expect, test } from 'vitest';
import { useGuest } from './guest.js';
import { TARGETS } from './targets.js';

// Even CPUs are on socket 0, so abstract 0-9 are machine 0,2,..,18 and abstract 10-19 the odd ones.
describe.each(TARGETS)('Slurm $name: a map on two cores of 2 x 10 x 1', (target) => {
  const guest = useGuest(target, { shape: '2x10x1' });
  let inJob;
  beforeAll(async () => {
    const job = await guest.allocate('-n2 -m block:cyclic');
    inJob = `--jobid=${job} -n2`;
    if ((await guest.cpuIds(job))[0] !== '0,10') throw new Error('expected CPU_IDs=0,10');
  });

  test("stock Slurm refuses scontrol's ids", async () => {
    const { stderr } = await guest.srun('', `${inJob} --cpu-bind=map_cpu:0,10 where`);
    expect(stderr).toContain('CPU binding outside of job step allocation');
  });

  test('abstract ids bind, are exported, and use up the request', async () => {
    const { tasks, stdout } = await guest.srun('verbose,abstract,map_cpu:0,10', `${inJob} where`);
    expect(tasks).toMatchObject([
      { cpus: '0', exported: '0:0', request: '' },
      { cpus: '1', exported: '1:1', request: '' },
    ]);
    expect(stdout).toContain('node1 task 1: machine CPU 1 (abstract 10)');
  });

  test('the bare list fails both tasks, and suggests the numbering once', async () => {
    const { status, stdout, stderr } = await guest.srun('map_cpu:0,10', `${inJob} where`);
    expect({ status, stdout }).toEqual({ status: 1, stdout: '' });
    expect(stderr.match(/use: abstract,map_cpu:0,10/g)).toHaveLength(1);
  });
});
