// A node's hardware and Slurm's files in one folder, and affinityctl's answers about them.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { applyFix } from './fixes.js';
import { filesOf, pciFiles } from './machines.js';
import { ctl, ctlJson } from './programs.js';
import { scratch } from './scratch.js';

export const SOUND = 'TaskPlugin=task/affinity,task/cgroup\nTaskProlog=/usr/bin/affinity-hook';
export const COUNTS = 'Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=2000';
export const NEAR = ['0-7', '8-15'];
export const HOST_BRIDGE = pciFiles('0000:00:00.0', { code: '0x060000', vendor: '0x8086' });

/** The node is n2. `slurm` follows the lines that every site needs. */
export function site({ slurm = `NodeName=n2 ${COUNTS}`, gres = '', cgroup = '', ...more } = {}) {
  const { version = '24.11', shape = '2x4x2', raw, ...hardware } = more;
  const texts = raw ?? {
    'slurm.conf': `${SOUND}\nGresTypes=gpu,shard\n${slurm}\n`,
    'gres.conf': `${gres}\n`,
    'cgroup.conf': `ConstrainCores=yes\nConstrainDevices=yes\n${cgroup}\n`,
  };
  const cwd = scratch({ ...filesOf(shape, { order: 'linear', ...hardware }), ...texts });
  const args = `--sysroot . --slurm-conf slurm.conf --node n2 --slurm-version ${version}`.split(
    ' ',
  );
  return {
    cwd,
    run: (command, ...words) => ctl([command, ...args, ...words], { cwd }),
    ask: (command, ...words) => ctlJson([command, ...args, ...words], { cwd }),
    read: (name) => readFileSync(join(cwd, name), 'utf8'),
    /** The same node after a finding's fix. */
    fixed: (finding) => site({ ...more, raw: applyFix(texts, finding).files }),
  };
}
