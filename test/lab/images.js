// Before any guest boots: builds missing images, and the disk that carries this build of affinityd.
import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { stage } from '../../scripts/stage.js';
import { buildLauncherDisk } from './launchers.js';
import { EXTRA_PACKAGES, imageFolder, TARGETS } from './targets.js';

const HERE = import.meta.dirname;
const SUITES = [...new Set(TARGETS.map(({ suite }) => suite))];

const run = (program, ...args) => promisify(execFile)(program, args, { maxBuffer: 2 ** 26 });

async function buildImage(suite) {
  const folder = imageFolder(suite);
  if (existsSync(folder)) return;
  console.log(`Building the ${suite} image in ${folder}`);
  await run(join(HERE, 'build-image'), suite, `${folder}.new`, ...EXTRA_PACKAGES);
  renameSync(`${folder}.new`, folder);
}

export const buildImages = () => Promise.all([...SUITES.map(buildImage), buildLauncherDisk()]);

async function buildPayload(root) {
  stage(root);
  const bin = join(root, 'usr/local/bin');
  cpSync(join(HERE, 'guest'), bin, { recursive: true });
  await run('cc', '-fopenmp', '-o', join(bin, 'omp-spin'), join(HERE, 'spin.c'));
  await run('mpicc.mpich', '-DWITH_MPI', '-o', join(bin, 'mpi-spin'), join(HERE, 'spin.c'));
  // As a site would: from the installed sources, against that Slurm's headers.
  mkdirSync(join(root, 'plugins'));
  for (const suite of SUITES) {
    const settings = [
      `SLURM_INCLUDE=${imageFolder(suite)}/include`,
      `PLUGIN=${root}/plugins/${suite}.so`,
    ];
    await run('make', '-C', join(root, 'usr/share/affinityd/spank'), ...settings);
  }
}

export default async function setup(project) {
  if (TARGETS.length === 0) throw new Error('LAB_TARGETS names no known target');
  await buildImages();
  const scratch = mkdtempSync(join(tmpdir(), 'affinityd-lab-'));
  const [root, disk] = [join(scratch, 'root'), join(scratch, 'payload.img')];
  await buildPayload(root);
  await run('/sbin/mke2fs', ...'-q -t ext4 -O ^has_journal -d'.split(' '), root, disk, '400M');
  project.provide('payloadDisk', disk);
  return () => rmSync(scratch, { recursive: true });
}
