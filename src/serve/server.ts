import { once } from 'node:events';
import { setFlagsFromString } from 'node:v8';
import type { Config } from '../settings/config.ts';
import { addon } from '../node/linux/addon.ts';
import { within } from '../base/clock.ts';
import { LINUX } from '../node/linux/kernel.ts';
import { activationFd, feedWatchdog, notify } from '../node/linux/systemd.ts';
import { keepToReservedCores } from './service/reserved-cores.ts';
import { openServices } from './service/services.ts';
import { VERSION } from '../base/version.ts';
import { buildLocalApp, buildTcpApp } from './api/app.ts';
import { openLog } from './journald.ts';
import { Metrics } from './metrics/metrics.ts';
import { publishSettings, Reloader } from './reloader.ts';
import { tcpAccess } from './api/tcp-access.ts';
import { TcpListener } from './api/tcp-listener.ts';
import { claimSocketPath, listenOn } from './api/unix-socket.ts';

/** How long launches under way, and then the last audit, may take when we are told to stop. */
const STOP_GRACE_MS = 3000;

/** Runs the daemon until it is told to stop. `load` reads its settings, now and at each reload. */
export async function serve(load: () => Promise<Config>): Promise<void> {
  // V8 grows its heap under load, and that memory is the jobs': 125 MiB after 3,000 launches.
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--heap-growing-percent=20');
  const stopRequested = Promise.race([once(process, 'SIGTERM'), once(process, 'SIGINT')]);
  // Until there is something to reload, the signal would kill us.
  process.on('SIGHUP', () => undefined);
  const config = await load();
  const log = openLog(config.log_level);
  // A bug in one job's background work must not end the binding of all.
  process.on('unhandledRejection', (err) => {
    log.error({ err }, 'background work failed');
  });
  // Better to fail now than at the first launch.
  addon();

  const access = await tcpAccess(config.http);
  const fd = activationFd();
  if (fd === undefined) await claimSocketPath(config.socket);
  const core = await openServices(config, LINUX, log);
  core.node.follow(keepToReservedCores(LINUX, process.pid, log));
  const tcp: TcpListener = new TcpListener((given) => buildTcpApp(parts, given), core);
  const reloader = new Reloader(core, tcp, load, log);
  const health = () => ({
    ...core.health(),
    settings: reloader.error,
    ...(tcp.access && { tcp: tcp.error ?? tcp.access.whyClosed(core.node.view) }),
  });
  const services = { ...core, health };
  const parts = { services, metrics: new Metrics(services), log };
  await tcp.follow(access);
  const server = await buildLocalApp(parts);
  await publishSettings(config);
  await listenOn(server, fd ?? config.socket);

  process.on('SIGHUP', () => void reloader.reload());
  const dryRun = config.binding.dry_run;
  log.info({ version: VERSION, socket: config.socket, listen: tcp.url, dryRun }, 'ready');
  notify('READY=1');
  feedWatchdog(LINUX.clock, (err) => {
    log.warn({ err }, 'cannot reach the watchdog');
  });

  await stopRequested;
  notify('STOPPING=1');
  tcp.close();
  await within(LINUX.clock, STOP_GRACE_MS, once(server.close(), 'close'));
  server.closeAllConnections();
  await within(LINUX.clock, STOP_GRACE_MS, services.close());
  log.info('stopped; running tasks keep their bindings');
}
