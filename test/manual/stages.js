// The made-up nodes and jobs on which the manual's examples run.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pino from 'pino';
import { onTestFinished } from 'vitest';
import { buildLocalApp } from '../../src/serve/api/app.ts';
import { listenOn } from '../../src/serve/api/unix-socket.ts';
import { Metrics } from '../../src/serve/metrics/metrics.ts';
import { formatDirectives } from '../../src/bind/decide/directives.ts';
import { LEFT_ALONE } from '../../src/bind/decide/outcome.ts';
import { range } from '../../src/base/collections.ts';
import { packArchive } from '../../src/node/linux/archive.ts';
import { ALICE, fakeNode, OPENMP } from '../support/fake-node.js';
import { ASKED, gpuNode } from '../support/gpu-node.js';
import { filesOf, NODE_FOLDER } from '../support/machines.js';
import { scratch } from '../support/scratch.js';
import { HOST_BRIDGE, SOUND } from '../support/site.js';

const COUNTS = 'Sockets=2 CoresPerSocket=16 ThreadsPerCore=2 RealMemory=250000';
const SOCKETS = ['0-15,32-47', '16-31,48-63'];
const FOUR_GPUS = [0, 0, 1, 1].map((socket) => SOCKETS[socket]);

function server({ threads = 2, gpus } = {}) {
  const memory = [0, 1].map((node) => [
    `${NODE_FOLDER}/node${node}/meminfo`,
    `Node ${node} MemTotal: 131000000 kB`,
  ]);
  const files = { ...HOST_BRIDGE, ...Object.fromEntries(memory) };
  return filesOf(`2x16x${threads}`, { order: 'split', gpus, files });
}

function slurmFiles({ cores = '16-31', select = 'cons_tres', folder = '.' } = {}) {
  return {
    [`${folder}/slurm.conf`]: `${SOUND}
SelectType=select/${select}
SelectTypeParameters=CR_Core_Memory
GresTypes=gpu
PartitionName=cpu Nodes=cpu[01-40] Default=YES
PartitionName=gpu Nodes=gpu[1-8]
NodeName=cpu[01-40] ${COUNTS}
NodeName=gpu[1-8] ${COUNTS} Gres=gpu:4
DefMemPerCPU=3900
PrologFlags=Contain\n`,
    [`${folder}/gres.conf`]: `NodeName=gpu[1-8] Name=gpu File=/dev/nvidia[0-1] Cores=0-15
NodeName=gpu[1-8] Name=gpu File=/dev/nvidia[2-3] Cores=${cores}\n`,
    [`${folder}/cgroup.conf`]: 'ConstrainCores=yes\nConstrainDevices=yes\nConstrainRAMSpace=yes\n',
  };
}

const onNode = (files, more = '') => ({
  cwd: scratch(files),
  options: `--sysroot . --slurm-version 24.11 ${more}`,
});
const onGpuNode = (gpus, slurm) =>
  onNode({ ...server({ gpus }), ...slurmFiles(slurm) }, '--slurm-conf slurm.conf --node gpu1');

/** `odd` has the captures that are not as their line says. A null one is missing. */
function cluster(files, odd = {}) {
  const cwd = scratch(files);
  const [cpu, gpu] = [capture(server()), capture(server({ gpus: FOUR_GPUS }))];
  const captures = Object.fromEntries([
    ...range(40).map((index) => [`cpu${String(index + 1).padStart(2, '0')}`, cpu]),
    ...range(8).map((index) => [`gpu${index + 1}`, gpu]),
    ...Object.entries(odd),
  ]);
  mkdirSync(join(cwd, 'captures'));
  for (const [node, bytes] of Object.entries(captures)) {
    if (bytes) writeFileSync(join(cwd, 'captures', `${node}.tar.gz`), bytes);
  }
  return { cwd };
}
const capture = (files) =>
  packArchive(new Map(Object.entries(files).map(([path, text]) => [path, `${text}\n`])));

/** A batch job of whoever runs the test, a minute after its four workers all pinned themselves to one CPU. */
async function pileUp() {
  const node = await fakeNode({
    slurm: { 'slurm.conf': SOUND, 'cgroup.conf': 'ConstrainCores=yes' },
  });
  const env = { SLURM_JOB_USER: 'alice', SLURMD_NODENAME: 'n1' };
  const uid = process.getuid();
  const { pid } = node.spawnTask({ step: 'batch', name: 'job.sh', jobCpus: '0-3', uid, env });
  node.workers(pid, 4, { ...OPENMP, cpus: '0', env: { OMP_PROC_BIND: 'true' } });
  await node.pass(61);
  return { node, caller: { pid, uid }, env };
}

async function serving({ services, folder }) {
  const server = await buildLocalApp({
    services,
    metrics: new Metrics(services),
    log: pino({ enabled: false }),
  });
  const socket = join(folder, 'api.sock');
  await listenOn(server, socket);
  onTestFinished(() => void server.close());
  return { socket };
}

export const STAGES = {
  'small-node': () =>
    onNode(filesOf('2x4x2', { gpus: ['0,2,4,6,8,10,12,14', '1,3,5,7,9,11,13,15'] })),

  'eight-numa-nodes': () => {
    const gpus = [1, 2, 5, 7].map((at) => `${6 * at}-${6 * at + 5},${6 * at + 48}-${6 * at + 53}`);
    return onNode(filesOf('2x24x2', { order: 'split', numa: 4, gpus }));
  },

  'gpu-node': () => onGpuNode(FOUR_GPUS, { cores: SOCKETS[1] }),
  'lost-gpu': () => onGpuNode(FOUR_GPUS.slice(0, 3)),

  'login-node': () => ({
    cwd: scratch({
      ...slurmFiles(),
      'train.sh': '#!/bin/bash\n#SBATCH --nodes=1 --ntasks=8 --gres=gpu:8\nsrun ./train\n',
      'solve.sh': '#!/bin/bash\n#SBATCH -n1 -c32 --mem=100G\nmpirun -n 32 ./solve\n',
    }),
    options: '--slurm-conf slurm.conf --slurm-version 24.11',
  }),

  'odd-cluster': () => {
    const withoutSmt = capture(server({ threads: 1 }));
    const damaged = withoutSmt.subarray(0, 200);
    const odd = { cpu07: withoutSmt, cpu08: withoutSmt, cpu21: damaged, cpu39: null, cpu40: null };
    return cluster(slurmFiles(), odd);
  },
  'sound-cluster': () => cluster(slurmFiles({ select: 'cons_res', folder: 'next' })),

  'new-site': () => ({
    cwd: scratch({ 'slurm.conf': 'Prolog=/etc/slurm/prolog.sh\n' }),
    options: '--slurm-conf slurm.conf --slurm-version 24.11.5',
  }),
  'layered-settings': () => ({
    cwd: scratch({
      'affinityd.toml': 'binding.default = "auto"\nreport.notify = true\n',
      'conf.d/50-gpu.toml': 'binding.default = "off"\n',
      'conf.d/60-http.toml': 'http.listen = "9876"\n',
    }),
  }),

  'typo-in-settings': () => ({
    cwd: scratch({ 'new.toml': '[audit]\nrespread = true\nintervall = 5\n' }),
  }),

  'piled-job': async () => serving((await pileUp()).node),

  async 'disturbed-job'() {
    const node = await fakeNode({ slurm: { 'slurm.conf': SOUND } });
    const { kernel } = node;
    const job = { step: 'batch', name: 'job.sh', jobCpus: '0-3' };
    const { pid } = node.spawnTask(job);
    const [unpacking] = node.workers(pid, 1, { name: 'tar' });
    await node.pass(40);
    kernel.exit(unpacking);
    for (const cpu of range(4)) node.workers(pid, 1, { name: 'solver', cpus: String(cpu) });
    await node.pass(120);
    kernel.makeCgroup('/system.slice/backup.service');
    kernel.spawn({ name: 'rsync', cgroup: '/system.slice/backup.service', cpus: '2', busy: 1 });
    await node.pass(121);
    // The page shows what the owner sees, even if root runs the test.
    const { jobs } = node.services;
    const one = jobs.one.bind(jobs);
    jobs.one = (_, id) => one({ uid: ALICE }, id);
    return serving(node);
  },

  async 'gpu-job'() {
    const { node, script, workers } = await gpuNode();
    const uid = process.getuid();
    workers(await script({ uid, name: 'job.sh', env: ASKED }), [0, 2], { busy: 1 });
    await node.pass(400);
    return serving(node);
  },

  async 'ended-job'() {
    const { node, caller, env } = await pileUp();
    const messages = await node.services.reporter.atTaskEnd(caller, '1', env);
    const printed = formatDirectives({ ...LEFT_ALONE, messages }).replace(/^print /gm, '');
    return { cwd: scratch({ 'slurm-1.out': printed }) };
  },
};
