import { formatDirectives, formatRefusal } from '../../../bind/decide/directives.ts';
import type { Caller, Launched } from '../../../bind/launch/call.ts';
import type { BindRequest } from '../../../bind/launch/launch-facts.ts';
import type { Services } from '../../service/services.ts';
import type { Api } from '../api.ts';
import { callerOf, wantsDirectives } from '../caller.ts';
import { problemAnswer, problemDirectives, type Directives } from '../errors.ts';
import type { Metrics } from '../../metrics/metrics.ts';
import { BindingBody, BindingReply, textOr } from '../schemas.ts';

interface Parts {
  readonly services: Services;
  readonly metrics: Metrics;
}

export function bindingRoutes(api: Api, parts: Parts): void {
  const schema = {
    summary: 'Bind one task',
    body: BindingBody,
    response: { 200: textOr(BindingReply) },
  };
  api.post('/v1/bindings', { schema }, async (request, reply) => {
    if (wantsDirectives(request)) {
      const { status, text } = await launchForHook(parts, callerOf(request), request.body);
      void reply.code(status as 200);
      return text;
    }
    const { outcome, error } = await launch(parts, callerOf(request), request.body);
    return outcome ?? problemAnswer(error, request, reply);
  });
}

export async function launchForHook(
  parts: Parts,
  caller: Caller,
  request: BindRequest,
): Promise<Directives> {
  const launched = await launch(parts, caller, request);
  if (launched.outcome) return { status: 200, text: formatDirectives(launched.outcome) };
  const { status, text } = problemDirectives(launched.error);
  const lines = parts.services.reporter.refuse(launched, request);
  return { status, text: lines ? formatRefusal(lines) : text };
}

async function launch(
  { services, metrics }: Parts,
  caller: Caller,
  request: BindRequest,
): Promise<Launched> {
  const start = performance.now();
  const launched = await services.launch(caller, request);
  metrics.countBinding(launched.result, (performance.now() - start) / 1000);
  return launched;
}
