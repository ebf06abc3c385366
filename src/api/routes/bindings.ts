import { Type } from '@sinclair/typebox';
import { formatDirectives } from '../../binding/directives.ts';
import type { Services } from '../../service/services.ts';
import type { Api } from '../api.ts';
import { callerOf, wantsDirectives } from '../caller.ts';
import { isUsersMistake } from '../errors.ts';
import type { BindResult, Metrics } from '../metrics.ts';
import { BindingBody, BindingReply } from '../schemas.ts';

const content = {
  'application/json': { schema: BindingReply },
  'text/plain': { schema: Type.String() },
};

export function bindingRoutes(api: Api, { binder, monitor }: Services, metrics: Metrics): void {
  const schema = { summary: 'Bind one task', body: BindingBody, response: { 200: { content } } };
  api.post('/v1/bindings', { schema }, async (request) => {
    const caller = callerOf(request);
    const start = performance.now();
    const count = (result: BindResult) => {
      metrics.countBinding(result, (performance.now() - start) / 1000);
    };
    const outcome = await binder.bind(caller, request.body).catch((error: unknown) => {
      count(isUsersMistake(error) ? 'refused' : 'failed');
      throw error;
    });
    count(outcome.bound ? 'bound' : 'left_alone');
    monitor.wake();
    const { job, step, cpus, hold } = outcome;
    request.log.debug({ uid: caller.uid, pid: request.body.pid, job, step, cpus, hold }, 'launch');
    return wantsDirectives(request) ? formatDirectives(outcome) : outcome;
  });
}
