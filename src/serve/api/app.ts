import type { ServerOptions } from 'node:http';
import swagger from '@fastify/swagger';
import { Type } from '@sinclair/typebox';
import fastify, { LogController } from 'fastify';
import { MONITORING_UID } from '../service/job-queries.ts';
import { Problem } from '../../base/problem.ts';
import { quote } from '../../base/text.ts';
import { VERSION } from '../../base/version.ts';
import type { Api, AppParts } from './api.ts';
import { callerOf, userOf } from './caller.ts';
import { errorHandler } from './errors.ts';
import { limitUsers, MAX_BODY_BYTES } from './limits.ts';
import { bindingRoutes } from './routes/bindings.ts';
import { jobChangeRoutes, jobRoutes, type ViewerOf } from './routes/jobs.ts';
import { monitoringRoutes } from './routes/monitoring.ts';
import { nodeRoutes, planRoute } from './routes/node.ts';
import { ProblemReply, validatorOf } from './schemas.ts';
import type { TcpAccess } from './tcp-access.ts';

const IDLE_TIMEOUT_MS = 30_000;
const NEVER_MS = 2 ** 31 - 1;

/** Everything, for the Unix socket. Listening and signals belong to server.ts. */
export async function buildLocalApp(parts: AppParts): Promise<Api['server']> {
  // No periodic check for slow requests: it would wake an idle node, and they cost only their user.
  const api = baseApp(parts, { connectionsCheckingInterval: NEVER_MS });
  limitUsers(api, parts, userOf);
  await addReadRoutes(api, parts, callerOf);
  planRoute(api, parts.services);
  jobChangeRoutes(api, parts.services);
  bindingRoutes(api, parts);
  await api.ready();
  return api.server;
}

/** Reads only, for monitoring. All of its clients count as one user. */
export async function buildTcpApp(parts: AppParts, access: TcpAccess): Promise<Api['server']> {
  const api = baseApp(parts, {});
  limitUsers(api, parts, () => MONITORING_UID);
  api.addHook('onRequest', async (request) => {
    const refusal = access.refusal(request, await parts.services.node.current());
    if (refusal) throw refusal;
  });
  await addReadRoutes(api, parts, () => 'monitoring');
  await api.ready();
  return api.server;
}

async function addReadRoutes(api: Api, parts: AppParts, viewerOf: ViewerOf) {
  await api.register(swagger, {
    openapi: { openapi: '3.1.0', info: { title: 'affinityd', version: VERSION } },
    transform: ({ url, schema }) => ({
      url,
      schema: { ...schema, response: { ...(schema.response as object), default: ProblemReply } },
    }),
  });
  nodeRoutes(api, parts.services);
  jobRoutes(api, parts.services, viewerOf);
  monitoringRoutes(api, parts, viewerOf);
  const schema = { summary: 'This description', response: { 200: Type.Unknown() } };
  api.get('/openapi.json', { schema }, () => api.swagger());
}

function baseApp({ services, log }: AppParts, http: ServerOptions): Api {
  const sendProblem = errorHandler(services.throttled);
  const api: Api = fastify({
    http,
    loggerInstance: log,
    childLoggerFactory: (logger) => logger,
    logController: new LogController({ disableRequestLogging: true }),
    bodyLimit: MAX_BODY_BYTES,
    connectionTimeout: IDLE_TIMEOUT_MS,
    requestTimeout: IDLE_TIMEOUT_MS,
    frameworkErrors: sendProblem,
  }).withTypeProvider();

  api.setValidatorCompiler(validatorOf);
  api.setSerializerCompiler(() => JSON.stringify);
  // Read as bytes: a user's text need not be UTF-8, which would upset the length check.
  const parseJson = api.getDefaultJsonParser('error', 'error');
  api.addContentTypeParser('application/json', { parseAs: 'buffer' }, (request, body, done) => {
    void parseJson(request, body.toString(), done);
  });
  api.addContentTypeParser('text/plain', { parseAs: 'buffer' }, (_request, body, done) => {
    done(null, body.toString());
  });
  api.setErrorHandler(sendProblem);
  api.setNotFoundHandler(({ method, url }) => {
    throw new Problem('not-found', `there is no ${method} ${quote(url)}`);
  });
  return api;
}
