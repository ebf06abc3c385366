import { execFile } from 'node:child_process';
import { isUid } from './runs.ts';

const TIMEOUT_MS = 10_000;

/**
 * Gives a user one key, where some jobs were stored under the name and others under the uid. A name
 * that no job has is not taken, as this host's users need not be the cluster's.
 */
export async function userNamer(users: readonly string[]): Promise<(user: string) => string> {
  const uids = users.filter(isUid);
  const entries = uids.length > 0 ? await passwdEntries(uids) : [];
  const stored = new Set(users);
  const names = new Map(
    entries.flatMap(([name = '', , uid]) => (stored.has(name) ? [[uid, name] as const] : [])),
  );
  return (user) => names.get(user) ?? user;
}

/** getent fails if it lacks any of them, and still prints the rest. */
function passwdEntries(uids: readonly string[]): Promise<string[][]> {
  return new Promise((resolve) => {
    execFile('getent', ['passwd', ...uids], { timeout: TIMEOUT_MS }, (_, stdout) => {
      resolve(stdout.split('\n').map((line) => line.split(':')));
    });
  });
}
