import { parseError, quote, SluiceError } from '../errors.js';
import { brokerLimits } from '../limits.js';
import { decodeText, encodeText, noBytes, Writer } from './bytes.js';

/** A RESP value. A simple string is a string, and a bulk string is bytes that are handed over. */
export type Reply = null | number | string | Uint8Array | SluiceError | Reply[];

export type Word = string | number | Uint8Array;

export function encodeCommand(...words: Word[]): Uint8Array {
  const parts = words.map((word) => (typeof word === 'object' ? word : encodeText(String(word))));
  const out = new Writer(new Uint8Array(parts.reduce((size, part) => size + part.length + 16, 16)));
  out.putAscii(`*${parts.length}\r\n`);
  for (const part of parts) {
    out.putAscii(`$${part.length}\r\n`);
    out.put(part);
    out.putAscii('\r\n');
  }
  return out.view();
}

const cr = 13;
const lf = 10;

/** Parses replies from a stream that arrives in any pieces. After it has thrown, framing is lost. */
export class ReplyParser {
  readonly #take: (reply: Reply, isPush: boolean) => void;
  /** The start of a line whose end has not arrived. */
  readonly #partial = new Writer();
  readonly #lists: { items: Reply[]; size: number; isPush: boolean }[] = [];
  /** A bulk string that is being filled, with room for its CRLF. */
  #bulk = noBytes;
  #filled = 0;
  // What the current reply has taken so far.
  #bytes = 0;
  #items = 0;

  constructor(take: (reply: Reply, isPush: boolean) => void) {
    this.#take = take;
  }

  /** Borrows the chunk. */
  feed(chunk: Uint8Array): void {
    for (let at = 0; at < chunk.length; ) {
      at = this.#bulk === noBytes ? this.#feedLine(chunk, at) : this.#feedBulk(chunk, at);
    }
  }

  #feedBulk(chunk: Uint8Array, at: number): number {
    const bulk = this.#bulk;
    const end = Math.min(chunk.length, at + bulk.length - this.#filled);
    bulk.set(chunk.subarray(at, end), this.#filled);
    this.#filled += end - at;
    if (this.#filled === bulk.length) {
      const size = bulk.length - 2;
      if (bulk[size] !== cr || bulk[size + 1] !== lf) throw fault(`a bulk string does not end after its ${size} bytes`);
      this.#bulk = noBytes;
      this.#complete(bulk.subarray(0, size), false);
    }
    return end;
  }

  #feedLine(chunk: Uint8Array, at: number): number {
    const partial = this.#partial;
    const end = chunk.indexOf(lf, at) + 1 || chunk.length;
    if (partial.length + end - at > brokerLimits.replyLineBytes) {
      throw fault(`a line of the answer is over ${brokerLimits.replyLineBytes} bytes`);
    }
    if (partial.length === 0 && chunk[end - 1] === lf) {
      this.#parseLine(chunk, at, end);
      return end;
    }
    partial.reserve(end - at);
    partial.put(chunk.subarray(at, end));
    if (chunk[end - 1] === lf) {
      this.#parseLine(partial.bytes, 0, partial.length);
      partial.length = 0;
    }
    return end;
  }

  #parseLine(bytes: Uint8Array, start: number, end: number): void {
    const type = end - start >= 3 && bytes[end - 2] === cr ? String.fromCharCode(bytes[start]) : '?';
    if (type === '+' || type === '-') {
      this.#charge(end - start, 0);
      const text = decodeText(bytes, start + 1, end - 2);
      this.#complete(type === '+' ? text : parseError(text), false);
      return;
    }
    const number = type === '_' ? -1 : parseInteger(bytes, start + 1, end - 2);
    if (type === ':' && !Number.isNaN(number)) {
      this.#complete(number, false);
    } else if (!'_$*%>'.includes(type) || !(number >= -1)) {
      throw fault(`the answer ${quote(decodeText(bytes, start, end))} is not RESP`);
    } else if (number === -1) {
      this.#complete(null, false);
    } else if (type === '$') {
      this.#charge(number, 0);
      this.#bulk = new Uint8Array(number + 2);
      this.#filled = 0;
    } else {
      this.#openList(type === '%' ? 2 * number : number, type === '>');
    }
  }

  #openList(size: number, isPush: boolean): void {
    this.#charge(0, size);
    if (this.#lists.length >= brokerLimits.replyDepth)
      throw fault(`the answer has over ${brokerLimits.replyDepth} levels`);
    if (size === 0) this.#complete([], isPush);
    else this.#lists.push({ items: [], size, isPush });
  }

  #charge(bytes: number, items: number): void {
    this.#bytes += bytes;
    this.#items += items;
    if (this.#bytes > brokerLimits.replyBytes || this.#items > brokerLimits.replyItems) {
      throw fault(`the answer is over ${brokerLimits.replyBytes} bytes or ${brokerLimits.replyItems} items`);
    }
  }

  #complete(reply: Reply, isPush: boolean): void {
    const list = this.#lists.at(-1);
    if (!list) {
      this.#bytes = this.#items = 0;
      this.#take(reply, isPush);
    } else if (list.items.push(reply) === list.size) {
      this.#lists.pop();
      this.#complete(list.items, list.isPush);
    }
  }
}

/** Returns NaN for anything else. */
function parseInteger(bytes: Uint8Array, start: number, end: number): number {
  const negative = bytes[start] === 0x2d;
  const first = negative ? start + 1 : start;
  let value = first < end ? 0 : Number.NaN;
  for (let at = first; at < end; at++) {
    const digit = bytes[at] - 0x30;
    value = digit >= 0 && digit <= 9 ? value * 10 + digit : Number.NaN;
  }
  return negative ? -value : value;
}

function fault(text: string): SluiceError {
  return new SluiceError('PROTOCOL', text);
}
