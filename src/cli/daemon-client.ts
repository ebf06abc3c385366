import { once } from 'node:events';
import { request, type IncomingMessage } from 'node:http';
import { json } from 'node:stream/consumers';
import { errnoOf } from '../base/files.ts';
import { DEFAULT_SOCKET } from '../base/paths.ts';
import { Problem, PROBLEMS, type ProblemCode } from '../base/problem.ts';
import { deadlineOf } from './deadline.ts';

const DEFAULT_TIMEOUT_S = 5;

/** Calls the daemon, and throws its refusals as our own. */
export async function askDaemon<Reply>(
  method: string,
  path: string,
  body?: object,
): Promise<Reply> {
  const { status, reply } = await exchange(method, path, body);
  if (status === 200) return reply as Reply;
  const { code, detail } = reply as { code: string; detail: string };
  throw new Problem(code in PROBLEMS ? (code as ProblemCode) : 'internal', detail);
}

export function daemonSocket(): string {
  const { AFFINITY_SOCKET: socket = '' } = process.env;
  return socket === '' ? DEFAULT_SOCKET : socket;
}

async function exchange(method: string, path: string, body: object | undefined) {
  const socketPath = daemonSocket();
  const { seconds, signal } = deadlineOf(DEFAULT_TIMEOUT_S);
  try {
    const call = request({
      socketPath,
      method,
      path,
      headers: body ? { 'content-type': 'application/json' } : {},
      agent: false,
      signal,
    });
    const [response] = (await once(call.end(body && JSON.stringify(body)), 'response')) as [
      IncomingMessage,
    ];
    return { status: response.statusCode, reply: await json(response) };
  } catch (error) {
    const cause = errnoOf(error) ?? `no answer within ${seconds} s`;
    throw new Problem(
      'daemon-unreachable',
      `cannot reach affinityd at ${socketPath} (${cause}). Is it running?`,
    );
  }
}
