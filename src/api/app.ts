import fastify, { LogController, type FastifyBaseLogger } from 'fastify';
import type { Services } from '../jobs/services.ts';
import { Problem } from '../problem.ts';
import { quote } from '../text.ts';
import type { Api } from './api.ts';
import { callerOf } from './caller.ts';
import { sendProblem } from './errors.ts';
import { bindingRoutes } from './routes/bindings.ts';
import { jobChangeRoutes, jobRoutes } from './routes/jobs.ts';
import { nodeRoutes } from './routes/node.ts';

/** Room for a spec and for Slurm's own mask list, which may each reach 128 KiB. */
const MAX_BODY_BYTES = 512 * 1024;
const IDLE_TIMEOUT_MS = 30_000;

/** Composes the routes. Listening and signals belong to server.ts. */
export function buildApp(services: Services, log: FastifyBaseLogger): Api {
  const api: Api = fastify({
    loggerInstance: log,
    logController: new LogController({ disableRequestLogging: true }),
    bodyLimit: MAX_BODY_BYTES,
    connectionTimeout: IDLE_TIMEOUT_MS,
    requestTimeout: IDLE_TIMEOUT_MS,
    frameworkErrors: sendProblem,
    ajv: { customOptions: { coerceTypes: false, removeAdditional: false } },
  }).withTypeProvider();

  // Read as bytes: a user's variables need not be UTF-8, which would upset the length check.
  const parseJson = api.getDefaultJsonParser('error', 'error');
  api.addContentTypeParser('application/json', { parseAs: 'buffer' }, (request, body, done) => {
    void parseJson(request, body.toString(), done);
  });
  api.setErrorHandler(sendProblem);
  api.setNotFoundHandler(({ method, url }) => {
    throw new Problem('not-found', `there is no ${method} ${quote(url)}`);
  });

  nodeRoutes(api, services);
  jobRoutes(api, services, callerOf);
  jobChangeRoutes(api, services);
  bindingRoutes(api, services);
  return api;
}
