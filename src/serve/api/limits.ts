import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { FastifyReply } from 'fastify';
import type { Turns } from '../../base/turns.ts';
import { Problem } from '../../base/problem.ts';
import type { Api } from './api.ts';

/** Room for a spec and for Slurm's own mask list, which may each reach 128 KiB. */
export const MAX_BODY_BYTES = 512 * 1024;

export interface Limits {
  readonly connections: number;
  /** Connections and requests count one each. */
  readonly burst: number;
  readonly perSecond: number;
  /** Of requests that are not yet answered. */
  readonly bodyBytes: number;
  /** Of answers that the user has not yet read. */
  readonly answerBytes: number;
}

const BYTES = { bodyBytes: 64 * 2 ** 20, answerBytes: 16 * 2 ** 20 };
/** Room for a task on every CPU of the largest nodes, all at once. */
export const USER_LIMITS: Limits = { connections: 2048, burst: 8192, perSecond: 4000, ...BYTES };
export const TCP_LIMITS: Limits = { connections: 64, burst: 400, perSecond: 100, ...BYTES };
/** Root's prolog must never be turned away, but a script of root's can read slowly too. */
export const ROOT_LIMITS: Limits = {
  ...BYTES,
  connections: Infinity,
  burst: 1e9,
  perSecond: 1e9,
  bodyBytes: Infinity,
};

/** A debt of so many requests can only come from piling them up in open connections. */
const MAX_DEBT = 256;

const TOO_MANY = new Problem(
  'too-many-requests',
  'too many connections, requests or unread answers of this user',
);
const BODY = JSON.stringify({ status: 429, code: TOO_MANY.code, detail: TOO_MANY.message });
const REFUSAL = `HTTP/1.1 429 Too Many Requests\r\nconnection: close\r\ncontent-type: application/problem+json\r\ncontent-length: ${BODY.length}\r\n\r\n${BODY}`;

/** What the requests on one connection, or on all of a user's, hold until they are answered. */
interface Held {
  requests: number;
  bodyBytes: number;
  answerBytes: number;
}

/** What one user has of the daemon's connections and memory. */
class Account {
  readonly #sockets = new Map<Socket, Held>();
  readonly #total: Held = { requests: 0, bodyBytes: 0, answerBytes: 0 };
  #tokens: number;
  #countedAt = performance.now();

  constructor(
    readonly uid: number,
    private readonly limits: Limits,
  ) {
    this.#tokens = limits.burst;
  }

  get readsTooSlowly(): boolean {
    return this.#total.answerBytes > this.limits.answerBytes;
  }

  admitConnection(socket: Socket): boolean {
    this.#refill();
    if (this.#tokens < 1 || this.#sockets.size >= this.limits.connections) return false;
    this.#tokens--;
    this.#sockets.set(socket, { requests: 0, bodyBytes: 0, answerBytes: 0 });
    socket.once('close', () => {
      this.#release(socket);
    });
    return true;
  }

  /**
   * A refused request is charged too: one read can hold thousands, and Node parses them all. Until
   * that debt is paid, the user's connections are refused unread.
   */
  admitRequest(response: ServerResponse): boolean {
    this.#refill();
    const isPiledUp = this.#total.requests >= this.limits.connections;
    this.#tokens = (isPiledUp ? Math.min(this.#tokens, 0) : this.#tokens) - 1;
    if (this.#tokens < -MAX_DEBT) for (const socket of this.#sockets.keys()) this.#drop(socket);
    if (this.#tokens < 0) return false;

    const { 'content-length': stated, 'transfer-encoding': chunked } = response.req.headers;
    const bodyBytes = Math.min(chunked ? Infinity : Number(stated ?? 0), MAX_BODY_BYTES);
    if (this.#total.bodyBytes + bodyBytes > this.limits.bodyBytes) return false;
    this.hold(response, { requests: 1, bodyBytes, answerBytes: 0 });
    return true;
  }

  /** The only request of a connection, held until that closes. A refusal costs nothing. */
  admitSoleRequest(socket: Socket, bodyBytes: number): boolean {
    const { connections, bodyBytes: maxBytes } = this.limits;
    const isOver =
      this.#total.requests >= connections || this.#total.bodyBytes + bodyBytes > maxBytes;
    if (isOver || this.#tokens < 1) return false;
    this.#tokens--;
    this.#count(socket, { requests: 1, bodyBytes, answerBytes: 0 }, 1);
    return true;
  }

  /** Until the kernel has taken the whole answer, or the connection is gone. */
  hold(response: ServerResponse, held: Held): void {
    const { socket } = response.req;
    this.#count(socket, held, 1);
    response.once('finish', () => {
      this.#count(socket, held, -1);
    });
  }

  /** Frees the most memory. A refusal would only queue up behind those answers. */
  dropSlowestReader(): void {
    const [slowest] = [...this.#sockets].sort(([, a], [, b]) => b.answerBytes - a.answerBytes);
    if (slowest) this.#drop(slowest[0]);
  }

  #count(socket: Socket, held: Held, sign: 1 | -1): void {
    const own = this.#sockets.get(socket);
    for (const sum of own ? [own, this.#total] : []) {
      sum.requests += sign * held.requests;
      sum.bodyBytes += sign * held.bodyBytes;
      sum.answerBytes += sign * held.answerBytes;
    }
  }

  #drop(socket: Socket): void {
    this.#release(socket);
    socket.destroy();
  }

  #release(socket: Socket): void {
    const own = this.#sockets.get(socket);
    if (own) this.#count(socket, { ...own }, -1);
    this.#sockets.delete(socket);
  }

  #refill(): void {
    const { burst, perSecond } = this.limits;
    const now = performance.now();
    this.#tokens = Math.min(burst, this.#tokens + ((now - this.#countedAt) * perSecond) / 1000);
    this.#countedAt = now;
  }
}

export interface Users {
  readonly uidOf: (socket: Socket) => number;
  readonly limitsOf: (uid: number) => Limits;
  readonly turns: Turns;
  readonly onRefusal: () => void;
}

/** For a request that fastify does not see: has it served in its user's turn, or gives false. */
export type Admission = (socket: Socket, bodyBytes: number, serve: () => Promise<void>) => boolean;

/** Keeps any one user from delaying the others, or from taking the daemon's memory. */
export function limitUsers(api: Api, { uidOf, limitsOf, turns, onRefusal }: Users): Admission {
  const accounts = new Map<number, Account>();
  const owners = new WeakMap<Socket, Account>();

  api.server.on('connection', (socket: Socket) => {
    turns.noteArrival();
    const uid = uidOf(socket);
    const account = accounts.get(uid) ?? new Account(uid, limitsOf(uid));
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

  api.addHook('preHandler', ({ raw: { socket } }, reply, done) => {
    void turns.take(owners.get(socket)?.uid ?? 0, () => {
      skipIfGone(reply);
      done();
    });
  });

  api.addHook('onSend', (request, reply, payload, done) => {
    const account = owners.get(request.raw.socket);
    if (account?.readsTooSlowly) {
      onRefusal();
      account.dropSlowestReader();
    }
    const answerBytes = typeof payload === 'string' ? payload.length : 0;
    account?.hold(reply.raw, { requests: 0, bodyBytes: 0, answerBytes });
    done();
  });

  return (socket, bodyBytes, serve) => {
    const account = owners.get(socket);
    if (!account?.admitSoleRequest(socket, bodyBytes)) return false;
    // The hook takes a closed connection as it takes any failure of ours.
    turns.take(account.uid, serve).catch(() => socket.destroy());
    return true;
  };
}

/** Even a refusal takes time to make, and a dropped connection can hold thousands of requests. */
function skipIfGone(reply: FastifyReply): boolean {
  const { destroyed } = reply.request.raw.socket;
  if (destroyed) void reply.hijack();
  return destroyed;
}
