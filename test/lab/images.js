// Before any guest boots: builds missing images, and the disk that carries this build of affinityd.
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { stage } from '../../scripts/stage.js';
import { EXTRA_PACKAGES, imageFolder, TARGETS } from './targets.js';

const HERE = import.meta.dirname;

export default function setup(project) {
  if (TARGETS.length === 0) throw new Error('LAB_TARGETS names no known target');
  for (const { suite } of TARGETS) {
    const folder = imageFolder(suite);
    if (existsSync(folder)) continue;
    console.log(`Building the ${suite} image in ${folder}`);
    execFileSync(join(HERE, 'build-image'), [suite, `${folder}.new`, ...EXTRA_PACKAGES], {
      stdio: 'pipe',
      maxBuffer: 2 ** 26,
    });
    renameSync(`${folder}.new`, folder);
  }

  const scratch = mkdtempSync(join(tmpdir(), 'affinityd-lab-'));
  const root = join(scratch, 'root');
  stage(root);
  cpSync(join(HERE, 'guest'), join(root, 'usr/local/bin'), { recursive: true });
  const disk = join(scratch, 'payload.img');
  execFileSync('/sbin/mke2fs', [
    '-q',
    '-t',
    'ext4',
    '-O',
    '^has_journal',
    '-d',
    root,
    disk,
    '400M',
  ]);
  project.provide('payloadDisk', disk);
  return () => rmSync(scratch, { recursive: true });
}
