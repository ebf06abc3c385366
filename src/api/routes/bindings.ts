import { formatDirectives, formatRefusal } from '../../binding/directives.ts';
import type { Services } from '../../service/services.ts';
import type { Api } from '../api.ts';
import { callerOf, wantsDirectives } from '../caller.ts';
import { problemAnswer } from '../errors.ts';
import type { Metrics } from '../metrics.ts';
import { BindingBody, BindingReply, textOr } from '../schemas.ts';

export function bindingRoutes(api: Api, services: Services, metrics: Metrics): void {
  const schema = {
    summary: 'Bind one task',
    body: BindingBody,
    response: { 200: textOr(BindingReply) },
  };
  api.post('/v1/bindings', { schema }, async (request, reply) => {
    const start = performance.now();
    const launched = await services.launch(callerOf(request), request.body);
    const { result, outcome, error } = launched;
    metrics.countBinding(result, (performance.now() - start) / 1000);
    if (!outcome) {
      const whole = problemAnswer(error, request, reply);
      const lines = wantsDirectives(request) && services.reporter.refuse(launched, request.body);
      return lines ? formatRefusal(lines) : whole;
    }
    return wantsDirectives(request) ? formatDirectives(outcome) : outcome;
  });
}
