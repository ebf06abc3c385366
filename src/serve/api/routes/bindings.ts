import { formatDirectives, formatRefusal } from '../../../bind/decide/directives.ts';
import type { Api, AppParts } from '../api.ts';
import { callerOf, wantsDirectives } from '../caller.ts';
import { problemAnswer } from '../errors.ts';
import { BindingBody, BindingReply, textOr } from '../schemas.ts';

export function bindingRoutes(api: Api, { services, metrics }: AppParts): void {
  const schema = {
    summary: 'Bind one task',
    body: BindingBody,
    response: { 200: textOr(BindingReply) },
  };
  api.post('/v1/bindings', { schema }, async (request, reply) => {
    const start = performance.now();
    const launched = await services.launch(callerOf(request), request.body);
    metrics.countBinding(launched.result, (performance.now() - start) / 1000);
    const { outcome, error } = launched;
    if (outcome) return wantsDirectives(request) ? formatDirectives(outcome) : outcome;
    const answer = problemAnswer(error, request, reply);
    const lines = wantsDirectives(request) && services.reporter.refuse(launched, request.body);
    return lines ? formatRefusal(lines) : answer;
  });
}
