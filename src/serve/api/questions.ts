import { once } from 'node:events';
import type { ServerResponse } from 'node:http';
import { setTimeout as delay } from 'node:timers/promises';
import type { FastifyRequest } from 'fastify';
import { Semaphore } from '../../base/semaphore.ts';

const AT_ONCE = 2;
/** Inside the deadline of affinityctl, so that it shows the refusal. */
const MAX_WAIT_MS = 4000;
const MAX_ANSWER_MS = 10_000;
const MAX_REST_MS = 1000;

/** As opposed to the calls of a task or a Prolog, whose answers are small, and must not wait. */
export function isQuestion({ method, routeOptions: { url } }: FastifyRequest): boolean {
  return (
    method === 'GET' || method === 'HEAD' || url === '/v1/plan' || url === '/v1/jobs/:id/respread'
  );
}

/**
 * One user's questions. Few are made at once, and each keeps its place
 * until it has been read, which bounds their memory. The place then stays empty for as long as the
 * event loop was busy meanwhile, which leaves the loop to others.
 */
export class Questions {
  readonly #places = new Semaphore(AT_ONCE);

  /** True when the answer may be made. False if its turn has not come in time. */
  admit(response: ServerResponse): Promise<boolean> {
    return new Promise((resolve) => {
      let waiting: ServerResponse | undefined = response;
      const timer = setTimeout(() => {
        waiting = undefined;
        resolve(false);
      }, MAX_WAIT_MS);
      void this.#places.run(async () => {
        if (!waiting || waiting.req.socket.destroyed) return;
        clearTimeout(timer);
        resolve(true);
        await answerAndRest(waiting);
      });
    });
  }
}

async function answerAndRest(response: ServerResponse): Promise<void> {
  const before = performance.eventLoopUtilization();
  const deadline = setTimeout(() => response.destroy(), MAX_ANSWER_MS);
  await once(response, 'close').catch(() => undefined);
  clearTimeout(deadline);
  await delay(Math.min(performance.eventLoopUtilization(before).active, MAX_REST_MS));
}
