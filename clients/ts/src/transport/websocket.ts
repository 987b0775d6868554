import { explainTls } from '../login.js';
import { encodeText } from '../wire/bytes.js';
import type { Transport, TransportEvents } from './transport.js';

/** What the client needs of a WebSocket, which a browser's and the one of the package `ws` both have. */
export interface Socket {
  binaryType: string;
  send(data: string | Uint8Array): void;
  close(): void;
  /** Closes without waiting for the other end. */
  terminate?(): void;
  addEventListener(type: 'open', listener: () => void): void;
  addEventListener(type: 'message', listener: (event: { data: unknown }) => void): void;
  addEventListener(type: 'error', listener: (event: object) => void): void;
  addEventListener(type: 'close', listener: (event: { code: number; reason: string }) => void): void;
}

/** Calls ended with the best explanation there is. Browsers hide why a connection failed. */
export function watchEnd(socket: Socket, ended: (cause: unknown) => void): void {
  socket.addEventListener('error', (event) => {
    ended(
      'error' in event
        ? explainTls(event.error)
        : 'the WebSocket failed: is the broker running, and does it allow this origin?',
    );
  });
  socket.addEventListener('close', ({ code, reason }) =>
    ended(`the WebSocket closed with code ${code} ${reason}`.trim()),
  );
}

/** Frames mean nothing here: together they are one byte stream. */
export function overWebSocket(socket: Socket, events: TransportEvents): Transport {
  socket.binaryType = 'arraybuffer';
  socket.addEventListener('open', () => events.opened());
  socket.addEventListener('message', ({ data }) => {
    events.received(typeof data === 'string' ? encodeText(data) : new Uint8Array(data as ArrayBuffer));
  });
  watchEnd(socket, (cause) => events.closed(cause));
  return {
    write(chunks) {
      for (const chunk of chunks) socket.send(chunk);
    },
    close: () => (socket.terminate ? socket.terminate() : socket.close()),
  };
}
