import { reportPlan } from '../../binding/plan-report.ts';
import type { Services } from '../../jobs/services.ts';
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
  api.get('/healthz', { schema: { response: { 200: HealthReply } } }, () => {
    const found = problems();
    return {
      status: found.length === 0 ? 'ok' : 'degraded',
      version: VERSION,
      problems: found,
    } as const;
  });

  api.get('/v1/topology', { schema: { response: { 200: TopologyReply } } }, async () =>
    reportTopology(await node.current()),
  );

  api.get(
    '/v1/translate',
    { schema: { querystring: Translation, response: { 200: TranslationReply } } },
    async ({ query }) => ({
      ...query,
      result: translate(await node.current(), query.from, query.to, query.value),
    }),
  );

  api.post(
    '/v1/plan',
    { schema: { body: PlanBody, response: { 200: PlanReply } } },
    async ({ body }) => reportPlan(await node.current(), body),
  );
}
