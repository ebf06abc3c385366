// Starts a private daemon, binds real processes through it, and shows what the kernel says.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

const dist = (name) => join(import.meta.dirname, '../dist', name);
const folder = mkdtempSync(join(tmpdir(), 'affinityd-demo-'));
const [config, socket] = [join(folder, 'config'), join(folder, 'api.sock')];
const REPORT =
  'echo "task $AFFINITY_LOCAL_ID: the kernel says $(grep Cpus_allowed_list /proc/$$/status)"';

function show(title, args, expectedStatus = 0) {
  console.log(`\n## ${title}\n$ affinityctl ${args.join(' ').replace(REPORT, '...')}`);
  const env = { ...process.env, AFFINITY_SOCKET: socket };
  const { status } = spawnSync(process.execPath, [dist('affinityctl.cjs'), ...args], {
    env,
    stdio: 'inherit',
  });
  if (status !== expectedStatus) throw new Error(`affinityctl exited with ${status}`);
}

const twoTasks = (spec) => ['run', '--tasks', '2', '--bind', spec, '--', 'sh', '-c', REPORT];

writeFileSync(config, '');
const daemon = spawn(
  process.execPath,
  [dist('affinityd.cjs'), '--config', config, '--socket', socket, '--state-dir', folder],
  { stdio: ['ignore', 'pipe', 'inherit'] },
);
const exited = once(daemon, 'exit');
try {
  const ready = new Promise((resolve) => {
    createInterface({ input: daemon.stdout }).on(
      'line',
      (line) => JSON.parse(line).msg === 'ready' && resolve(),
    );
  });
  await Promise.race([ready, exited]);
  if (daemon.exitCode !== null) throw new Error('the daemon did not start');

  const [map, masks] = availableParallelism() > 1 ? ['1,0', '0x3,0x2'] : ['0', '0x1'];
  show('This machine', ['topology']);
  show(
    'A map: each number is one CPU, counted within those that we may use',
    twoTasks(`relative,map_cpu:${map}`),
  );
  show('Masks: each is a set of CPUs', twoTasks(`relative,mask_cpu:${masks}`));
  show('A mistake starts no task', twoTasks('map_cpu:0,9999'), 1);
} finally {
  daemon.kill();
  await exited;
  rmSync(folder, { recursive: true });
}
