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
  else if (request.method !== 'GET' && status !== 429) {
    request.log.info({ code, detail: message }, 'request refused');
  }

  void reply.code(status);
  if (code === 'unauthorized') void reply.header('www-authenticate', 'Bearer');
  if (wantsDirectives(request)) {
    // Our trouble leaves the task on Slurm's binding.
    void reply
      .type('text/plain')
      .send(isUsersMistake(error) ? formatRefusal(message) : printable(message));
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

/** Only these fail a task. */
export function isUsersMistake(error: unknown): boolean {
  if (!(error instanceof Problem)) return false;
  return PROBLEMS[error.code].status === 422 || ['bad-spec', 'forbidden'].includes(error.code);
}
