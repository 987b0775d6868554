import * as net from 'node:net';
import * as tls from 'node:tls';
import type { Address } from '../hosts.js';
import { explainTls } from '../login.js';
import type { Transport, TransportEvents } from './transport.js';

/** Every socket reads into this, as a chunk is parsed before the next read. */
const input = new Uint8Array(256 << 10);

/** TCP or TLS, in Node. */
export function overSocket(address: Address, security: tls.ConnectionOptions, events: TransportEvents): Transport {
  const { host, port, scheme } = address;
  const callback = (size: number) => {
    events.received(input.subarray(0, size));
    return true;
  };
  const options = { host, port, onread: { buffer: input, callback } };
  const socket =
    scheme === 'tls'
      ? tls.connect({ servername: net.isIP(host) ? undefined : host, ...security, ...options }, () => events.opened())
      : net.connect(options, () => events.opened());
  socket.setNoDelay(true);
  socket.on('error', (error) => events.closed(explainTls(error)));
  socket.on('end', () => events.closed('the broker closed it'));
  socket.on('close', () => events.closed('the broker closed it'));
  return {
    write(chunks) {
      socket.cork();
      for (const chunk of chunks) socket.write(chunk);
      socket.uncork();
    },
    close: () => socket.destroy(),
  };
}
