import { Type } from '@sinclair/typebox';
import fastify, { LogController, type FastifyBaseLogger, type FastifyHttpOptions } from 'fastify';
import { MONITORING_UID } from '../service/job-queries.ts';
import type { Services } from '../service/services.ts';
import { Problem } from '../../base/problem.ts';
import { quote } from '../../base/text.ts';
import type { Api } from './api.ts';
import { callerOf, userOf } from './caller.ts';
import { SCHEMA_CONTROLLER } from './compilers.ts';
import { errorHandler } from './errors.ts';
import { openLaunchLane } from './launch-lane.ts';
import { limitUsers, MAX_BODY_BYTES, ROOT_LIMITS, TCP_LIMITS, USER_LIMITS } from './limits.ts';
import type { Metrics } from '../metrics/metrics.ts';
import { bindingRoutes, launchForHook } from './routes/bindings.ts';
import { jobChangeRoutes, jobRoutes, type ViewerOf } from './routes/jobs.ts';
import { monitoringRoutes } from './routes/monitoring.ts';
import { nodeRoutes, planRoute } from './routes/node.ts';
import type { TcpAccess } from './tcp-access.ts';

const IDLE_TIMEOUT_MS = 30_000;
const NEVER_MS = 2 ** 31 - 1;

export interface AppParts {
  readonly services: Services;
  readonly metrics: Metrics;
  readonly log: FastifyBaseLogger;
}

/** Everything, for the Unix socket. Listening and signals belong to server.ts. */
export function buildLocalApp(parts: AppParts): Api {
  // No periodic check for slow requests: it would wake an idle node, and they cost only their user.
  const api = baseApp(parts, { connectionsCheckingInterval: NEVER_MS });
  const limitsOf = (uid: number) => (uid === 0 ? ROOT_LIMITS : USER_LIMITS);
  const admit = limitUsers(api, {
    uidOf: userOf,
    limitsOf,
    turns: parts.services.turns,
    onRefusal: parts.metrics.countRefusal,
  });
  addAllRoutes(api, parts);
  openLaunchLane(api.server, {
    admit,
    launch: (caller, request) => launchForHook(parts, caller, request),
  });
  return api;
}

/** Reads only, for monitoring. All of its clients count as one user. */
export function buildTcpApp(parts: AppParts, access: TcpAccess): Api {
  const api = baseApp(parts, {});
  limitUsers(api, {
    uidOf: () => MONITORING_UID,
    limitsOf: () => TCP_LIMITS,
    turns: parts.services.turns,
    onRefusal: parts.metrics.countRefusal,
  });
  api.addHook('onRequest', (request, _reply, done) => {
    done(access.refusal(request));
  });
  addReadRoutes(api, parts, () => 'monitoring');
  return api;
}

function addAllRoutes(api: Api, parts: AppParts): void {
  addReadRoutes(api, parts, callerOf);
  planRoute(api, parts.services);
  jobChangeRoutes(api, parts.services);
  bindingRoutes(api, parts);
}

function addReadRoutes(api: Api, parts: AppParts, viewerOf: ViewerOf): void {
  const { services, metrics } = parts;
  nodeRoutes(api, services, viewerOf);
  jobRoutes(api, services, viewerOf);
  monitoringRoutes(api, services, metrics, viewerOf);

  let document: Promise<string> | undefined;
  const schema = { summary: 'This description', response: { 200: Type.Unknown() } };
  api.get('/openapi.json', { schema }, (_request, reply) => {
    void reply.type('application/json');
    return (document ??= import('./openapi.ts').then(({ describeRoutes }) =>
      describeRoutes((blank) => {
        addAllRoutes(blank, parts);
      }),
    ));
  });
}

function baseApp(
  { services, log }: AppParts,
  http: FastifyHttpOptions<Api['server']>['http'],
): Api {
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
    schemaController: SCHEMA_CONTROLLER,
  }).withTypeProvider();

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
