import { reportPlan } from '../../../audit/report/plan-report.ts';
import { requireFewTasks } from '../../../bind/launch/launch-facts.ts';
import type { Services } from '../../service/services.ts';
import { reportTopology } from '../../../node/slurm/topology-report.ts';
import { translate } from '../../../node/slurm/translate.ts';
import { VERSION } from '../../../base/version.ts';
import type { Api } from '../api.ts';
import {
  HealthReply,
  PlanBody,
  PlanReply,
  TopologyReply,
  Translation,
  TranslationReply,
} from '../schemas.ts';

/** Questions about the node itself. Anyone may ask them. */
export function nodeRoutes(api: Api, services: Services): void {
  const { clock, audits, node } = services;

  api.get(
    '/healthz',
    { schema: { summary: 'Whether the daemon works fully', response: { 200: HealthReply } } },
    async () => {
      await services.refreshNode(0);
      const problems = Object.values(services.health()).filter((one) => one !== undefined);
      const { lastAt = clock.wallTime() } = audits.cost;
      return {
        status: problems.length === 0 ? 'ok' : 'degraded',
        version: VERSION,
        problems,
        lastAuditAgeSeconds: Math.max(0, clock.wallTime() - lastAt) / 1000,
      } as const;
    },
  );

  api.get(
    '/v1/topology',
    {
      schema: {
        summary: "The node's hardware, and Slurm's numbering of it",
        response: { 200: TopologyReply },
      },
    },
    () => reportTopology(node.view),
  );

  api.get(
    '/v1/translate',
    {
      schema: {
        summary: 'Convert ids to another numbering',
        querystring: Translation,
        response: { 200: TranslationReply },
      },
    },
    (request) => {
      const { from, to, value } = request.query;
      return { from, to, value, result: translate(node.view, from, to, value) };
    },
  );
}

export function planRoute(api: Api, { node }: Services): void {
  api.post(
    '/v1/plan',
    {
      schema: {
        summary: 'Where a spec would put each task',
        body: PlanBody,
        response: { 200: PlanReply },
      },
    },
    ({ body }) => {
      requireFewTasks(node.view, body.tasks);
      return reportPlan(node.view, body);
    },
  );
}
