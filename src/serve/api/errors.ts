import { STATUS_CODES } from 'node:http';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { formatRefusal } from '../../bind/decide/directives.ts';
import { isUsersMistake, messageOf, Problem, PROBLEMS } from '../../base/problem.ts';
import { printable } from '../../base/text.ts';
import type { ThrottledLog } from '../../base/throttled-log.ts';
import { userOf, wantsDirectives } from './caller.ts';

/** Logs an error that no handler dealt with, and answers it. */
export function errorHandler(log: ThrottledLog) {
  return (error: unknown, request: FastifyRequest, reply: FastifyReply): void => {
    const { code, message: detail } = asProblem(error);
    const route = request.routeOptions.url;
    if (code === 'internal') log.write('error', { route }, { err: error }, 'request failed');
    else if (request.method !== 'GET' && code !== 'too-many-requests') {
      const uid = userOf(request.raw.socket);
      log.write('warn', { route, uid, code }, { detail }, 'request refused');
    }
    void reply.send(problemAnswer(error, request, reply));
  };
}

/** Sets the status and the type, and gives the body. */
export function problemAnswer(
  error: unknown,
  request: FastifyRequest,
  reply: FastifyReply,
): string {
  const { code, message } = asProblem(error);
  const { status } = PROBLEMS[code];
  void reply.code(status);
  if (code === 'unauthorized') void reply.header('www-authenticate', 'Bearer');
  if (wantsDirectives(request)) {
    void reply.type('text/plain');
    // Our own trouble leaves the task on Slurm's binding.
    return isUsersMistake(error) ? formatRefusal(message.split('\n')) : printable(message);
  }
  void reply.type('application/problem+json');
  return JSON.stringify({ title: STATUS_CODES[status], status, code, detail: message });
}

function asProblem(error: unknown): Problem {
  if (error instanceof Problem) return error;
  const { statusCode = 500 } = error as { statusCode?: number };
  if (statusCode >= 500) return new Problem('internal', 'the daemon failed; its log says why');
  return new Problem(statusCode === 413 ? 'too-large' : 'bad-request', messageOf(error));
}
