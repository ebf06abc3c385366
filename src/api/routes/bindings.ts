import { Type } from '@sinclair/typebox';
import { formatDirectives } from '../../binding/directives.ts';
import type { Services } from '../../jobs/services.ts';
import type { Api } from '../api.ts';
import { callerOf, wantsDirectives } from '../caller.ts';
import { BindingBody, BindingReply } from '../schemas.ts';

const content = {
  'application/json': { schema: BindingReply },
  'text/plain': { schema: Type.String() },
};

export function bindingRoutes(api: Api, { binder, monitor }: Services): void {
  const schema = { body: BindingBody, response: { 200: { content } } };
  api.post('/v1/bindings', { schema }, async (request) => {
    const caller = callerOf(request);
    const outcome = await binder.bind(caller, request.body);
    monitor.wake();
    const { job, step, cpus, hold } = outcome;
    request.log.debug({ uid: caller.uid, pid: request.body.pid, job, step, cpus, hold }, 'launch');
    return wantsDirectives(request) ? formatDirectives(outcome) : outcome;
  });
}
