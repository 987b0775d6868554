import { once } from 'node:events';
import * as net from 'node:net';
import * as tls from 'node:tls';

/** Stands between a client and a broker, to break their connections or to end TLS. */
export class TestProxy {
  /** Loses what the broker sends. */
  deaf = false;
  /** Loses what the client sends. */
  mute = false;
  /** Drops new connections. */
  refusing = false;
  /** The client's ends, oldest first: a client opens its control connection before its publishing one. */
  readonly #sockets = new Set<net.Socket>();
  readonly #server: net.Server;

  constructor(target: string, security?: tls.TlsOptions) {
    const [host, port] = target.split(':');
    const accept = (client: net.Socket) => {
      if (this.refusing) client.destroy();
      else this.#join(client, net.connect(Number(port), host));
    };
    this.#server = security ? tls.createServer(security, accept) : net.createServer(accept);
  }

  get port(): number {
    return (this.#server.address() as net.AddressInfo).port;
  }

  get address(): string {
    return `127.0.0.1:${this.port}`;
  }

  async start(): Promise<this> {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    return this;
  }

  /** Ends every connection, and loses nothing on later ones. */
  cut(): void {
    for (const socket of this.#sockets) socket.destroy();
    this.deaf = this.mute = false;
  }

  cutNewest(): void {
    [...this.#sockets].at(-1)?.destroy();
  }

  close(): void {
    this.cut();
    this.#server.close();
  }

  #join(client: net.Socket, broker: net.Socket): void {
    this.#sockets.add(client);
    client.on('data', (chunk) => this.mute || broker.write(chunk));
    broker.on('data', (chunk) => this.deaf || client.write(chunk));
    client.on('close', () => {
      this.#sockets.delete(client);
      broker.destroy();
    });
    broker.on('close', () => client.end());
    for (const socket of [client, broker]) socket.setNoDelay(true).on('error', () => socket.destroy());
  }
}
