import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { FastifyReply } from 'fastify';
import { Problem } from '../../base/problem.ts';
import { MONITORING_UID } from '../service/job-queries.ts';
import type { Api, AppParts } from './api.ts';
import { isQuestion, Questions } from './questions.ts';

/** Room for a spec and for Slurm's own mask list, which may each reach 128 KiB. */
export const MAX_BODY_BYTES = 512 * 1024;

/** Connections and requests count one each towards `burst` and `perSecond`. */
type Limits = Record<'connections' | 'burst' | 'perSecond' | 'bodyBytes', number>;

/** Room for a task on every CPU of the largest nodes, all at once. */
export const USER_LIMITS = { connections: 2048, burst: 8192, perSecond: 4000, bodyBytes: 2 ** 26 };
const OTHER_LIMITS = new Map<number, Limits>([
  [MONITORING_UID, { ...USER_LIMITS, connections: 64, burst: 400, perSecond: 100 }],
  // Root's prolog must never be turned away.
  [0, { connections: Infinity, burst: 1e9, perSecond: 1e9, bodyBytes: Infinity }],
]);

/** A debt of so many requests can only come from piling them up in open connections. */
const MAX_DEBT = 256;

const TOO_MANY = new Problem(
  'too-many-requests',
  'too many connections, requests or unread answers of this user',
);
const BODY = JSON.stringify({ status: 429, code: TOO_MANY.code, detail: TOO_MANY.message });
const REFUSAL = `HTTP/1.1 429 Too Many Requests\r\nconnection: close\r\ncontent-type: application/problem+json\r\ncontent-length: ${BODY.length}\r\n\r\n${BODY}`;

/** What one user has of the daemon's connections and memory. */
class Account {
  readonly questions = new Questions();
  readonly #sockets = new Set<Socket>();
  #bodyBytes = 0;
  #tokens: number;
  #countedAt = performance.now();

  constructor(
    readonly uid: number,
    private readonly limits = OTHER_LIMITS.get(uid) ?? USER_LIMITS,
  ) {
    this.#tokens = limits.burst;
  }

  admitConnection(socket: Socket): boolean {
    this.#refill();
    if (this.#tokens < 1 || this.#sockets.size >= this.limits.connections) return false;
    this.#tokens--;
    this.#sockets.add(socket.once('close', () => this.#sockets.delete(socket)));
    return true;
  }

  /**
   * A request that comes before the last one's answer ends its connection, and empties the account:
   * one read can hold thousands, and Node parses them all. Until that debt is paid, the user's
   * connections are refused unread.
   */
  admitRequest(response: ServerResponse): boolean {
    this.#refill();
    const isPipelined = response.socket === null;
    if (isPipelined) response.req.socket.destroy();
    this.#tokens = (isPipelined ? Math.min(this.#tokens, 0) : this.#tokens) - 1;
    if (this.#tokens < -MAX_DEBT) {
      for (const socket of this.#sockets) socket.destroy();
      this.#sockets.clear();
    }
    if (this.#tokens < 0) return false;

    const { 'content-length': stated, 'transfer-encoding': chunked } = response.req.headers;
    const bodyBytes = Math.min(chunked ? Infinity : Number(stated ?? 0), MAX_BODY_BYTES);
    if (this.#bodyBytes + bodyBytes > this.limits.bodyBytes) return false;
    this.#bodyBytes += bodyBytes;
    response.once('close', () => (this.#bodyBytes -= bodyBytes));
    return true;
  }

  #refill(): void {
    const { burst, perSecond } = this.limits;
    const now = performance.now();
    this.#tokens = Math.min(burst, this.#tokens + ((now - this.#countedAt) * perSecond) / 1000);
    this.#countedAt = now;
  }
}

/** Keeps any one user from delaying the others, or from taking the daemon's memory. */
export function limitUsers(api: Api, parts: AppParts, uidOf: (socket: Socket) => number): void {
  const { turns } = parts.services;
  const onRefusal = parts.metrics.countRefusal;
  const accounts = new Map<number, Account>();
  const owners = new WeakMap<Socket, Account>();

  api.server.on('connection', (socket: Socket) => {
    turns.noteArrival();
    const uid = uidOf(socket);
    const account = accounts.get(uid) ?? new Account(uid);
    accounts.set(uid, account);
    owners.set(socket, account);
    if (account.admitConnection(socket)) return;
    onRefusal();
    socket.write(REFUSAL);
    socket.destroy();
  });

  api.addHook('onRequest', (request, reply, done) => {
    const refused = owners.get(request.raw.socket)?.admitRequest(reply.raw) === false;
    if (refused) {
      onRefusal();
      void reply.header('connection', 'close');
    }
    done(refused && !skipIfGone(reply) ? TOO_MANY : undefined);
  });

  api.addHook('preValidation', async (request, reply) => {
    if (!isQuestion(request)) return;
    const account = owners.get(request.raw.socket);
    // A health check must not wait behind root's other questions, and its answer is small.
    if (request.url !== '/healthz' && !(await account?.questions.admit(reply.raw))) {
      onRefusal();
      throw TOO_MANY;
    }
    // Before the user's turn, since those that waited for the same thing resume together.
    await parts.services.refreshNode();
  });

  api.addHook('preHandler', ({ raw: { socket } }, reply, done) => {
    void turns.take(owners.get(socket)?.uid ?? 0, () => {
      skipIfGone(reply);
      done();
    });
  });
}

/** Even a refusal takes time to make, and a dropped connection can hold thousands of requests. */
function skipIfGone(reply: FastifyReply): boolean {
  const { destroyed } = reply.request.raw.socket;
  if (destroyed) void reply.hijack();
  return destroyed;
}
