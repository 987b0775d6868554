import { SluiceError } from '../errors.js';

const encoder = new TextEncoder();
const decoder = new TextDecoder('utf-8', { ignoreBOM: true });

/** Up to this length, a loop over ASCII beats a call into the platform's codec. */
export const shortText = 256;
export const noBytes: Uint8Array = new Uint8Array(0);

export function encodeText(text: string): Uint8Array {
  return encoder.encode(text);
}

export function decodeText(bytes: Uint8Array, start = 0, end = bytes.length): string {
  return decoder.decode(bytes.subarray(start, end));
}

export function readUint32(bytes: Uint8Array, at: number): number {
  return (bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16) | (bytes[at + 3] << 24)) >>> 0;
}

/** Exact below 2^53, where the broker keeps offsets, tags, holders and epochs. */
export function readUint64(bytes: Uint8Array, at: number): number {
  return readUint32(bytes, at) + readUint32(bytes, at + 4) * 2 ** 32;
}

export function putUint64(bytes: Uint8Array, at: number, value: number): void {
  const high = Math.floor(value / 2 ** 32);
  for (let i = 0; i < 4; i++) {
    bytes[at + i] = value >>> (8 * i);
    bytes[at + 4 + i] = high >>> (8 * i);
  }
}

/** Appends to a buffer that grows. The `put` methods need their room reserved; the others make it. */
export class Writer {
  length = 0;

  constructor(public bytes: Uint8Array = new Uint8Array(64)) {}

  reserve(size: number): void {
    if (this.length + size <= this.bytes.length) return;
    const larger = new Uint8Array(Math.max(this.length + size, 2 * this.bytes.length));
    larger.set(this.view());
    this.bytes = larger;
  }

  /** Borrows the buffer. */
  view(): Uint8Array {
    return this.bytes.subarray(0, this.length);
  }

  putVarint(value: number): void {
    let rest = value;
    for (; rest > 0x7fffffff; rest = Math.floor(rest / 128)) this.bytes[this.length++] = rest | 0x80;
    for (; rest > 0x7f; rest >>>= 7) this.bytes[this.length++] = rest | 0x80;
    this.bytes[this.length++] = rest;
  }

  put(bytes: Uint8Array): void {
    this.bytes.set(bytes, this.length);
    this.length += bytes.length;
  }

  /** Appends nothing and returns false, unless each character is from least to most. */
  putAscii(text: string, least = 0, most = 0x7f): boolean {
    const { bytes, length } = this;
    for (let i = 0; i < text.length; i++) {
      const code = text.charCodeAt(i);
      if (code < least || code > most) return false;
      bytes[length + i] = code;
    }
    this.length += text.length;
    return true;
  }

  varint(value: number): void {
    this.reserve(8);
    this.putVarint(value);
  }

  /** Appends text after its size in bytes, and returns that size. */
  sizedText(text: string): number {
    const start = this.length;
    if (text.length <= shortText) {
      this.reserve(2 + text.length);
      this.putVarint(text.length);
      if (this.putAscii(text)) return text.length;
    }
    const bytes = encodeText(text);
    this.length = start;
    this.reserve(8 + bytes.length);
    this.putVarint(bytes.length);
    this.put(bytes);
    return bytes.length;
  }
}

/** Reads varints and sized text from bytes that it borrows, and throws at the end. */
export class Decoder {
  constructor(
    readonly bytes: Uint8Array,
    public at = 0,
    public end = bytes.length,
  ) {}

  get more(): boolean {
    return this.at < this.end;
  }

  /** Passes over size bytes, and returns where they start. */
  skip(size: number): number {
    if (!(size <= this.end - this.at)) throw new SluiceError('PROTOCOL', "the broker's data is cut short");
    this.at += size;
    return this.at - size;
  }

  byte(): number {
    return this.bytes[this.skip(1)];
  }

  varint(): number {
    let value = 0;
    for (let scale = 1; scale < 2 ** 64; scale *= 128) {
      const byte = this.byte();
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return value;
    }
    throw new SluiceError('PROTOCOL', "a number in the broker's data is too long");
  }

  sizedText(): string {
    return decodeText(this.bytes, this.skip(this.varint()), this.at);
  }
}
