import { STATUS_CODES, type Server } from 'node:http';
import type { Socket } from 'node:net';
import { TypeCompiler } from '@sinclair/typebox/compiler';
import type { Caller } from '../../bind/launch/call.ts';
import type { BindRequest } from '../../bind/launch/launch-facts.ts';
import { peerOf } from './caller.ts';
import type { Directives } from './errors.ts';
import type { Admission } from './limits.ts';
import { BindingBody } from './schemas.ts';

/** As native/hook/client.c has always written it. */
const HOOKS_HEAD =
  /^POST \/v1\/bindings HTTP\/1\.1\r\nHost: localhost\r\nAccept: text\/plain\r\nConnection: close\r\nContent-Type: application\/json\r\nContent-Length: (\d+)\r\n\r\n/;
const MAX_HEAD_BYTES = 200;

interface Lane {
  readonly admit: Admission;
  readonly launch: (caller: Caller, request: BindRequest) => Promise<Directives>;
}

/**
 * Answers the hook's call without Node's HTTP server and fastify, which would cost as much as the
 * binding itself. It takes only a sound call that arrives in one piece, and passes all else on unread.
 */
export function openLaunchLane(server: Server, { admit, launch }: Lane): void {
  const body = TypeCompiler.Compile(BindingBody);
  // Node's own listener is the first.
  const [serveHttp] = server.listeners('connection') as [(socket: Socket) => void];
  server.off('connection', serveHttp);

  async function answer(socket: Socket, request: BindRequest): Promise<void> {
    const { status, text } = await launch(peerOf(socket), request);
    const head = `HTTP/1.1 ${status} ${STATUS_CODES[status] ?? ''}\r\ncontent-type: text/plain; charset=utf-8\r\ncontent-length: ${Buffer.byteLength(text)}\r\nconnection: close\r\n\r\n`;
    socket.write(head + text, close.bind(socket));
  }

  server.on('connection', (socket: Socket) => {
    // Also for one that the limits have turned away, as the writing of that refusal may fail.
    socket.on('error', close);
    if (socket.destroyed) return;
    socket.setTimeout(server.timeout).on('timeout', close).on('end', close);
    socket.once('data', (bytes: Buffer) => {
      socket.off('end', close);
      const request = bodyIn(bytes);
      if (body.Check(request) && admit(socket, bytes.length, () => answer(socket, request))) return;
      socket.off('timeout', close).pause().unshift(bytes);
      serveHttp.call(server, socket);
      socket.resume();
    });
  });
}

function close(this: Socket): void {
  this.destroy();
}

function bodyIn(bytes: Buffer): unknown {
  const [head = '', length] = HOOKS_HEAD.exec(bytes.toString('latin1', 0, MAX_HEAD_BYTES)) ?? [];
  if (head.length + Number(length) !== bytes.length) return undefined;
  try {
    return JSON.parse(bytes.toString('utf8', head.length));
  } catch {
    return undefined;
  }
}
