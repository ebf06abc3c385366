import { reportPlan } from '../../findings/plan-report.ts';
import { requireFewTasks } from '../../launch/launch-facts.ts';
import type { Services } from '../../service/services.ts';
import { reportTopology } from '../../slurm/topology-report.ts';
import { translate } from '../../slurm/translate.ts';
import { VERSION } from '../../version.ts';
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
export function nodeRoutes(api: Api, { node, problems }: Services): void {
  api.get(
    '/healthz',
    { schema: { summary: 'Whether the daemon works fully', response: { 200: HealthReply } } },
    () => {
      const found = problems();
      return {
        status: found.length === 0 ? 'ok' : 'degraded',
        version: VERSION,
        problems: found,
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
    async () => reportTopology(await node.current()),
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
    async ({ query }) => ({
      ...query,
      result: translate(await node.current(), query.from, query.to, query.value),
    }),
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
    async ({ body }) => {
      const view = await node.current();
      requireFewTasks(view, body.tasks);
      return reportPlan(view, body);
    },
  );
}
