import { checkMs } from '../checks.js';
import { quote, SluiceError } from '../errors.js';
import { brokerLimits } from '../limits.js';
import { Writer } from './bytes.js';

/** A verdict's place is its number on the wire. */
export const verdicts = ['done', 'retry', 'reject', 'extend', 'release'] as const;

/** What a worker says about a message from a queue. */
export type Verdict = (typeof verdicts)[number];

export function checkVerdict(verdict: Verdict, delayMs: number | undefined): void {
  if (!verdicts.includes(verdict)) {
    throw new SluiceError('INVALID', `the verdict ${quote(String(verdict))} is none of ${verdicts.join(', ')}`);
  }
  if (delayMs !== undefined) checkMs('the delay', delayMs, 0, brokerLimits.delayMs);
}

interface Range {
  holder: number;
  tag: number;
  count: number;
  verdict: Verdict;
  /** The delay plus 1, or 0 to leave it to the queue. */
  delay: number;
}

/** Joins checked verdicts on consecutive deliveries into ranges. */
export class Settlements {
  #ranges: Range[] = [];

  get empty(): boolean {
    return this.#ranges.length === 0;
  }

  add(holder: number, tag: number, verdict: Verdict, delayMs: number | undefined): void {
    const delay = delayMs === undefined || (delayMs === 0 && verdict === 'extend') ? 0 : Math.ceil(delayMs) + 1;
    const last = this.#ranges.at(-1);
    if (last?.holder === holder && last.tag + last.count === tag && last.verdict === verdict && last.delay === delay) {
      last.count++;
    } else {
      this.#ranges.push({ holder, tag, count: 1, verdict, delay });
    }
  }

  /** Encodes the ranges as five varints each, and forgets them. */
  take(): Uint8Array {
    const out = new Writer();
    for (const { holder, tag, count, verdict, delay } of this.#ranges.splice(0)) {
      for (const field of [holder, tag, count, verdicts.indexOf(verdict), delay]) out.varint(field);
    }
    return out.view();
  }
}

export function formatReceipt(holder: number, tag: number): string {
  return `${holder.toString(36)}-${tag.toString(36)}`;
}

export function parseReceipt(receipt: string): [holder: number, tag: number] {
  const [, first = '', second = ''] = /^([0-9a-z]+)-([0-9a-z]+)$/i.exec(receipt) ?? [];
  const [holder, tag] = [Number.parseInt(first, 36), Number.parseInt(second, 36)];
  if (Number.isSafeInteger(holder) && Number.isSafeInteger(tag)) return [holder, tag];
  throw new SluiceError('INVALID', `${quote(String(receipt))} is not a receipt`);
}
