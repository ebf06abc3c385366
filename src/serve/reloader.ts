import type { Logger } from 'pino';
import { concernsAllTasks } from '../bind/decide/site-policy.ts';
import type { Config } from '../settings/config.ts';
import { messageOf } from '../base/problem.ts';
import { Serial } from '../base/serial.ts';
import { WatchedFiles } from '../node/linux/watched-files.ts';
import type { Services } from './service/services.ts';
import { tcpAccess } from './api/tcp-access.ts';
import type { TcpListener } from './api/tcp-listener.ts';
import { askForAllTasks } from './api/unix-socket.ts';

const NEED_A_RESTART = ['socket', 'state_dir'] as const;

/** Reads the settings and the node again on request, one request at a time. */
export class Reloader {
  /** Why the file's settings are not those in force, if they are not. */
  error: string | undefined;
  readonly #serial = new Serial();

  constructor(
    private readonly services: Services,
    private readonly tcp: TcpListener,
    private readonly load: () => Promise<Config>,
    private readonly log: Logger,
  ) {}

  /** Never rejects. */
  reload(): Promise<void> {
    return this.#serial.run(() => this.#reloadOnce());
  }

  async #reloadOnce(): Promise<void> {
    const { services, tcp, log } = this;
    const old = services.config();
    try {
      const given = await this.load();
      const access = await tcpAccess(given.http, new WatchedFiles(services.clock).read);
      const { socket, state_dir } = old;
      await services.reload({ ...given, socket, state_dir });
      await publishSettings(services.config());
      await tcp.follow(access);
      log.level = given.log_level;
      const keys = NEED_A_RESTART.filter((key) => given[key] !== old[key]);
      this.error =
        keys.length > 0 ? `a change of ${keys.join(' and ')} takes a restart` : undefined;
      if (keys.length > 0) log.warn({ keys }, 'these settings take a restart');
      log.info({ dryRun: given.binding.dry_run, listen: tcp.url }, 'reloaded');
    } catch (error) {
      const cause = messageOf(error);
      this.error = `the last reload failed, and the old settings stay in force: ${cause}`;
      log.error({ cause }, 'cannot reload; the old settings stay in force');
    }
  }
}

/** Tells the hooks what they must know before they call. */
export function publishSettings({ socket, binding, cgroup }: Config): Promise<void> {
  return askForAllTasks(socket, concernsAllTasks(binding) || cgroup.write_allocations);
}
