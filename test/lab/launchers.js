// Real MPI launchers from conda-forge, on a disk that a guest mounts as /opt/mpi.
import { execFile, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { CACHE } from './targets.js';

const LAUNCHER_MOUNT = '/opt/mpi';

/** Open MPI's daemons refuse a loopback device, and the guest has no other. */
export const ADD_NETWORK =
  'ip link add lab0 type bridge; ip address add 10.0.0.1/24 dev lab0; ip link set lab0 up';

export const LAUNCHER_SET_UP = `mount -m -o ro /dev/vdc ${LAUNCHER_MOUNT}; ${ADD_NETWORK}`;

const ALL = [
  { name: 'Open MPI 4', folder: 'openmpi4', conda: 'openmpi=4' },
  { name: 'Open MPI 5', folder: 'openmpi5', conda: 'openmpi=5' },
  { name: 'MPICH', folder: 'mpich', conda: 'mpich=5' },
  { name: 'Intel MPI', folder: 'impi', conda: 'impi_rt=2021' },
];

const recipe = ALL.map(({ folder, conda }) => `${folder} ${conda}`).join();
const hash = createHash('sha256').update(recipe).digest('hex').slice(0, 8);

export const LAUNCHER_DISK = join(CACHE, `launchers-${hash}.img`);

const available = existsSync(LAUNCHER_DISK) || !spawnSync('micromamba', ['--version']).error;

/** None without micromamba. `mpirun` is the command that starts one in the guest. */
export const LAUNCHERS = (available ? ALL : []).map(({ name, folder }) => ({
  name,
  mpirun: `env PATH=${LAUNCHER_MOUNT}/${folder}/bin:$PATH I_MPI_ROOT=${LAUNCHER_MOUNT}/impi mpirun`,
}));

const run = (program, ...args) => promisify(execFile)(program, args, { maxBuffer: 2 ** 26 });

export async function buildLauncherDisk() {
  if (!available) console.log('No micromamba: the tests of MPI launchers will be skipped');
  if (!available || existsSync(LAUNCHER_DISK)) return;
  console.log(`Installing the MPI launchers in ${LAUNCHER_DISK}`);
  mkdirSync(CACHE, { recursive: true });
  const scratch = mkdtempSync(join(CACHE, 'launchers.'));
  try {
    const [root, disk] = [join(scratch, 'root'), join(scratch, 'disk.img')];
    for (const { folder, conda } of ALL) {
      await run(
        'micromamba',
        ...['create', '-y', '-q', '--override-channels', '-c', 'conda-forge', conda],
        ...['-p', join(root, folder), '--relocate-prefix', `${LAUNCHER_MOUNT}/${folder}`],
      );
    }
    await run('/sbin/mke2fs', ...'-q -t ext4 -O ^has_journal -d'.split(' '), root, disk, '2G');
    renameSync(disk, LAUNCHER_DISK);
  } finally {
    rmSync(scratch, { recursive: true });
  }
}
