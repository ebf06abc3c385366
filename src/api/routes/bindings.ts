import { Type } from '@sinclair/typebox';
import { formatDirectives } from '../../binding/directives.ts';
import type { Services } from '../../service/services.ts';
import type { Api } from '../api.ts';
import { callerOf, wantsDirectives } from '../caller.ts';
import { problemAnswer } from '../errors.ts';
import type { Metrics } from '../metrics.ts';
import { BindingBody, BindingReply } from '../schemas.ts';

const content = {
  'application/json': { schema: BindingReply },
  'text/plain': { schema: Type.String() },
};

export function bindingRoutes(api: Api, services: Services, metrics: Metrics): void {
  const schema = { summary: 'Bind one task', body: BindingBody, response: { 200: { content } } };
  api.post('/v1/bindings', { schema }, async (request, reply) => {
    const start = performance.now();
    const { result, outcome, error } = await services.launch(callerOf(request), request.body);
    metrics.countBinding(result, (performance.now() - start) / 1000);
    if (!outcome) return problemAnswer(error, request, reply);
    return wantsDirectives(request) ? formatDirectives(outcome) : outcome;
  });
}
