// How soon `affinityctl jobs` answers after a start, with a full history.
import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import { state } from './report.js';
import { inTurn, PROJECT } from './rig.js';

const [JOBS, USERS] = [10_000, 10];
const SAMPLE = join(PROJECT, 'test/promises/fixtures/state-0.2.0/history/21.json');

function fillHistory(rig) {
  const folder = join(rig.folder, 'state/history');
  mkdirSync(folder, { recursive: true });
  const { format, job } = JSON.parse(readFileSync(SAMPLE, 'utf8'));
  for (let id = 1; id <= JOBS; id++) {
    const endedAt = new Date(Date.now() - 1000 * (JOBS - id)).toISOString();
    const uid = process.getuid() + (id % USERS);
    const own = { ...job, id: String(id), squeueId: undefined, uid, endedAt };
    writeFileSync(join(folder, `${id}.json`), JSON.stringify({ format, job: own }));
  }
}

/** From the start of the daemon's process to the end of a command that lists ended jobs. */
async function firstAnswer(rig) {
  await rig.stopDaemon();
  const start = performance.now();
  rig.spawnDaemon();
  while (!existsSync(rig.socket) && rig.daemon.exitCode === null) await delay(5);
  const env = { AFFINITY_SOCKET: rig.socket, AFFINITY_TIMEOUT: 60 };
  const args = [join(rig.build, 'dist/affinityctl.cjs'), 'jobs', '--json'];
  const { stdout } = await promisify(execFile)(process.execPath, args, { env });
  if (!stdout.includes(`"id":"${JOBS}"`)) throw new Error('the last job is not listed');
  return performance.now() - start;
}

export async function restart(rigs) {
  for (const rig of rigs) fillHistory(rig);
  const upgraded = await inTurn(rigs, 0, async (rig) => {
    const ms = await firstAnswer(rig);
    // A daemon that keeps an index is still making it.
    for (let before = 0; rig.usage().cpuMs > before + 10; await delay(500)) {
      before = rig.usage().cpuMs;
    }
    return ms;
  });
  state('affinityctl jobs after an upgrade', upgraded, 'ms');
  state('affinityctl jobs after a restart', await inTurn(rigs, 1, firstAnswer), 'ms', 1000);
}
