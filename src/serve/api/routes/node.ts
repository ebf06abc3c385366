import { reportPlan } from '../../../audit/report/plan-report.ts';
import { requireFewTasks } from '../../../bind/launch/launch-facts.ts';
import type { Viewer } from '../../../jobs/model/run.ts';
import type { NodeView } from '../../../node/live/live-node.ts';
import { Problem } from '../../../base/problem.ts';
import { uidOf } from '../../service/job-queries.ts';
import type { Services } from '../../service/services.ts';
import { reportTopology } from '../../../node/slurm/topology-report.ts';
import { translate } from '../../../node/slurm/translate.ts';
import { VERSION } from '../../../base/version.ts';
import type { Api } from '../api.ts';
import { callerOf } from '../caller.ts';
import {
  HealthReply,
  PlanBody,
  PlanReply,
  TopologyReply,
  Translation,
  TranslationReply,
} from '../schemas.ts';
import type { ViewerOf } from './jobs.ts';

/** Questions about the node itself. Anyone may ask them. */
export function nodeRoutes(api: Api, services: Services, viewerOf: ViewerOf): void {
  const { clock, loop } = services;

  api.get(
    '/healthz',
    { schema: { summary: 'Whether the daemon works fully', response: { 200: HealthReply } } },
    async () => {
      await services.refreshNode(0);
      const problems = Object.values(services.health()).filter((one) => one !== undefined);
      const { lastAt = clock.wallTime() } = loop.cost;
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
    (request) => withNode(services, viewerOf(request), reportTopology),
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
      return withNode(services, viewerOf(request), (node) => ({
        from,
        to,
        value,
        result: translate(node, from, to, value),
      }));
    },
  );
}

export function planRoute(api: Api, services: Services): void {
  api.post(
    '/v1/plan',
    {
      schema: {
        summary: 'Where a spec would put each task',
        body: PlanBody,
        response: { 200: PlanReply },
      },
    },
    (request) =>
      withNode(services, callerOf(request), (node) => {
        // A flood that has been dropped leaves thousands of these waiting for their turn.
        if (request.socket.destroyed) throw new Problem('caller-gone', 'the caller has gone');
        requireFewTasks(node, request.body.tasks);
        return reportPlan(node, request.body);
      }),
  );
}

async function withNode<T>(
  { node, turns }: Services,
  viewer: Viewer,
  answer: (node: NodeView) => T,
) {
  const view = await node.current();
  return turns.take(uidOf(viewer), () => answer(view));
}
