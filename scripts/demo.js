// Stages a pile-up under a private daemon, shows what the user is told, and follows the advice.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { json, text } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';

const MAX_CORES = 4;
const [PILED_SECONDS, FIXED_SECONDS] = [14, 5];

const dist = (name) => join(import.meta.dirname, '../dist', name);
const folder = mkdtempSync(join(tmpdir(), 'affinityd-demo-'));
const socketPath = join(folder, 'api.sock');
const env = { PATH: process.env.PATH, AFFINITY_SOCKET: socketPath };

async function startDaemon() {
  const config = join(folder, 'config');
  writeFileSync(config, '');
  const paths = ['--config', config, '--socket', socketPath, '--state-dir', folder];
  const daemon = spawn(process.execPath, [dist('affinityd.cjs'), ...paths], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  daemon.exited = once(daemon, 'exit');
  for await (const line of createInterface({ input: daemon.stdout })) {
    if (JSON.parse(line).msg !== 'ready') continue;
    daemon.stdout.resume();
    return daemon;
  }
  throw new Error('the daemon did not start');
}

/** One CPU of each of the cores that we may use. */
function pickCpus() {
  const args = ['run', '--json', '--tasks', '1', '--bind', 'one_thread,none', 'true'];
  const output = execFileSync(process.execPath, [dist('affinityctl.cjs'), ...args], { env });
  const runs = JSON.parse(output).tasks[0].cpus.split(',');
  const cpus = runs.flatMap((run) => {
    const [first, last = first] = run.split('-').map(Number);
    return Array.from({ length: last - first + 1 }, (_, offset) => first + offset);
  });
  return cpus.slice(0, MAX_CORES);
}

/** `affinityctl run` stands for Slurm here. */
function startJob(cpus, script, seconds) {
  const args = ['run', '--tasks', '1', '--cpus', cpus.join(), '--bind', 'observe,none'];
  const command = ['sh', '-c', `${script.join('\n')}\nexec ./solver ${seconds}`];
  const job = spawn(process.execPath, [dist('affinityctl.cjs'), ...args, ...command], {
    env,
    cwd: folder,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  return { id: `run-${job.pid}`, output: text(job.stdout) };
}

/** The call that a TaskEpilog makes. */
async function askForReport(id) {
  const headers = { 'content-type': 'application/json' };
  const call = request({ socketPath, method: 'POST', path: `/v1/jobs/${id}/report`, headers });
  const body = JSON.stringify({ env: { SLURMD_NODENAME: 'demo' } });
  const [response] = await once(call.end(body), 'response');
  return (await json(response)).messages;
}

async function show(cpus) {
  const script = [`export OMP_NUM_THREADS=${cpus.length} GOMP_CPU_AFFINITY=${cpus[0]}`];
  console.log(
    `A job has ${cpus.length} cores. Its script has a line left over from another machine:`,
  );
  console.log(`\n    ${script[0]}\n`);
  const piled = startJob(cpus, script, PILED_SECONDS);
  await delay((PILED_SECONDS - 1) * 1000);
  const report = await askForReport(piled.id);
  const before = (await piled.output).trim();
  console.log(`It does ${before}. At its end, its owner reads this on its stderr:\n`);
  console.log(report.map((line) => `    affinityd: ${line}\n`).join(''));

  const [fix] = /unset .*/.exec(report.join('\n')) ?? [];
  if (!fix) throw new Error('the report has no advice to follow');
  console.log(`The owner adds "${fix}", and runs it again.`);
  const after = (await startJob(cpus, [...script, fix], FIXED_SECONDS).output).trim();
  const gain = parseFloat(after) / parseFloat(before);
  console.log(`Now it does ${after}, which is ${gain.toFixed(1)} times as fast.`);
}

let daemon;
try {
  const source = join(import.meta.dirname, 'solver.c');
  execFileSync('cc', ['-O1', '-fopenmp', '-o', join(folder, 'solver'), source]);
  daemon = await startDaemon();
  const cpus = pickCpus();
  if (cpus.length > 1) await show(cpus);
  else console.log('The demo needs two cores, and may use only one here.');
} finally {
  daemon?.kill();
  await daemon?.exited;
  rmSync(folder, { recursive: true });
}
