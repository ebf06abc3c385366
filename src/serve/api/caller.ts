import type { Socket } from 'node:net';
import type { FastifyRequest } from 'fastify';
import type { Caller } from '../../bind/launch/call.ts';
import { addon } from '../../node/linux/addon.ts';
import { Problem } from '../../base/problem.ts';

export function callerOf(request: FastifyRequest): Caller {
  return peerOf(request.raw.socket);
}

/** Who is on the other end of the Unix socket, according to the kernel. */
export function peerOf(socket: Socket): Caller {
  if (fdOf(socket) < 0) throw new Problem('caller-gone', 'the caller stopped waiting');
  const { pid, uid } = addon().peerCredentials(fdOf(socket));
  return { pid, uid, hungUp: () => addon().peerHungUp(fdOf(socket)) };
}

/** -1 for a socket that is closed, or is not a Unix one. */
export function userOf(socket: Socket): number {
  return fdOf(socket) < 0 ? -1 : addon().peerCredentials(fdOf(socket)).uid;
}

/** Node has no public way to a socket's descriptor. It is gone once the socket is closed. */
function fdOf(socket: Socket): number {
  return (socket as { _handle?: { fd: number } | null })._handle?.fd ?? -1;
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
