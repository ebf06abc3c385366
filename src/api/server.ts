import { once } from 'node:events';
import pino from 'pino';
import type { Config } from '../config.ts';
import { openServices } from '../service/services.ts';
import { addon } from '../linux/addon.ts';
import { activationFd, feedWatchdog, notify } from '../linux/systemd.ts';
import { VERSION } from '../version.ts';
import { buildLocalApp, buildTcpApp } from './app.ts';
import { keepHeapSmall } from './heap.ts';
import { Metrics } from './metrics.ts';
import { tcpAccess } from './tcp-access.ts';
import { askForAllTasks, claimSocketPath, listenOn } from './unix-socket.ts';

/** Log lines are dropped past this, so that a stalled journal can never stall a launch. */
const LOG_BUFFER_BYTES = 4 * 1024 * 1024;
/** How long launches under way may take to finish when we are told to stop. */
const STOP_GRACE_MS = 3000;

/** Runs the daemon until it is told to stop. */
export async function serve(config: Config): Promise<void> {
  keepHeapSmall();
  const log = pino(
    { level: config.log_level, base: null, formatters: { level: (level) => ({ level }) } },
    pino.destination({ sync: false, maxLength: LOG_BUFFER_BYTES }),
  );
  const stopRequested = Promise.race([once(process, 'SIGTERM'), once(process, 'SIGINT')]);
  // Better to fail now than at the first launch.
  addon();

  const access = await tcpAccess(config.http);
  const fd = activationFd();
  if (fd === undefined) await claimSocketPath(config.socket);
  const services = await openServices(config, log);
  const parts = { services, metrics: new Metrics(services, config.metrics.job_labels), log };
  const tcp = access && buildTcpApp(parts, access);
  const listen = access && (await tcp?.listen({ host: access.host, port: access.port }));
  const app = buildLocalApp(parts);
  await app.ready();
  await askForAllTasks(config.socket, actsOnAllTasks(config));
  await listenOn(app.server, fd ?? config.socket);

  process.on('SIGHUP', () => {
    services.reload().catch((err: unknown) => {
      log.error({ err }, 'cannot read the node again; keeping what was known');
    });
  });
  log.info({ version: VERSION, socket: config.socket, listen }, 'ready');
  notify('READY=1');
  feedWatchdog((err) => {
    log.warn({ err }, 'cannot reach the watchdog');
  });

  await stopRequested;
  notify('STOPPING=1');
  tcp?.server.close().closeAllConnections();
  setTimeout(() => {
    app.server.closeAllConnections();
  }, STOP_GRACE_MS).unref();
  await once(app.server.close(), 'close');
  await services.close();
  log.info('stopped; running tasks keep their bindings');
}

function actsOnAllTasks({ binding, cgroup }: Config): boolean {
  const binds = binding.default !== undefined || binding.cpu_bind_hold !== 'observe';
  return binds || cgroup.write_allocations;
}
