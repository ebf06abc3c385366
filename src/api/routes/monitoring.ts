import { hostname } from 'node:os';
import { Type } from '@sinclair/typebox';
import type { Services } from '../../service/services.ts';
import { renderPage } from '../../picture/page.ts';
import { reportTopology } from '../../slurm/topology-report.ts';
import type { Api } from '../api.ts';
import type { Metrics } from '../metrics.ts';
import type { ViewerOf } from './jobs.ts';

const PAGE_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

const textReply = (type: string) => ({ 200: { content: { [type]: { schema: Type.String() } } } });

export function monitoringRoutes(
  api: Api,
  services: Services,
  metrics: Metrics,
  viewerOf: ViewerOf,
): void {
  const { node, monitor } = services;

  api.get(
    '/metrics',
    { schema: { summary: 'Metrics for Prometheus', response: textReply('text/plain') } },
    (request, reply) => {
      // For the next scrape: on a node without jobs, nothing else would notice a change.
      reply.raw.once('finish', () => {
        services.checkNode().catch((err: unknown) => {
          request.log.warn({ err }, 'cannot check the node');
        });
      });
      void reply.type(metrics.registry.contentType);
      return metrics.registry.metrics();
    },
  );

  api.get(
    '/',
    { schema: { summary: 'The node as a page', response: textReply('text/html') } },
    async (request, reply) => {
      const viewer = viewerOf(request);
      const jobs = await monitor.jobs(viewer);
      await services.checkNode();
      void reply.type('text/html; charset=utf-8').header('content-security-policy', PAGE_POLICY);
      return renderPage({
        host: node.view.slurm.nodeName ?? hostname(),
        topology: reportTopology(node.view),
        understandsLayout: services.understandsLayout(),
        jobs,
        findings: [...services.nodeFindings(), ...monitor.findings(viewer)],
      });
    },
  );
}
