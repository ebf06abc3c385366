import { hostname } from 'node:os';
import { Type } from '@sinclair/typebox';
import { uidOf } from '../../service/job-queries.ts';
import { renderPage } from '../../picture/page.ts';
import { reportTopology } from '../../../node/slurm/topology-report.ts';
import type { Api, AppParts } from '../api.ts';
import type { ViewerOf } from './jobs.ts';

const PAGE_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

const textReply = (type: string) => ({ 200: { content: { [type]: { schema: Type.String() } } } });

export function monitoringRoutes(api: Api, parts: AppParts, viewerOf: ViewerOf): void {
  const { services, metrics } = parts;
  const { node, turns } = services;

  api.get(
    '/metrics',
    { schema: { summary: 'Metrics for Prometheus', response: textReply('text/plain') } },
    async (request, reply) => {
      void reply.type(metrics.registry.contentType);
      return metrics.render(viewerOf(request));
    },
  );

  api.get(
    '/',
    { schema: { summary: 'The node as a page', response: textReply('text/html') } },
    async (request, reply) => {
      const viewer = viewerOf(request);
      const jobs = await services.jobs.running(viewer);
      void reply.type('text/html; charset=utf-8').header('content-security-policy', PAGE_POLICY);
      return turns.take(uidOf(viewer), () =>
        renderPage({
          host: node.view.slurm.nodeName ?? hostname(),
          topology: reportTopology(node.view),
          understandsLayout: services.understandsLayout(),
          jobs,
          findings: [...services.nodeFindings(), ...services.jobs.findings(viewer)],
        }),
      );
    },
  );
}
