import type { Address } from '../hosts.js';

/** A byte stream to the broker. */
export interface Transport {
  /** Never blocks, and borrows the chunks until the broker has answered them. Callers bound what they write. */
  write(chunks: Uint8Array[]): void;
  close(): void;
}

/** A transport calls these from the event loop, never from within one of its own methods. */
export interface TransportEvents {
  opened(): void;
  /** The chunk is borrowed for the call. */
  received(chunk: Uint8Array): void;
  /** May be called more than once. */
  closed(cause: unknown): void;
}

/** Begins to connect. Nothing may be written before `opened`. */
export type Dial = (address: Address, events: TransportEvents) => Transport;
