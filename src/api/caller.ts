import type { FastifyRequest } from 'fastify';
import type { Caller } from '../jobs/binder.ts';
import { addon } from '../linux/addon.ts';
import { Problem } from '../problem.ts';

/** Who is on the other end of the Unix socket, according to the kernel. */
export function callerOf(request: FastifyRequest): Caller {
  // Node has no public way to a socket's descriptor. It is gone once the socket is closed.
  const socket = request.raw.socket as { _handle?: { fd: number } | null };
  const fd = () => socket._handle?.fd ?? -1;
  if (fd() < 0) throw new Problem('caller-gone', 'the caller stopped waiting');
  return { ...addon().peerCredentials(fd()), hungUp: () => addon().peerHungUp(fd()) };
}

export function requireRoot(request: FastifyRequest, action: string): Caller {
  const caller = callerOf(request);
  if (caller.uid === 0) return caller;
  throw new Problem('forbidden', `only root may ${action}`);
}

/** The C client asks for directives instead of JSON. */
export function wantsDirectives(request: FastifyRequest): boolean {
  return request.headers.accept === 'text/plain';
}
