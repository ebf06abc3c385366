// What the programs read, and those of them that must be compiled. Each is made once, when needed.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

const range = (length) => [...Array(length).keys()];

/** Text that compresses, but not at once. */
function reads(count) {
  let state = 1;
  const next = (limit) => (state = (state * 48_271) % 2_147_483_647) % limit;
  const genome = range(200_000)
    .map(() => 'ACGT'[next(4)])
    .join('');
  const lines = range(count).map((id) => {
    const at = next(genome.length - 100);
    return `r${id}\t0\tc\t${at + 1}\t60\t100M\t*\t0\t0\t${genome.slice(at, at + 100)}\t*\n`;
  });
  return `@SQ\tSN:c\tLN:${genome.length}\n${lines.join('')}`;
}

/** 4,096 atoms of argon on a lattice. */
function argon() {
  const [side, spacing] = [16, 0.38];
  const atoms = range(side ** 3).map((id) => {
    const place = [id % side, Math.floor(id / side) % side, Math.floor(id / side ** 2)];
    const number = String(id + 1).padStart(5);
    return `${number}AR      AR${number}${place.map((at) => (at * spacing).toFixed(3).padStart(8)).join('')}\n`;
  });
  return {
    'conf.gro': `argon\n${atoms.length}\n${atoms.join('')}${` ${(side * spacing).toFixed(2)}`.repeat(3)}\n`,
    'topol.top': `[ defaults ]\n1 2\n[ atomtypes ]\nAR 39.948 0 A 0.34 0.997\n[ moleculetype ]\nAR 1\n[ atoms ]\n1 AR 1 AR AR 1\n[ system ]\nargon\n[ molecules ]\nAR ${atoms.length}\n`,
    'grompp.mdp':
      'nsteps = -1\ndt = 0.002\nnstlist = 10\nverlet-buffer-tolerance = -1\nrlist = 1.1\ngen-vel = yes\ngen-temp = 90\ngen-seed = 1\n',
  };
}

const functions = () =>
  range(20)
    .map(
      (id) =>
        `double f${id}(double *x, int n) { double s = 0; for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) s += x[i] * x[j] / (i + j + ${id}); return s; }\n`,
    )
    .join('');

/** The files to write, and the command to run beside them. */
const INPUTS = {
  reads: { files: () => ({ 'reads.sam': reads(50_000) }) },
  argon: { files: argon, command: 'gmx grompp -o argon.tpr' },
  functions: { files: () => ({ 'functions.c': functions() }) },
  java: { command: 'javac -d . "$PROGRAMS/Primes.java"' },
  go: { command: 'go build -o primes "$PROGRAMS/primes.go"' },
  // The container is empty, and takes its programs from the machine.
  container: {
    command: `mkdir -p container/{usr,etc,tmp,proc,sys,dev,var/tmp,.singularity.d/{env,actions}}
      cd container; ln -s usr/{bin,lib,lib64} .; touch etc/{passwd,group}`,
  },
};

/** Writes an input's files into `folder`, and gives the command that finishes it. */
export function writeInput(name, folder) {
  const { files = () => ({}), command = ':' } = INPUTS[name];
  for (const [file, text] of Object.entries(files())) writeFileSync(join(folder, file), text);
  return command;
}
