// Quick and seeded in `npm test`. With FUZZ_SECONDS, each parser gets that long and a new seed.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { check } from '../../src/doctor/check/check.ts';
import { proposeConf } from '../../src/doctor/conf/conf.ts';
import { proposeSetup } from '../../src/doctor/setup/setup.ts';
import { readWiring } from '../../src/node/live/read-wiring.ts';
import { capacityOf } from '../../src/doctor/fit/capacity.ts';
import { fit } from '../../src/doctor/fit/fit.ts';
import { siteAround } from '../../src/doctor/fit/site.ts';
import { plan } from '../../src/planner/plan.ts';
import { formatSpec, parseSpec } from '../../src/planner/spec.ts';
import { IdSet } from '../../src/node/ids/id-set.ts';
import { Problem } from '../../src/base/problem.ts';
import { readConf } from '../../src/node/slurm/conf-syntax.ts';
import { gresOfNode } from '../../src/node/slurm/gres-conf.ts';
import { machineOf } from '../../src/node/slurm/machine.ts';
import { parseBatchScript } from '../../src/node/slurm/batch-script.ts';
import { allocationIn } from '../../src/node/slurm/scontrol.ts';
import { findNode } from '../../src/node/slurm/slurm-conf.ts';
import { machine, SEEDED } from '../support/machines.js';

const SECONDS = Number(process.env.FUZZ_SECONDS ?? 0);
const SETTINGS = SECONDS
  ? { numRuns: Infinity, interruptAfterTimeLimit: SECONDS * 1000 }
  : { ...SEEDED, numRuns: 1000 };
const ODD = [
  '',
  ' ',
  '\n',
  '\r\n',
  '\\',
  '\\\n',
  '#',
  '"',
  ',',
  '-',
  ':',
  '*',
  '=',
  '[',
  ']',
  '0',
  '1',
  '9',
  '-1',
  '65535',
  '99999999999',
  '0x',
  '\0',
  'é',
  '__proto__',
  'constructor',
];

/** A valid text, with a few of its pieces replaced, doubled or swapped for others. */
function mutationsOf(...samples) {
  const split = (text) => text.match(/[a-z_]+|\d+|[^]/gi);
  const edit = fc.tuple(
    fc.noBias(fc.nat(999)),
    fc.nat(2),
    fc.constantFrom(...ODD, ...samples.flatMap(split)),
  );
  return fc
    .tuple(fc.constantFrom(...samples), fc.array(edit, { maxLength: 4 }))
    .map(([sample, edits]) => {
      const pieces = split(sample);
      for (const [place, removed, piece] of edits) {
        pieces.splice(place % (pieces.length + 1), removed, piece);
      }
      return pieces.join('');
    });
}

const node = machine('2x4x2', {
  nodeLine: 'Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=1000',
});

async function checkFiles(text) {
  const lines = await readConf('/conf', async (path) => (path === '/conf' ? text : 'Include conf'));
  const named = lines.filter(({ settings }) => settings.has('name'));
  const file = { path: '/conf', lines };
  const files = { slurm: file, cgroup: file, gres: { path: '/conf', lines: named } };
  const configured = machineOf(node.topology, {
    ...node.slurm,
    files,
    nodeLine: findNode(lines, ['n1'])?.line,
    gres: gresOfNode(named, 'n1'),
  });
  // Every script, and plugstack.conf, holds the same text.
  const disk = {
    read: async () => text,
    list: async () => ['a', '10-b'],
    areFiles: async (paths) => paths.map(() => true),
  };
  const wiring = await readWiring(files, { sysroot: '/node' }, disk);
  check(configured, wiring);
  proposeSetup({ files, version: node.slurm.version, wiring });
  proposeConf(configured, {});
}

test.each([
  [
    'the spec',
    [
      'verbose,relative,map_cpu:1,0*2,2-3',
      'abstract+mask_cpu=0xf,f0;repair',
      'auto,omp,one_gpu,mem_local',
      'relative,mask_ldom:3,cores',
    ],
    (text) => {
      expect(parseSpec(formatSpec(parseSpec(text)))).toEqual(parseSpec(text));
      const { tasks } = plan(node, { cpus: node.topology.online, tasks: 3 }, text);
      expect(
        tasks.filter(({ cpus }) => cpus.isEmpty || !node.topology.online.contains(cpus)),
      ).toEqual([]);
    },
  ],
  [
    'lists and masks',
    ['0-3,8, 10-20:2', '00ff,0000000f'],
    (text) => {
      const set = text.includes('f') ? IdSet.parseMask(text) : IdSet.parse(text);
      expect([
        IdSet.parse(String(set)).equals(set),
        IdSet.parseMask(set.toMask()).equals(set),
      ]).toEqual([true, true]);
    },
  ],
  [
    "Slurm's files",
    [
      'Prolog=a\nProlog=/d/[!0-9]?*\nEpilog="/a b/*"\nTaskProlog=/affinity-task-prolog',
      'NodeName=DEFAULT Sockets=2 \\\n CoresPerSocket=4 # c\nNodeName=n[0-3],m ThreadsPerCore=2 RealMemory=900 Gres=gpu:a:2\nName=gpu Type=a File=/dev/nvidia[0-1] Cores=0-3\nConstrainCores=yes\nTaskPlugin="cgroup"',
      'NodeName=n1 CPUs=16 Gres=gpu:2\nName=gpu Count=1 File=/dev/nvidia0 CPUs=0,2,4,6 Links=-1,1\nName=gpu AutoDetect=nvml MultipleFiles=/a,/b',
    ],
    checkFiles,
  ],
  [
    'batch scripts',
    [
      '#!/bin/sh\n#SBATCH -n4 -c 2 --mem-per-cpu=1G --hint=nomultithread\n#SBATCH -N1-2 --gres=gpu:a:2 -J "a b" --exclusive --ntasks-per-gpu=1',
      '#!/bin/sh\n#SBATCH -c1 --array=1-9:2%3\nexport A="$(b)"; srun -n4 -c 2 --mem=1G x <<E\nE\nif x; then mpirun -np 9 y; fi',
    ],
    (text) => {
      const script = parseBatchScript(text, 'script');
      const site = siteAround(node.slurm, capacityOf(node.slurm.nodeLine, node.slurm));
      const { cpus, memoryMiB } = fit(site, script.options, script);
      expect([cpus > 0, memoryMiB >= 0]).toEqual([true, true]);
    },
  ],
  [
    "scontrol's output",
    [
      'JobId=1 x\n Nodes=n[1-2] CPU_IDs=0-3 Mem=1 GRES=\n MinCPUsNode=1',
      '{"jobs":[{"job_id":1,"job_resources":{"allocated_nodes":[{"nodename":"n1","sockets":{"0":{"cores":{"1":"allocated"}}}}]}}]}',
    ],
    (text) => allocationIn(text, node, { job: '1', node: 'n1' }),
  ],
])(
  '%s: any text gives a result or a clear refusal',
  { timeout: (SECONDS + 60) * 1000 },
  async (_, samples, use) => {
    let accepted = 0;
    const property = async (text) => {
      try {
        await use(text);
        accepted++;
      } catch (error) {
        if (
          !(error instanceof Problem) ||
          /Cannot read|is not a function|Invalid array|call stack/.test(error.message)
        ) {
          throw error;
        }
      }
    };
    await fc.assert(fc.asyncProperty(mutationsOf(...samples), property), SETTINGS);
    expect(accepted).toBeGreaterThan(100);
  },
);

test('a long word is refused without backtracking', () => {
  expect(() => parseSpec(`map_cpu:0,${'g'.repeat(130_000)}1`)).toThrow('bad map_cpu entry');
});

test.each(['0-65535:30000', '0,'.repeat(40_000)])(
  '%#: a list that would be costly is refused',
  (text) => {
    expect(() => IdSet.parse(text)).toThrow(Problem);
  },
);
