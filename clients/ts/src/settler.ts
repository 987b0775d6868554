import type { Asker, Connection } from './connection.js';
import { explain, interrupted, quote, SluiceError, unknownOutcome } from './errors.js';
import { clientLimits } from './limits.js';
import type { Holder } from './message.js';
import { afterTurn } from './waiting.js';
import { encodeCommand, type Reply } from './wire/resp.js';
import { Settlements, type Verdict } from './wire/settlement.js';

export function staleError(queue: string, count: number): SluiceError {
  const why = 'they were settled before, timed out, expired or were purged';
  return new SluiceError('STALE', `queue ${quote(queue)} no longer held ${count} of the settled deliveries: ${why}`);
}

/** Sends the verdicts of one binding, and ends with it. Those of one turn travel together, as ranges. */
export class Settler implements Holder<boolean>, Asker {
  /** Set if some verdicts were not confirmed. */
  loss: SluiceError | undefined;
  readonly #pending = new Settlements();
  #unanswered = 0;
  #scheduled = false;
  #sealed = false;

  constructor(
    readonly id: number,
    readonly queue: string,
    readonly connection: Connection,
    readonly note: (trouble: SluiceError) => void,
  ) {}

  settle(tag: number, verdict: Verdict, delayMs: number | undefined, repeated: boolean): boolean {
    if (repeated || this.#sealed || this.connection.error) return false;
    this.#pending.add(this.id, tag, verdict, delayMs);
    if (!this.#scheduled) {
      this.#scheduled = true;
      afterTurn(this.#endTurn);
    }
    return true;
  }

  readonly #endTurn = (): void => {
    this.#scheduled = false;
    if (this.#unanswered < clientLimits.settleCommands) this.#send();
  };

  #send(): void {
    if (this.#pending.empty) return;
    this.#unanswered++;
    this.connection.send(encodeCommand('SETTLE', this.queue, this.#pending.take()), this);
  }

  answer(reply: Reply): void {
    this.#unanswered--;
    if (!this.#scheduled) this.#send();
    if (reply instanceof SluiceError) {
      const trouble = explain(`queue ${quote(this.queue)} did not confirm settlements`, reply);
      if (reply.code !== 'NOQUEUE') this.loss ??= unknownOutcome(trouble);
      this.note(trouble);
      if (reply.retryable) throw reply; // the deliveries could stay held for ever; a new binding gets them again
    } else if (typeof reply === 'number' && reply > 0) {
      this.note(staleError(this.queue, reply));
    }
  }

  lost(): void {
    if (this.loss) return;
    const what = `queue ${quote(this.queue)} confirmed settlements, so their messages may come again`;
    this.loss = unknownOutcome(`the connection was lost before ${what}`);
    this.note(this.loss);
  }

  /** Sends what is pending, and takes no more. */
  seal(): void {
    this.#sealed = true;
    this.#send();
  }

  /** Waits until the verdicts so far are answered, or lost. */
  async flush(signal: AbortSignal | undefined): Promise<void> {
    this.#send();
    if (this.#unanswered === 0) return;
    await this.connection.sync(signal).catch((error) => {
      if (!interrupted(error)) throw error;
    });
  }
}
