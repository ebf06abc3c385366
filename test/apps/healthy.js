// Each program, run as it should be on two CPUs. $WRAP stands before each rank of a launcher.
const ONE_THREAD = 'export OMP_NUM_THREADS=1\n';
const CORE = { core: true };

export const NUMPY = { result: '180000' };
export const MKL = { ...NUMPY, prefix: 'torch' };
export const SKLEARN = { result: '256000' };
export const HASHES = { result: '64' };
export const TORCH = { prefix: 'torch', result: '65536' };
export const R = { prefix: 'apps-more', result: '1000' };
export const JAVA = { prefix: 'apps-more', input: 'java', result: '148933' };
export const GO = { prefix: 'apps-more', input: 'go', result: '9592' };
export const MAKE = { input: 'functions', result: '20' };
export const READS = { input: 'reads', result: 'the same reads' };
export const GROMACS = { input: 'argon', result: '-1999' };
export const LAMMPS = { prefix: 'lammps-openmpi', result: '-6.476' };
export const POOLS = { prefix: 'pools', result: '100' };
export const NEW_PACKERS = { ...READS, prefix: 'pools' };
export const MPICH = { prefix: 'mpich', result: '240000' };
/** Ray starts a dozen processes at once, which is over long before the usual threshold. */
export const RAY = {
  ...HASHES,
  prefix: 'apps-more',
  seconds: 6,
  settings: { 'audit.oversubscribed_after': 5 },
};
export const DISK = {
  script:
    'again dd if=/dev/zero of=blocks bs=4k count=200 oflag=dsync status=none; echo result: written',
  result: 'written',
};
export const JUPYTER = { script: 'python -m notebook', result: '42' };
export const CONTAINER = { ...READS, prefix: 'apps-more', input: ['reads', 'container'] };

export const xz = (options) =>
  `again xz ${options} -1 --block-size=256K -c $DATA/reads.sam; unpacks xz -d`;
export const zstd = (options) =>
  `again zstd ${options} -12 -B512K -c $DATA/reads.sam; unpacks zstd -d`;
export const pigz = (options) => `again pigz ${options} -5 -c $DATA/reads.sam; unpacks gzip -d`;
export const samtools = (options) =>
  `again samtools view ${options} --no-PG -O bam,level=9 $DATA/reads.sam; unpacks samtools view --no-PG -h`;
export const make = (options) => `again make ${options} -sBf $PROGRAMS/Makefile PARTS=8; cat out`;
export const dask = (workers, options) =>
  `dask worker 127.0.0.1:8786 --host 127.0.0.1 --no-dashboard ${options} &\npython -m hashes dask ${workers}`;
export const torchrun = (ranks) =>
  `torchrun --master-addr 127.0.0.1 --nproc-per-node ${ranks} --no-python $WRAP python -m train`;
export const inContainer = (options) =>
  `again apptainer exec --no-privs --bind /usr,$DATA $DATA/container xz ${options} -1 --block-size=256K -c $DATA/reads.sam; unpacks xz -d`;

export const HEALTHY = [
  ['NumPy on OpenBLAS', NUMPY, 'python -m matrices 0'],
  ['NumPy on OpenBLAS in a Pool', NUMPY, `${ONE_THREAD}python -m matrices 2`, CORE],
  ['NumPy on MKL in a Pool', MKL, `${ONE_THREAD}python -m matrices 2`],
  ['three independent workers on two CPUs', MKL, `${ONE_THREAD}python -m matrices 3`, CORE],
  ['scikit-learn with two threads', SKLEARN, 'python -m clusters joblib 1'],
  ['scikit-learn under joblib', SKLEARN, 'python -m clusters joblib 2'],
  ['Python threads', HASHES, 'python -m hashes threads 2'],
  ['Numba', POOLS, 'python -m pools numba'],
  ['Polars', POOLS, 'python -m pools polars'],
  ['dask', HASHES, dask(1, '--nthreads 2')],
  ['Ray', RAY, 'python -m hashes ray 2'],
  ['PyTorch', TORCH, 'python -m train'],
  ['PyTorch with a data loader', TORCH, `${ONE_THREAD}python -m train --loaders 1`],
  ['torchrun', TORCH, torchrun(2), CORE],
  ['mp.spawn', TORCH, `${ONE_THREAD}python -m train --spawn 2`],
  ['R with mclapply', R, 'Rscript $PROGRAMS/tables.R 2'],
  ['R with data.table', R, 'R_DATATABLE_NUM_THREADS=2 Rscript $PROGRAMS/tables.R 0'],
  ['Java', JAVA, 'java -cp $DATA Primes'],
  ['Java on one CPU', { ...JAVA, cpus: 1 }, 'java -cp $DATA Primes'],
  ['Go', GO, '$DATA/primes'],
  ['make', MAKE, make('-j2')],
  ['xz', READS, xz('-T2'), CORE],
  ['zstd', NEW_PACKERS, zstd('-T2')],
  ['pigz', READS, pigz('-p 2')],
  ['samtools', READS, samtools('-@ 2')],
  ['GROMACS with two ranks', GROMACS, 'simulate gmx mdrun -ntmpi 2 -ntomp 1', CORE],
  ['two GROMACS runs', GROMACS, "twice 'simulate gmx mdrun -nt 1 -pin off'"],
  ['LAMMPS under Open MPI', LAMMPS, 'melt mpirun -n 2 $WRAP lmp'],
  ['two LAMMPS runs', LAMMPS, "twice 'melt mpirun --bind-to none -n 1 $WRAP lmp'"],
  ['mpi4py under MPICH', MPICH, 'mpirun -n 2 $WRAP python -m allreduce'],
  ['xz in Apptainer', CONTAINER, inContainer('-T2')],
  ['dd that waits for a disk, on one CPU', { ...DISK, cpus: 1 }, DISK.script],
  ['an idle Jupyter kernel, on one CPU', { ...JUPYTER, cpus: 1 }, JUPYTER.script],
].map(([name, job, script, more]) => ({ name, ...job, script, ...more }));
