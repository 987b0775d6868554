import type { ConnectionOptions } from 'node:tls';
import { Client } from './client.js';
import { parseHosts } from './hosts.js';
import type { LoginOptions } from './login.js';
import type { ClientOptions } from './options.js';
import { defaultSiqUrl, SiqConnection } from './siq.js';
import { overSocket } from './transport/socket.js';
import type { Dial } from './transport/transport.js';
import { overWebSocket, type Socket } from './transport/websocket.js';

export * from './api.js';

/** Passed to Node's `tls.connect`. Certificates and keys are PEM. */
export interface TlsOptions {
  /** Trusted in place of the system's authorities. */
  ca?: string | Uint8Array | (string | Uint8Array)[];
  cert?: string | Uint8Array;
  key?: string | Uint8Array;
  passphrase?: string;
  /** The name that the certificate must have. Default: the host. */
  servername?: string;
}

export interface NodeOptions extends ClientOptions {
  /** For tls:// and wss:// hosts. */
  tls?: TlsOptions;
}

/** Loads `ws` only for programs that use it. */
async function webSockets(
  tls: TlsOptions | undefined,
): Promise<(url: string, headers?: Record<string, string>) => Socket> {
  const { WebSocket } = await import('ws');
  return (url, headers) =>
    new WebSocket(url, { ...(tls as object), headers, perMessageDeflate: false, maxPayload: 512 << 20 });
}

/**
 * Connects to the first of hosts that answers. Each is `host[:port]`, or starts with tcp://, tls://,
 * ws:// or wss://. The default is localhost:22123.
 */
export async function connect(
  hosts: string | readonly string[] = '',
  { tls, ...options }: NodeOptions = {},
): Promise<Client> {
  const addresses = parseHosts(hosts, 'localhost');
  const open = addresses.some(({ scheme }) => scheme.startsWith('ws')) ? await webSockets(tls) : undefined;
  const dial: Dial = (address, events) =>
    open && address.scheme.startsWith('ws')
      ? overWebSocket(open(address.url), events)
      : overSocket(address, { ...tls } as ConnectionOptions, events);
  return Client.connect(dial, addresses, options);
}

/** The client of buffered queues' JSON protocol. */
export const Siq = {
  connect: async (
    url = defaultSiqUrl,
    { tls, ...login }: LoginOptions & { tls?: TlsOptions } = {},
  ): Promise<SiqConnection> => {
    const open = await webSockets(tls);
    return SiqConnection.open(url, login, (target, token) => {
      const { user = '', password = '' } = login;
      const basic = user || password ? `Basic ${Buffer.from(`${user}:${password}`).toString('base64')}` : '';
      const authorization = token ? `Bearer ${token}` : basic;
      return open(target.href, authorization ? { authorization } : {});
    });
  },
};
