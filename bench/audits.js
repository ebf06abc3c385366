import { setTimeout as delay } from 'node:timers/promises';
import { compare, CPU, median, quantile, skip, state, which } from './rig.js';

const TASKS = 256;
/** By then the daemon has read each task's variables for the last time but one, and V8 has tidied its heap. */
const SETTLE_MS = 35_000;
const WINDOW_MS = 16_000;

const auditsDone = async (rig) =>
  Number(/^affinityd_audits_total (\d+)/m.exec(await rig.fetch('/metrics'))[1]);

/** All of the daemon's CPU time over a window, at the default interval, by the audits in it. */
async function auditCost(rig, settleMs = SETTLE_MS) {
  await delay(settleMs);
  const [audits, before] = [await auditsDone(rig), rig.usage()];
  await delay(WINDOW_MS);
  const after = rig.usage();
  const cpuMs = after.cpuMs - before.cpuMs;
  return {
    ...after,
    percent: (cpuMs / WINDOW_MS) * 100,
    perAudit: cpuMs / ((await auditsDone(rig)) - audits),
  };
}

async function scrapeTime(rig, where) {
  const times = [];
  for (let count = 0; count < 101; count++) {
    const start = performance.now();
    await rig.fetch('/metrics', where);
    times.push(performance.now() - start);
  }
  return median(times);
}

async function scrapes(rig) {
  const exporter = which('prometheus-node-exporter');
  if (!exporter) {
    return skip('/metrics with 256 tasks', 'prometheus-node-exporter is not installed');
  }
  const where = { host: '127.0.0.1', port: 20_000 + (process.pid % 10_000) };
  const child = rig.start(exporter, [`--web.listen-address=${where.host}:${where.port}`], {
    stdio: 'ignore',
  });
  await delay(1000);
  if (child.exitCode !== null) {
    throw new Error(`the node exporter could not take port ${where.port}`);
  }
  compare(
    '/metrics with 256 tasks',
    await scrapeTime(rig),
    'the node exporter',
    await scrapeTime(rig, where),
    0.25,
  );
  child.kill();
}

async function launchTail(rig) {
  const options = { spec: `strict,repair,map_cpu:${CPU}`, rounds: 2000 };
  await rig.launch([rig.program('hook')], options);
  return quantile(
    (await rig.launch([rig.program('hook')], options)).map(({ wall }) => wall),
    0.99,
  );
}

export async function audits(rig) {
  if (!rig.cgroups) return skip('Audits and scrapes', 'making cgroups takes root');
  await rig.startDaemon();
  let endJob = await rig.startJob(2, TASKS, 8);
  const small = await auditCost(rig);
  // A node that starts no process between audits lets the daemon keep its lists of threads.
  const forks = rig.start('/bin/sh', ['-c', 'while sleep 0.5; do :; done']);
  const forking = await auditCost(rig, 0);
  forks.kill();
  const peer = which('hwloc-ps');
  if (peer) {
    const peerMs = median(
      (await rig.launch([peer, '-a', '-t'], { rounds: 11, uid: 0 })).map(({ cpu }) => cpu),
    );
    compare('One audit of 2,048 threads, CPU time', small.perAudit, 'hwloc-ps -a -t', peerMs, 0.15);
    compare('The same while the node starts processes', forking.perAudit, 'hwloc-ps -a -t', peerMs);
  } else {
    skip('One audit of 2,048 threads', 'hwloc-ps is not installed');
  }
  state('Share of one core with 256 tasks', small.percent, '%', 0.5);
  state('Resident memory with 256 tasks', small.residentMiB, 'MiB', 80);
  await scrapes(rig);
  await endJob();

  endJob = await rig.startJob(3, TASKS, 80);
  compare(
    'One audit of 20,480 threads, CPU time',
    (await auditCost(rig)).perAudit,
    'that of 2,048',
    small.perAudit,
    12,
  );

  await rig.startDaemon('audit.interval = 3600');
  const quiet = await launchTail(rig);
  // Audits follow each other as closely as the daemon allows, so that launches do meet them.
  await rig.startDaemon('audit.interval = 0.05');
  await delay(5000);
  const scraper = setInterval(() => rig.fetch('/metrics'), 100);
  const busy = await launchTail(rig);
  clearInterval(scraper);
  compare('Launch in audits and scrapes, 99th pct.', busy, 'the same when quiet', quiet, 5);
  await endJob();
}

export async function idle(rig) {
  await rig.cgroups?.remove(rig.cgroups.task().jobPath);
  await rig.startDaemon();
  // V8 tidies its heap a few times after start-up.
  await delay(45_000);
  const before = rig.usage();
  await delay(35_000);
  state('Wake-ups in 35 s with no jobs', rig.usage().wakeUps - before.wakeUps, '', 0);
}

export async function soak(rig) {
  if (!rig.cgroups) return skip('The soak', 'making cgroups takes root');
  await rig.startDaemon();
  await rig.startJob(4, TASKS, 8);
  for (let step = 1; step <= 10; step++) {
    await rig.launch([rig.program('hook')], {
      spec: `strict,repair,map_cpu:${CPU}`,
      rounds: 10_000,
      step,
    });
    await rig.cgroups.remove(rig.cgroups.task().jobPath);
    await delay(2500);
    const { residentMiB, descriptors, watches } = rig.usage();
    state(
      `After ${step * 10},000 launches`,
      residentMiB,
      `MiB, ${descriptors} descriptors, ${watches} watches`,
      80,
    );
  }
}
