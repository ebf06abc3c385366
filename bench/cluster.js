// `check --all` on a cluster's worth of captures.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { pathToFileURL } from 'node:url';
import { gunzipSync, gzipSync } from 'node:zlib';
import { buildSync } from 'esbuild';
import { state } from './report.js';

const NODES = 2000;
const MEMORY_KIB = 527_000_000;
const CPU_NODE = { cores: 32, threads: 2, gpus: 0 };
const GPU_NODE = { ...CPU_NODE, gpus: 4 };
const LINE = 'Sockets=2 CoresPerSocket=32 ThreadsPerCore=2 RealMemory=500000';

const nameOf = (index) => `n${String(index).padStart(4, '0')}`;
const hasGpus = (index) => index >= 1600;
/** The nodes that are not as their line says. */
const ODD = new Map([
  [7, { ...CPU_NODE, threads: 1 }],
  [1777, { ...GPU_NODE, gpus: 3 }],
]);

/** Only this build is measured, as the first release has no such command. */
export async function cluster([rig]) {
  const captures = await writeCaptures(rig);
  const names = Array.from({ length: NODES }, (_, index) => nameOf(index));
  const layouts = {
    'check --all, 2,000 captures': [['n[0000-1599]'], ['n[1600-1999]']],
    'The same with a line for each node': [false, true].map((gpus) =>
      names.filter((_, index) => hasGpus(index) === gpus),
    ),
  };
  for (const [row, lines] of Object.entries(layouts)) {
    const { seconds, mebibytes, report } = await measure(rig, captures, writeConf(rig, ...lines));
    const faulty = report.findings.filter(({ severity }) => severity === 'error');
    const named = [...new Set(faulty.map(({ nodes }) => nodes))].sort().join();
    if (report.nodes.checked !== 'n[0000-1999]' || named !== [...ODD.keys()].map(nameOf).join()) {
      throw new Error(`check --all gave a wrong answer: ${JSON.stringify(report)}`);
    }
    state(row, [seconds], 's', 30);
    state('  the peak memory of all its processes', [mebibytes], 'MiB', 500);
  }
}

/** Its helpers are TypeScript, so they are bundled first. */
export async function loadCapturedNodes(rig) {
  const outfile = join(rig.folder, 'captured-nodes.cjs');
  const entryPoints = [join(import.meta.dirname, 'captured-nodes.js')];
  buildSync({ entryPoints, bundle: true, platform: 'node', outfile });
  return (await import(pathToFileURL(outfile))).default;
}

/** No two archives are the same, as no two nodes have just the same memory. */
async function writeCaptures(rig) {
  const { capturedNode, memoryFiles, packArchive } = await loadCapturedNodes(rig);
  const tarOf = (files) =>
    gunzipSync(packArchive(new Map(Object.entries(files).map(([at, it]) => [at, `${it}\n`]))));
  const tars = new Map(
    [CPU_NODE, GPU_NODE, ...ODD.values()].map((kind) => [
      kind,
      tarOf({ ...memoryFiles(MEMORY_KIB), ...capturedNode(kind) }),
    ]),
  );
  const folder = join(rig.folder, 'captures');
  mkdirSync(folder);
  for (let index = 0; index < NODES; index++) {
    const tar = tars.get(ODD.get(index) ?? (hasGpus(index) ? GPU_NODE : CPU_NODE));
    // Packing each afresh would take minutes, so only the figure of NUMA node 0 is replaced.
    tar.write(`MemTotal: ${MEMORY_KIB / 4 + index * 16}`, tar.indexOf('MemTotal: '));
    writeFileSync(join(folder, `${nameOf(index)}.tar.gz`), gzipSync(tar));
  }
  return folder;
}

function writeConf({ folder }, cpuLines, gpuLines) {
  const write = (name, lines) => writeFileSync(join(folder, name), `${lines.join('\n')}\n`);
  write('cgroup.conf', ['ConstrainCores=yes', 'ConstrainDevices=yes']);
  write(
    'gres.conf',
    gpuLines.flatMap((names) => [
      `NodeName=${names} Name=gpu File=/dev/nvidia[0-1] Cores=0-31`,
      `NodeName=${names} Name=gpu File=/dev/nvidia[2-3] Cores=32-63`,
    ]),
  );
  write('slurm.conf', [
    'TaskPlugin=task/affinity,task/cgroup',
    'SelectType=select/cons_tres',
    'GresTypes=gpu',
    ...cpuLines.map((names) => `NodeName=${names} ${LINE}`),
    ...gpuLines.map((names) => `NodeName=${names} ${LINE} Gres=gpu:4`),
  ]);
  return join(folder, 'slurm.conf');
}

/** The memory is the sum of each process's own peak, which is never less than their joint one. */
async function measure(rig, captures, slurmConf) {
  const start = performance.now();
  const child = rig.start(
    process.execPath,
    [
      ...[join(rig.build, 'dist/affinityctl.cjs'), 'check', '--all', '--json'],
      ...['--captures', captures, '--slurm-conf', slurmConf, '--slurm-version', '24.11'],
    ],
    { stdio: ['ignore', 'pipe', 'ignore'] },
  );
  const peaks = new Map();
  const watch = setInterval(() => {
    const workers = readProc(`${child.pid}/task/${child.pid}/children`).match(/\d+/g) ?? [];
    for (const pid of [child.pid, ...workers]) {
      const peak = /VmHWM:\s*(\d+)/.exec(readProc(`${pid}/status`));
      if (peak) peaks.set(pid, peak[1] / 1024);
    }
  }, 100);
  const [output] = await Promise.all([text(child.stdout), child.exited]);
  clearInterval(watch);
  return {
    seconds: (performance.now() - start) / 1000,
    mebibytes: [...peaks.values()].reduce((sum, peak) => sum + peak),
    report: JSON.parse(output),
  };
}

/** Empty for a process that has just ended. */
function readProc(path) {
  try {
    return readFileSync(`/proc/${path}`, 'utf8');
  } catch (error) {
    if (error.code === 'ENOENT' || error.code === 'ESRCH') return '';
    throw error;
  }
}
