import { expect, test } from 'vitest';
import { findHierarchies } from '../../src/node/linux/cgroups.ts';
import { CgroupLayout, jobIdInTitle } from '../../src/node/slurm/cgroup-layout.ts';

const SCOPE = '/system.slice/slurmstepd.scope';

test.each([
  [1, '/slurm/uid_1000/job_7/step_0', '7', '0', false],
  [1, '/slurm_node1/uid_1000/job_7/step_batch', '7', 'batch', false],
  [1, '/slurm/uid_1000/job_7/step_2/task_3', '7', '2', true],
  [2, `${SCOPE}/job_7/step_0/user/task_1`, '7', '0', true],
  [2, `${SCOPE}/job_7/step_extern/user/task_special`, '7', 'extern', false],
  [2, `${SCOPE}/job_7/step_0/slurm`, '7', '0', false],
  [2, '/system.slice/n-1_slurmstepd.scope/job_7/step_0/user/task_1', '7', '0', true],
  [2, `${SCOPE}/s3XSMAQ3XY6N00/step_interactive/user/task_0`, undefined, 'interactive', true],
])('v%i %s', (version, path, id, name, hasOwnCgroup) => {
  expect(new CgroupLayout(version).stepOf(path)).toMatchObject({
    job: { id },
    name,
    taskPath: hasOwnCgroup ? path : undefined,
  });
});

test('names deeper in a path count for nothing', () => {
  const layout = new CgroupLayout(2);
  expect(
    layout.stepOf(`/user.slice/user@1000.service${SCOPE}/job_9/step_0/user/task_0`),
  ).toBeUndefined();
  expect(layout.isSlurms('/user.slice/user@1000.service/app.slice/slurmd.service')).toBe(false);
  expect(layout.stepOf(`${SCOPE}/job_7/step_0/user/task_1/job_9/step_4/user/task_2`)).toMatchObject(
    {
      job: { id: '7' },
      taskPath: `${SCOPE}/job_7/step_0/user/task_1`,
    },
  );
});

test("tasks beside Slurm's daemons are under Slurm, in no known step", () => {
  const layout = new CgroupLayout(2);
  for (const path of [`${SCOPE}/system`, '/system.slice/slurmd.service']) {
    expect([layout.isSlurms(path), layout.stepOf(path)]).toEqual([true, undefined]);
  }
});

test('the slice or the whole base can be moved', () => {
  const inSlice = new CgroupLayout(2, { slice: '/pod.1/hpc.slice' });
  expect(inSlice.jobOf('/pod.1/hpc.slice/slurmstepd.scope/job_3').id).toBe('3');
  expect(inSlice.jobOf(`${SCOPE}/job_3`)).toBeUndefined();
  const named = new CgroupLayout(2, { base: '/a.b' });
  expect([named.jobOf('/a.b/job_3').id, named.jobOf('/axb/job_3')]).toEqual(['3', undefined]);
});

test.each([
  ['slurmstepd: [42.batch]', '42'],
  ['slurmstepd: [42.extern stepmgr]\0\0', '42'],
  ['/usr/sbin/slurmstepd\0infinity', undefined],
])('the job id in %j', (title, id) => {
  expect(jobIdInTitle(title)).toBe(id);
});

test('finds the cpusets in hybrid mode, and inside a container', () => {
  const hybrid = findHierarchies(`1 0 0:1 / /cg/unified rw - cgroup2 cgroup2 rw
2 0 0:2 / /cg/cpuset rw shared:3 - cgroup cgroup rw,cpuset`);
  expect(hybrid.cpuset.folder('/slurm')).toBe('/cg/cpuset/slurm');
  const container = findHierarchies('1 0 0:1 /pod /sys/fs/cgroup rw - cgroup2 cgroup2 rw');
  expect(container.cpuset.folder('/pod/system.slice')).toBe('/sys/fs/cgroup/system.slice');
});
