import { STATUS_CODES } from 'node:http';
import type { FastifyError, FastifyReply, FastifyRequest } from 'fastify';
import { formatRefusal } from '../binding/directives.ts';
import { Problem, PROBLEMS } from '../problem.ts';
import { printable } from '../text.ts';
import { wantsDirectives } from './caller.ts';

export function sendProblem(
  error: FastifyError | Problem,
  request: FastifyRequest,
  reply: FastifyReply,
): void {
  const { code, message } = asProblem(error);
  const { status } = PROBLEMS[code];
  if (code === 'internal') request.log.error({ err: error }, 'request failed');
  else if (request.method !== 'GET') request.log.info({ code, detail: message }, 'request refused');

  void reply.code(status);
  if (wantsDirectives(request)) {
    // Only the user's own mistake fails their task. Our trouble leaves it on Slurm's binding.
    const usersMistake = status === 422 || code === 'bad-spec' || code === 'forbidden';
    void reply.type('text/plain').send(usersMistake ? formatRefusal(message) : printable(message));
  } else {
    const body = { title: STATUS_CODES[status], status, code, detail: message };
    void reply.type('application/problem+json').send(JSON.stringify(body));
  }
}

function asProblem(error: FastifyError | Problem): Problem {
  if (error instanceof Problem) return error;
  const { statusCode = 500, message } = error;
  if (statusCode >= 500) return new Problem('internal', 'the daemon failed; its log says why');
  return new Problem(statusCode === 413 ? 'too-large' : 'bad-request', message);
}
