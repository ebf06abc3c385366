import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { Problem } from '../problem.ts';
import type { Api } from './api.ts';

/** Room for a spec and for Slurm's own mask list, which may each reach 128 KiB. */
export const MAX_BODY_BYTES = 512 * 1024;

export interface Limits {
  readonly connections: number;
  /** Connections and requests count one each. */
  readonly burst: number;
  readonly perSecond: number;
}

/** Room for a task on every CPU of the largest nodes, all at once. */
export const USER_LIMITS: Limits = { connections: 2048, burst: 8192, perSecond: 4000 };
export const TCP_LIMITS: Limits = { connections: 64, burst: 400, perSecond: 100 };

/** Of bodies that one user has announced and we have not yet dealt with. */
const MAX_PENDING_BYTES = 64 * 1024 * 1024;
/** A debt of so many requests can only come from piling them up in open connections. */
const MAX_DEBT = 256;
/** After a request that kept the event loop this long, its user waits as long again. */
const SLOW_MS = 5;

const TOO_MANY = new Problem(
  'too-many-requests',
  'too many connections or requests from this user',
);
const BODY = JSON.stringify({ status: 429, code: TOO_MANY.code, detail: TOO_MANY.message });
const REFUSAL = `HTTP/1.1 429 Too Many Requests\r\nconnection: close\r\ncontent-type: application/problem+json\r\ncontent-length: ${BODY.length}\r\n\r\n${BODY}`;

/** What one user has of the daemon. Their requests run one at a time, a turn of the event loop apart. */
class Account {
  readonly #sockets = new Set<Socket>();
  #pendingBytes = 0;
  #tokens: number;
  #countedAt = performance.now();
  /** Undefined while the user's next request may run at once. */
  #waiting: (() => void)[] | undefined;

  constructor(private readonly limits: Limits) {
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
   * A refused request is charged too: one read can hold thousands, and Node parses them all. Until
   * that debt is paid, the user's connections are refused unread.
   */
  admitRequest(request: IncomingMessage): boolean {
    this.#refill();
    const isPiledUp = (this.#waiting?.length ?? 0) >= this.limits.connections;
    this.#tokens = (isPiledUp ? Math.min(this.#tokens, 0) : this.#tokens) - 1;
    if (this.#tokens < -MAX_DEBT) {
      for (const socket of this.#sockets) socket.destroy();
      this.#sockets.clear();
    }
    if (this.#tokens < 0) return false;

    const { 'content-length': stated, 'transfer-encoding': chunked } = request.headers;
    const bytes = Math.min(chunked ? Infinity : Number(stated ?? 0), MAX_BODY_BYTES);
    if (this.#pendingBytes + bytes > MAX_PENDING_BYTES) return false;
    this.#pendingBytes += bytes;
    request.once('close', () => (this.#pendingBytes -= bytes));
    return true;
  }

  inTurn(proceed: () => void): void {
    if (this.#waiting) {
      this.#waiting.push(proceed);
      return;
    }
    this.#waiting = [];
    this.#serveNext();
    proceed();
  }

  #refill(): void {
    const { burst, perSecond } = this.limits;
    const now = performance.now();
    this.#tokens = Math.min(burst, this.#tokens + ((now - this.#countedAt) * perSecond) / 1000);
    this.#countedAt = now;
  }

  /** A request is timed to the next turn, which takes in the promises that it resolves at once. */
  #serveNext(): void {
    setImmediate(() => {
      const proceed = this.#waiting?.shift();
      if (!proceed) {
        this.#waiting = undefined;
        return;
      }
      const start = performance.now();
      proceed();
      setImmediate(() => {
        const took = performance.now() - start;
        if (took > SLOW_MS) {
          setTimeout(() => {
            this.#serveNext();
          }, took);
        } else this.#serveNext();
      });
    });
  }
}

/** Keeps any one user from delaying the others. `userOf` gives undefined for those without limits. */
export function limitUsers(
  api: Api,
  limits: Limits,
  userOf: (socket: Socket) => number | undefined,
  onRefusal: () => void,
): void {
  const accounts = new Map<number, Account>();
  const owners = new WeakMap<Socket, Account>();

  api.server.on('connection', (socket: Socket) => {
    const user = userOf(socket);
    if (user === undefined) return;
    const account = accounts.get(user) ?? new Account(limits);
    accounts.set(user, account);
    owners.set(socket, account);
    if (account.admitConnection(socket)) return;
    onRefusal();
    socket.write(REFUSAL);
    socket.destroy();
  });

  api.addHook('onRequest', (request, reply, done) => {
    const refused = owners.get(request.raw.socket)?.admitRequest(request.raw) === false;
    if (refused) {
      onRefusal();
      void reply.header('connection', 'close');
    }
    done(refused ? TOO_MANY : undefined);
  });

  api.addHook('preHandler', (request, _reply, done) => {
    const account = owners.get(request.raw.socket);
    if (account) {
      account.inTurn(() => {
        done(request.raw.socket.destroyed ? TOO_MANY : undefined);
      });
    } else done();
  });
}
