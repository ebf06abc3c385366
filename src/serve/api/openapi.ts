import swagger from '@fastify/swagger';
import fastify from 'fastify';
import { VERSION } from '../../base/version.ts';
import type { Api } from './api.ts';
import { SCHEMA_CONTROLLER } from './compilers.ts';
import { ProblemReply } from './schemas.ts';

const problem = {
  description: 'A refusal or a failure',
  content: { 'application/problem+json': { schema: ProblemReply } },
};

/** Made on request from a throwaway app, so that a daemon which is never asked pays nothing. */
export async function describeRoutes(addRoutes: (api: Api) => void): Promise<string> {
  const api: Api = fastify({ schemaController: SCHEMA_CONTROLLER }).withTypeProvider();
  await api.register(swagger, {
    openapi: { openapi: '3.1.0', info: { title: 'affinityd', version: VERSION } },
    transform: ({ url, schema }) => ({
      url,
      schema: { ...schema, response: { ...(schema.response as object), default: problem } },
    }),
  });
  addRoutes(api);
  await api.ready();
  const document = JSON.stringify(api.swagger());
  await api.close();
  return document;
}
