import { setTimeout as delay } from 'node:timers/promises';
import { compare, skip, state } from './report.js';
import { CPU, inTurn, median, quantile, sample, together, which } from './rig.js';

export const TASKS = 256;
/** By then the daemon has read each task's variables for the last time, and V8 has tidied its heap. */
export const SETTLE_MS = 105_000;
/** Long enough to hold one of the daemon's checkpoints. */
const WINDOW_MS = 30_000;
const REPAIR = { spec: `strict,repair,map_cpu:${CPU}` };

const column = (results, name) => results.map((result) => result[name]);

const auditsDone = async (rig) =>
  Number(/^affinityd_audits_total (\d+)/m.exec(await rig.fetch('/metrics'))[1]);

/** All of the daemon's CPU time over a window, at the default interval, by the audits in it. */
async function auditCost(rig, settleMs) {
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

const auditCosts = (rigs, settleMs = SETTLE_MS) =>
  together(rigs, (rig) => auditCost(rig, settleMs));

async function scrapeTimes(rigs, where) {
  const times = await sample(rigs, 101, async (rig) => {
    const start = performance.now();
    await rig.fetch('/metrics', where);
    return performance.now() - start;
  });
  return times.map(median);
}

async function scrapes(rigs) {
  const [first] = rigs;
  const exporter = which('prometheus-node-exporter');
  const ours = await scrapeTimes(rigs);
  if (!exporter) {
    state('/metrics with 256 tasks', ours, 'ms');
    return skip('', 'prometheus-node-exporter is not installed');
  }
  const where = { host: '127.0.0.1', port: 20_000 + (process.pid % 10_000) };
  const child = first.start(exporter, [`--web.listen-address=${where.host}:${where.port}`], {
    stdio: 'ignore',
  });
  await delay(1000);
  if (child.exitCode !== null) {
    throw new Error(`the node exporter could not take port ${where.port}`);
  }
  const theirs = await scrapeTimes([first], where);
  compare('/metrics with 256 tasks', ours, 'the node exporter', theirs);
  child.kill();
}

/** The other daemon is stopped meanwhile, or its audits would be in this one's tail. */
async function launchTails(rigs, { scraped }) {
  const launchAlone = (rounds) => async (rig) => {
    const others = rigs.filter((other) => other !== rig);
    for (const other of others) other.daemon.kill('SIGSTOP');
    const pending = [];
    // Caught at once: an unhandled failure would end the run without removing its cgroups.
    const scrape = () => pending.push(rig.fetch('/metrics').catch((error) => error));
    const scraper = scraped && setInterval(scrape, 100);
    const launching = rig.launch([rig.program('hook')], { ...REPAIR, rounds });
    const times = column(await launching.finally(() => clearInterval(scraper)), 'wall');
    const failure = (await Promise.all(pending)).find((answer) => answer instanceof Error);
    if (failure) throw failure;
    for (const other of others) other.daemon.kill('SIGCONT');
    // It catches up with what it missed before its own turn.
    if (others.length > 0) await delay(200);
    return times;
  };
  await sample(rigs, 1, launchAlone(2000));
  return (await sample(rigs, 8, launchAlone(500))).map((times) => quantile(times, 0.99));
}

export async function audits(rigs) {
  const [first] = rigs;
  if (!first.cgroups) return skip('Audits and scrapes', 'making cgroups takes root');
  // The daemons audit one and the same job at the same time.
  for (const rig of rigs) rig.cgroups = first.cgroups;
  const restart = (settings) => together(rigs, (rig) => rig.startDaemon(settings));
  await restart();
  // Held by repair, so that it never rests, and each audit is a close one.
  let endJob = await first.startJob(2, TASKS, 8, rigs, 'repair');
  const small = await auditCosts(rigs);
  // A node that starts no process between audits lets the daemon keep its lists of threads.
  const forks = first.start('/bin/sh', ['-c', 'while sleep 0.5; do :; done']);
  const forking = column(await auditCosts(rigs, 0), 'perAudit');
  forks.kill();
  const perAudit = column(small, 'perAudit');
  const peer = which('hwloc-ps');
  if (peer) {
    const runs = await first.launch([peer, '-a', '-t'], { rounds: 11, uid: 0 });
    const peerMs = [median(column(runs, 'cpu'))];
    compare('One audit of 2,048 threads, CPU time', perAudit, 'hwloc-ps -a -t', peerMs);
    compare('The same while the node starts processes', forking, 'hwloc-ps -a -t', peerMs);
  } else {
    skip('One audit of 2,048 threads', 'hwloc-ps is not installed');
  }
  state('Share of one core with 256 repaired tasks', column(small, 'percent'), '%');
  await scrapes(rigs);
  await endJob();

  endJob = await first.startJob(3, TASKS, 80, rigs, 'repair');
  const large = column(await auditCosts(rigs), 'perAudit');
  compare('One audit of 20,480 threads, CPU time', large, 'that of 2,048', perAudit);

  await restart('audit.interval = 3600');
  const quiet = await launchTails(rigs, { scraped: false });
  // Audits follow each other as closely as the daemon allows, so that launches do meet them.
  await restart('audit.interval = 0.05');
  await delay(5000);
  const busy = await launchTails(rigs, { scraped: true });
  compare('Launch in audits and scrapes, 99th pct.', busy, 'the same when quiet', quiet);
  await endJob();
}

export async function idle(rigs) {
  const wakeUps = await together(rigs, async (rig) => {
    await rig.startDaemon();
    // V8 tidies its heap a few times after start-up.
    await delay(45_000);
    const before = rig.usage();
    await delay(35_000);
    return rig.usage().wakeUps - before.wakeUps;
  });
  state('Wake-ups in 35 s with no jobs', wakeUps, '', 0);
}

export async function soak(rigs) {
  if (!rigs[0].cgroups) return skip('The soak', 'making cgroups takes root');
  await together(rigs, async (rig) => {
    await rig.startDaemon();
    await rig.startJob(4, TASKS, 8);
  });
  const readings = [];
  for (let step = 1; step <= 10; step++) {
    const usages = await inTurn(rigs, step, async (rig) => {
      await rig.launch([rig.program('hook')], { ...REPAIR, rounds: 10_000, step });
      await rig.cgroups.remove(rig.cgroups.task().jobPath);
      await delay(2500);
      return rig.usage();
    });
    readings.push(usages);
    state(`Memory after ${step * 10},000 launches`, column(usages, 'residentMiB'), 'MiB', 96);
  }
  for (const name of ['descriptors', 'watches']) {
    state(`Its ${name} after 10,000`, column(readings[0], name), '');
    state(`Its ${name} after 100,000`, column(readings.at(-1), name), '');
  }
}
