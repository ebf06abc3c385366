// What it costs to watch the GPUs of a settled job. The stand-in library answers at once, so this is
// our own part, and a real driver's time comes on top.
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { fakeNvmlLibrary, writeNvmlState } from '../test/support/fake-nvml.js';
import { SETTLE_MS, TASKS } from './audits.js';
import { ratio, skip, state } from './report.js';
import { Rig, together } from './rig.js';

const GPUS = 8;
const WINDOW_MS = 60_000;

/** Two daemons of this build watch one job, and only one of them has GPUs. */
export async function gpus([plain]) {
  if (!plain.cgroups) return skip('GPUs', 'making cgroups takes root');
  const watcher = new Rig(plain.build);
  try {
    await measure(plain, Object.assign(watcher, { cgroups: plain.cgroups }));
  } finally {
    await watcher.close();
  }
}

async function measure(plain, watcher) {
  const [nvml, times, conf] = ['nvml', 'probe-times', 'slurm.conf'].map(watcher.program);
  writeFileSync(conf, 'GresTypes=gpu');
  writeFileSync(join(dirname(conf), 'gres.conf'), `Name=gpu File=/dev/nvidia[0-${GPUS - 1}]`);
  const report = (pids) =>
    writeNvmlState(
      nvml,
      pids.map((pid) => ({ busy: 90, users: [{ pid }] })),
    );
  report(Array(GPUS).fill(1));
  await plain.startDaemon();
  await watcher.startDaemon(`slurm.conf = "${conf}"\ngpu.nvml_library = "${fakeNvmlLibrary()}"`, {
    FAKE_NVML_STATE: nvml,
    FAKE_NVML_TIMES: times,
  });
  const held = Array.from({ length: GPUS }, (_, index) => index).join();
  await plain.startJob(2, TASKS, 8, [plain, watcher], 'fence', { SLURM_STEP_GPUS: held });
  const job = async () => JSON.parse(await watcher.fetch('/v1/jobs/2'));
  report((await job()).steps[0].tasks.slice(0, GPUS).map(({ pid }) => pid));
  await delay(SETTLE_MS);

  const cpuMs = () => together([plain, watcher], (rig) => rig.usage().cpuMs);
  writeFileSync(times, '');
  const before = await cpuMs();
  await delay(WINDOW_MS);
  const [without, daemon] = (await cpuMs()).map((ms, index) => ms - before[index]);
  const probes = readFileSync(times, 'utf8').match(/\d+/g) ?? [];
  const probeMs = probes.reduce((total, nanoseconds) => total + nanoseconds / 1e6, 0);
  if (!(await job()).gpuUse?.every(({ pids }) => pids?.length === 1) || probes.length === 0) {
    throw new Error("the daemon did not see the GPUs' processes");
  }
  state('Share of one core over a settled job', [(100 * without) / WINDOW_MS], '%');
  state(`  with ${GPUS} GPUs, the probe included`, [(100 * (daemon + probeMs)) / WINDOW_MS], '%');
  ratio('  beside none', (daemon + probeMs) / without, 1.5);
}
