import { createHash, timingSafeEqual } from 'node:crypto';
import { isIP } from 'node:net';
import { hostname } from 'node:os';
import type { FastifyRequest } from 'fastify';
import { parseListenAddress, type Config } from '../../settings/config.ts';
import { readText } from '../../base/files.ts';
import { Problem } from '../../base/problem.ts';
import type { NodeView } from '../../node/live/live-node.ts';
import { quote } from '../../base/text.ts';

const MIN_TOKEN_LENGTH = 16;

type Privacy = Pick<NodeView, 'hidesJobs'>;

export interface TcpAccess {
  readonly host: string;
  readonly port: number;
  /** Why nobody may read, as every local user could. */
  readonly whyClosed: (node: Privacy) => string | undefined;
  /** Why a request is turned away, if it is. */
  readonly refusal: (request: FastifyRequest, node: Privacy) => Problem | undefined;
}

/** Undefined where the site wants no TCP listener. */
export async function tcpAccess(
  { listen, token_file, hosts }: Config['http'],
  read: (path: string) => Promise<string> = readText,
): Promise<TcpAccess | undefined> {
  if (listen === undefined) return undefined;
  const { host, port } = parseListenAddress(listen);
  const token = token_file === undefined ? undefined : (await read(token_file)).trim();
  if (token === undefined && host !== '::1' && !(isIP(host) && host.startsWith('127.'))) {
    throw new Problem(
      'bad-request',
      `listening on ${quote(host)}, which is not loopback, needs http.token_file`,
    );
  }
  if (token !== undefined && !new RegExp(`^\\S{${MIN_TOKEN_LENGTH},}$`).test(token)) {
    throw new Problem(
      'bad-request',
      `${token_file ?? ''} must hold one word of ${MIN_TOKEN_LENGTH} characters or more`,
    );
  }

  const own = hostname().toLowerCase();
  const names = new Set(['localhost', own, host, ...hosts].map((known) => known.toLowerCase()));
  // The check stops a web page from reaching us under a name that its author controls. Such a
  // page has no token, so with one, any domain of this host will do.
  const isOurs = (asked: string) =>
    names.has(asked) ||
    isIP(asked.replace(/^\[|]$/g, '')) !== 0 ||
    (token !== undefined && asked.split('.')[0] === own.split('.')[0]);

  const whyClosed = ({ hidesJobs }: Privacy) =>
    hidesJobs && token === undefined
      ? "Slurm's PrivateData hides jobs, or is not known, so TCP needs http.token_file"
      : undefined;

  const refusal = ({ method, hostname: asked, headers }: FastifyRequest, node: Privacy) => {
    if (!isOurs(asked.toLowerCase())) {
      return new Problem('forbidden', `${quote(asked)} is not in http.hosts`);
    }
    const closed = whyClosed(node);
    if (closed !== undefined) return new Problem('unauthorized', closed);
    const offered = /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1] ?? '';
    if (token !== undefined && !timingSafeEqual(digest(offered), digest(token))) {
      return new Problem('unauthorized', 'send the token as "Authorization: Bearer TOKEN"');
    }
    return method === 'GET' || method === 'HEAD'
      ? undefined
      : new Problem('forbidden', 'TCP is read-only');
  };
  return { host, port, whyClosed, refusal };
}

function digest(text: string): Buffer {
  return createHash('sha256').update(text).digest();
}
