import { describe, expect, test } from 'vitest';
import { reportPlan } from '../../src/audit/report/plan-report.ts';
import { placeAutomatically } from '../../src/planner/placement/auto.ts';
import { range } from '../../src/base/collections.ts';
import { memoryRemote } from '../../src/audit/findings/memory-remote.ts';
import { parseNumaMaps } from '../../src/audit/sample/memory-maps.ts';
import { pileUp } from '../../src/audit/findings/pile-up.ts';
import { findPile } from '../../src/jobs/model/pile.ts';
import { parseSettings } from '../../src/node/slurm/conf-syntax.ts';
import { sharesCores } from '../../src/node/slurm/site-facts.ts';
import { SlurmVersion } from '../../src/node/slurm/version.ts';
import { ids, machine, numaFiles } from '../support/machines.js';

describe('pile-up', () => {
  const node = machine('2x16x2', { order: 'split' });
  const { topology } = node;
  let nextTid = 1;

  /** A task of `[mask, threads, demand]` groups. */
  const task = (intended, groups, name = 'app') => ({
    name,
    intent: intended && { cpus: ids(intended) },
    groups: groups.map(([mask, threads, demand = 1]) => ({
      cpus: ids(mask),
      tids: range(threads).map(() => nextTid++),
      demand,
    })),
  });

  function judge(tasks, { stepCpus = '0-63', jobCpus = '0-63', version = '24.11' } = {}) {
    const job = { id: '7', steps: [{ name: '0', cpuset: ids(stepCpus), tasks }] };
    const demand = new Map(
      tasks.flatMap(({ groups }) => groups.flatMap((g) => g.tids.map((tid) => [tid, g.demand]))),
    );
    const pile = findPile(topology, job, ids(jobCpus), demand);
    return (
      pile &&
      pileUp.describe(pile, {
        node: { topology, slurm: { version: SlurmVersion.parse(version) } },
        job,
        run: {},
        processes: [],
      })
    );
  }

  test("32 ranks on one core's two threads, and a core for each once spread", () => {
    expect(
      judge([
        task(
          '0,32',
          [
            ['0', 16],
            ['32', 16],
          ],
          'orted',
        ),
      ]),
    ).toMatchObject({
      message: expect.stringMatching(
        /^32 busy threads share CPUs 0,32, while the job's CPUs 1-31,33-63 are idle.*MPI launcher/,
      ),
      fix: expect.stringContaining('affinityctl job 7 --respread'),
    });
    const { shares } = placeAutomatically(node, { cpus: topology.online, tasks: 32 }, false);
    expect(shares.map(String)).toEqual(range(32).map((k) => `${k},${k + 32}`));
  });

  test('a mask that was narrowed with no sign of how has no cause', () => {
    expect(judge([task('0-63', [['0', 76]])]).cause).toBe('unknown');
  });

  test('a step that is too small cannot be mended, and the cause depends on the release', () => {
    const finding = judge([task('0', [['0', 4]])], {
      stepCpus: '0',
      jobCpus: '0-3',
      version: '23.02',
    });
    expect(finding).toMatchObject({
      message: expect.stringContaining('does not inherit --cpus-per-task'),
      details: { mendable: false },
    });
  });

  test.each([
    [
      "OpenMP's pinned threads",
      [
        task(
          '4-15',
          range(12).map((k) => [`${k + 4}`, 1]),
        ),
      ],
      {},
    ],
    [
      'sleeping helpers',
      [
        task('0', [
          ['0', 1],
          ['0', 30, 0.01],
        ]),
      ],
      {},
    ],
    ['two half-busy threads', [task('0', [['0', 2, 0.55]])], {}],
    ['tasks that were put on one CPU', [task('0', [['0', 1]]), task('0', [['0', 1]])], {}],
    [
      'an overcommit with no core idle',
      [task('0', [['0', 4]]), task(undefined, [['0-1', 1]])],
      { jobCpus: '0-1' },
    ],
    ['an overcommit that shuns the siblings', [task('0', [['0', 4]])], { jobCpus: '0,32' }],
  ])('%s raise nothing', (_, tasks, options) => {
    expect(judge(tasks, options)).toBeUndefined();
  });
});

test.each([
  ['0-19', 20, ['--ntasks-per-socket=10']],
  ['0-9,12-21', 20, []],
  ['0-2,12', 4, []],
  ['0-19', 1, []],
])('abstract %s of 2 x 12 x 1 with %i tasks', (cpuIds, tasks, fixes) => {
  const { findings } = reportPlan(machine('2x12x1'), { cpuIds, tasks, bind: 'none' });
  expect(findings).toMatchObject(
    fixes.map((fix) => ({ code: 'numa-imbalance', fix, details: { cores: '12 + 8' } })),
  );
});

test.each([
  ['7f00 default anon=1 N0=100 N1=50000 kernelpagesize_kB=4', 195],
  ['7f00 bind:1 huge anon=1 N1=50 kernelpagesize_kB=2048', 100],
  ['7f00 interleave:0-1 anon=1 N1=50000 kernelpagesize_kB=4', undefined],
  ['7f00 default file=/lib/big.so mapped=1 N1=50000 kernelpagesize_kB=4', undefined],
  ['7f00 default anon=1 N0=60000 N1=50000 kernelpagesize_kB=4', undefined],
  ['7f00 default anon=1 N4=50000 kernelpagesize_kB=4', undefined],
])('remote memory in %s', (line, remoteMiB) => {
  const { topology } = machine('2x2x1', { files: numaFiles(4, '0', 96_000) });
  const memory = [{ pid: 1, task: {}, cpus: ids('0'), mebibytes: parseNumaMaps(line) }];
  expect(memoryRemote.detect({ node: { topology }, memory })[0]?.facts.remoteMiB).toBe(remoteMiB);
});

test.each([
  ['PartitionName=p Nodes=ALL', false],
  ['PartitionName=p Nodes=n[1-2] OverSubscribe=FORCE:2', true],
  ['PartitionName=p Nodes=n[1-2] OverSubscribe=FORCE:1', false],
  ['PartitionName=p Nodes=n[1-2] OverSubscribe=FORCE:2 Exclusive=NODE', false],
  ['PartitionName=p Nodes=other OverSubscribe=YES', false],
  ['PreemptMode=SUSPEND,GANG', true],
  ['SelectTypeParameters=CR_CPU_Memory', true],
])('%s shares cores on purpose: %s', (line, shares) => {
  expect(sharesCores([{ settings: parseSettings(line) }], 'n1', SlurmVersion.parse('26.05'))).toBe(
    shares,
  );
});
