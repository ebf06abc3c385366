import { once } from 'node:events';
import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { messageOf } from '../../base/problem.ts';
import type { Services } from '../service/services.ts';
import type { TcpAccess } from './tcp-access.ts';

const RETRY_MS = 2000;

/** Tasks must be bound even while the port is taken or its address is not up, so it keeps trying. */
export class TcpListener {
  /** Why it does not listen, if it should and does not. */
  error: string | undefined;
  url: string | undefined;
  access: TcpAccess | undefined;
  #server: Server | undefined;
  #cancel: (() => void) | undefined;

  constructor(
    private readonly buildServer: (access: TcpAccess) => Promise<Server>,
    private readonly services: Pick<Services, 'clock' | 'throttled'>,
  ) {}

  /** Listens as the settings now say. Clients stay connected unless the address has changed. */
  async follow(access: TcpAccess | undefined): Promise<void> {
    const old = this.access;
    this.access = access;
    if (access?.host === old?.host && access?.port === old?.port) return;
    this.close();
    if (!access) return;
    const refusal: TcpAccess['refusal'] = (...call) => (this.access ?? access).refusal(...call);
    this.#server = await this.buildServer({ ...access, refusal });
    await this.#listen(this.#server, access);
  }

  /** Never rejects. */
  async #listen(server: Server, access: TcpAccess): Promise<void> {
    const { host, port } = access;
    const { clock, throttled } = this.services;
    const failure = await once(server.listen({ host, port }), 'listening').then(
      () => undefined,
      messageOf,
    );
    // The settings changed while the host's name was looked up.
    if (server !== this.#server) server.close();
    else if (failure === undefined) {
      const bound = server.address() as AddressInfo;
      this.url = `http://${host.includes(':') ? `[${host}]` : host}:${bound.port}`;
      if (this.error !== undefined) throttled.write('info', {}, { listen: this.url }, 'listening');
      this.error = undefined;
    } else {
      this.error = `cannot listen on TCP: ${failure}`;
      throttled.write('error', {}, { cause: failure }, 'cannot listen on TCP; trying again');
      this.#cancel = clock.after(RETRY_MS, () => void this.#listen(server, access));
    }
  }

  close(): void {
    this.#cancel?.();
    this.#server?.close().closeAllConnections();
    this.#server = this.url = this.error = undefined;
  }
}
