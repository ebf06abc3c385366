import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { TypeBoxTypeProvider } from '@fastify/type-provider-typebox';
import type { FastifyBaseLogger, FastifyInstance } from 'fastify';
import type { Metrics } from '../metrics/metrics.ts';
import type { Services } from '../service/services.ts';

/** A fastify instance whose handlers are typed by their schemas. */
export type Api = FastifyInstance<
  Server,
  IncomingMessage,
  ServerResponse,
  FastifyBaseLogger,
  TypeBoxTypeProvider
>;

export interface AppParts {
  readonly services: Services;
  readonly metrics: Metrics;
  readonly log: FastifyBaseLogger;
}
