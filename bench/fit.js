// `fit` on a large slurm.conf, beside `check` on one node of it.
import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadCapturedNodes } from './cluster.js';
import { compare } from './report.js';
import { median } from './rig.js';

const TURNS = 5;
const MEMORY_KIB = 263_000_000;
const COUNTS = 'Sockets=2 CoresPerSocket=32 ThreadsPerCore=2';
/** 20,000 nodes in all. */
const KINDS = [
  { name: 'cpu', nodes: 16_000, memory: 250_000 },
  { name: 'fat', nodes: 1000, memory: 1_000_000 },
  { name: 'gpu', nodes: 3000, memory: 500_000, gres: 'Gres=gpu:4' },
];
/** The job that the search for a fix takes longest over is one that no change keeps whole. */
const JOBS = {
  'that fits': ['--nodes=64 --ntasks-per-node=64 --mem=200G', 0],
  'that needs a fix': ['--nodes=8 --ntasks-per-node=8 --gpus-per-node=8', 1],
  'that must shrink': ['--nodes=8 --ntasks-per-node=1 --mem=2T', 1],
};

const numbered = (number) => String(number).padStart(5, '0');
const listOf = ({ name, nodes }) => `${name}[00001-${numbered(nodes)}]`;
const LAYOUTS = {
  '20,000 nodes': (kind) => [[listOf(kind), kind.memory]],
  'a line each': ({ name, nodes, memory }) =>
    Array.from({ length: nodes }, (_, index) => [
      name + numbered(index + 1),
      memory + (index % 50),
    ]),
};

/** Only this build is measured, as the first release could not judge a whole site. */
export async function fit([rig]) {
  const { capturedNode, memoryFiles, packArchive } = await loadCapturedNodes(rig);
  const files = { ...memoryFiles(MEMORY_KIB), ...capturedNode({ cores: 32, threads: 2, gpus: 0 }) };
  const texts = new Map(Object.entries(files).map(([path, text]) => [path, `${text}\n`]));
  writeFileSync(join(rig.folder, 'node.tar.gz'), packArchive(texts));
  const write = (name, lines) => writeFileSync(join(rig.folder, name), `${lines.join('\n')}\n`);
  const time = (words, expected) => {
    const site = ['--slurm-conf', 'slurm.conf', '--slurm-version', '24.11'];
    const program = join(rig.build, 'dist/affinityctl.cjs');
    const start = performance.now();
    const { status, stderr } = spawnSync(
      process.execPath,
      [program, words[0], ...site, ...words.slice(1)],
      {
        cwd: rig.folder,
      },
    );
    if (status !== expected) throw new Error(`${words[0]} ended with ${status}: ${stderr}`);
    return performance.now() - start;
  };
  write('gres.conf', [`NodeName=${listOf(KINDS[2])} Name=gpu File=/dev/nvidia[0-3]`]);
  for (const [layout, linesOf] of Object.entries(LAYOUTS)) {
    write('slurm.conf', [
      'SelectType=select/cons_tres\nDefMemPerCPU=1900\nGresTypes=gpu',
      ...KINDS.flatMap((kind) =>
        linesOf(kind).map(
          ([names, memory]) =>
            `NodeName=${names} ${COUNTS} RealMemory=${memory} ${kind.gres ?? ''}`,
        ),
      ),
      ...KINDS.map(
        (kind) =>
          `PartitionName=${kind.name} Nodes=${listOf(kind)} Default=${kind === KINDS[0] ? 'YES' : 'NO'}`,
      ),
      'PartitionName=debug Nodes=ALL MaxTime=30 MaxNodes=4',
      'PartitionName=scavenge Nodes=ALL',
    ]);
    for (const [job, [options, status]] of Object.entries(JOBS)) {
      write('job.sh', ['#!/bin/sh', `#SBATCH ${options}`, 'srun ./a.out']);
      const turns = Array.from({ length: TURNS }, () => [
        time(['fit', 'job.sh'], status),
        time(['check', '--sysroot', 'node.tar.gz', '--node', 'cpu08000'], 0),
      ]);
      const [ours, theirs] = [0, 1].map((index) => median(turns.map((turn) => turn[index])));
      compare(`fit, ${layout}, a job ${job}`, [ours], 'check on one node', [theirs], 2);
    }
  }
}
