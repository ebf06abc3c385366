import { once } from 'node:events';
import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { messageOf } from '../../base/problem.ts';
import type { Services } from '../service/services.ts';
import type { TcpAccess } from './tcp-access.ts';

const RETRY_MS = 2000;

/** Tasks must be bound even while the port is taken or its address is not up, so it keeps trying. */
export class TcpListener {
  /** Why it does not listen, if it does not. */
  error: string | undefined;
  url: string | undefined;
  #cancel: (() => void) | undefined;

  constructor(
    private readonly server: Server,
    private readonly access: TcpAccess,
    private readonly services: Pick<Services, 'clock' | 'throttled'>,
  ) {}

  /** Never rejects. */
  async listen(): Promise<void> {
    const { host, port } = this.access;
    const { clock, throttled } = this.services;
    try {
      await once(this.server.listen({ host, port }), 'listening');
      const bound = this.server.address() as AddressInfo;
      this.url = `http://${host.includes(':') ? `[${host}]` : host}:${bound.port}`;
      if (this.error !== undefined) throttled.write('info', {}, { listen: this.url }, 'listening');
      this.error = undefined;
    } catch (error) {
      this.error = `cannot listen on TCP: ${messageOf(error)}`;
      throttled.write(
        'error',
        {},
        { cause: messageOf(error) },
        'cannot listen on TCP; trying again',
      );
      this.#cancel = clock.after(RETRY_MS, () => void this.listen());
    }
  }

  close(): void {
    this.#cancel?.();
    this.server.close().closeAllConnections();
  }
}
