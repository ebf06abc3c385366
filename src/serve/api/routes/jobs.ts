import type { FastifyRequest } from 'fastify';
import { formatDirectives } from '../../../bind/decide/directives.ts';
import { LEFT_ALONE } from '../../../bind/decide/outcome.ts';
import { RunSchema } from '../../../jobs/model/run.ts';
import type { Viewer } from '../../../jobs/model/viewer.ts';
import { withComponentOffset } from '../../../jobs/model/labels.ts';
import type { Services } from '../../service/services.ts';
import type { Api } from '../api.ts';
import { callerOf, requireRoot, wantsDirectives } from '../caller.ts';
import { FindingsReply, JobPath, JobsReply, NodeQuery, RegistrationBody } from '../schemas.ts';
import {
  HistoryReply,
  textOr,
  RegistrationReply,
  ReportBody,
  ReportReply,
  RespreadReply,
  SlurmJobPath,
} from '../schemas.ts';

export type ViewerOf = (request: FastifyRequest) => Viewer;

/** Questions about jobs. How much is told depends on who asks. */
export function jobRoutes(api: Api, services: Services, viewerOf: ViewerOf): void {
  api.get(
    '/v1/jobs',
    { schema: { summary: 'The running jobs', response: { 200: JobsReply } } },
    async (request) => {
      const jobs = await services.jobs.running(viewerOf(request));
      return { layout: services.understandsLayout() ? 'understood' : 'unknown', jobs } as const;
    },
  );

  api.get(
    '/v1/jobs/:id',
    {
      schema: { summary: 'A running or recent job', params: JobPath, response: { 200: RunSchema } },
    },
    (request) => services.jobs.one(viewerOf(request), request.params.id),
  );

  api.get(
    '/v1/history',
    {
      schema: {
        summary: "The caller's last jobs that have ended",
        response: { 200: HistoryReply },
      },
    },
    async (request) => ({ jobs: await services.jobs.ended(viewerOf(request)) }),
  );

  api.get(
    '/v1/findings',
    {
      schema: {
        summary: 'Findings of the node and its running jobs',
        response: { 200: FindingsReply },
      },
    },
    (request) => ({
      findings: [...services.nodeFindings(), ...services.jobs.findings(viewerOf(request))],
    }),
  );
}

export function jobChangeRoutes(api: Api, { jobs, registrar, reporter }: Services): void {
  const ofSlurmJob = { params: SlurmJobPath, querystring: NodeQuery };

  api.put(
    '/v1/jobs/:id',
    {
      schema: {
        summary: "Register a job's allocation (root)",
        ...ofSlurmJob,
        body: RegistrationBody,
        response: { 200: RegistrationReply },
      },
    },
    async (request) => {
      const { pid } = requireRoot(request, 'register an allocation');
      const { body, params, query } = request;
      const fields = typeof body === 'string' || 'jobs' in body ? { scontrol: body } : body;
      const env = 'env' in fields && fields.env && withComponentOffset(fields.env, params.id);
      return registrar.register(params.id, { ...query, ...fields, ...(env && { env }) }, pid);
    },
  );

  api.delete(
    '/v1/jobs/:id',
    {
      schema: {
        summary: "End a job's registration (root)",
        ...ofSlurmJob,
        response: { 200: RegistrationReply },
      },
    },
    (request) => {
      requireRoot(request, "end a job's registration");
      registrar.forget(request.params.id, request.query.node);
      return { id: request.params.id };
    },
  );

  api.post(
    '/v1/jobs/:id/report',
    {
      schema: {
        summary: "What a job is to be told at a task's end, which is then told (owner or root)",
        params: JobPath,
        body: ReportBody,
        response: { 200: textOr(ReportReply) },
      },
    },
    async (request) => {
      const messages = await reporter.atTaskEnd(
        callerOf(request),
        request.params.id,
        request.body.env,
      );
      return wantsDirectives(request)
        ? formatDirectives({ ...LEFT_ALONE, messages })
        : { messages };
    },
  );

  api.post(
    '/v1/jobs/:id/respread',
    {
      schema: {
        summary: 'Spread a pile-up (owner or root)',
        params: JobPath,
        response: { 200: RespreadReply },
      },
    },
    async (request) => ({ moves: await jobs.respread(callerOf(request), request.params.id) }),
  );
}
