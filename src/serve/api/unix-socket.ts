import { once } from 'node:events';
import { chmod, lstat, mkdir, rm, writeFile } from 'node:fs/promises';
import { connect, type Server } from 'node:net';
import { dirname } from 'node:path';
import { errnoOf, ignoreGone } from '../../base/files.ts';
import { Problem } from '../../base/problem.ts';

/** Every task of a large step connects at once. */
const BACKLOG = 4096;
/** The size of sockaddr_un.sun_path, less its NUL. Node would silently cut a longer path. */
const MAX_PATH_BYTES = 107;

export function requireSocketPath(path: string): void {
  if (Buffer.byteLength(path) <= MAX_PATH_BYTES) return;
  throw new Problem(
    'bad-request',
    `cannot listen on ${path}: it is longer than ${MAX_PATH_BYTES} bytes`,
  );
}

/** Makes the socket's folder and removes a dead daemon's socket, but never a living one's. */
export async function claimSocketPath(path: string): Promise<void> {
  const refuse = (why: string) => new Problem('bad-request', `cannot listen on ${path}: ${why}`);
  requireSocketPath(path);
  await mkdir(dirname(path), { recursive: true, mode: 0o755 });
  const existing = await lstat(path).catch(ignoreGone);
  if (!existing) return;
  if (!existing.isSocket()) throw refuse('it exists and is not a socket');
  if (await isListening(path)) throw refuse('another daemon is listening there');
  await rm(path);
}

/** Listens on a path, or on the descriptor that systemd passed. */
export async function listenOn(server: Server, address: string | number): Promise<void> {
  const where = typeof address === 'number' ? { fd: address } : { path: address };
  await once(server.listen(where, BACKLOG), 'listening');
  // Any user's task may connect; what it may do is decided from its credentials.
  if (typeof address === 'string') await chmod(address, 0o666);
}

/** A task with no request calls us only where this file exists, which spares most launches. */
export async function askForAllTasks(socket: string, wanted: boolean): Promise<void> {
  const flag = `${socket}.all-tasks`;
  await (wanted ? writeFile(flag, '') : rm(flag, { force: true }));
}

async function isListening(path: string): Promise<boolean> {
  const probe = connect(path);
  try {
    await once(probe, 'connect');
    return true;
  } catch (error) {
    return errnoOf(error) !== 'ECONNREFUSED';
  } finally {
    probe.destroy();
  }
}
