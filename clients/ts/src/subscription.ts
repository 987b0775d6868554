import { checkFunction, checkPatterns } from './checks.js';
import { interrupted, quote } from './errors.js';
import { Flow } from './flow.js';
import { LiveMessage } from './message.js';
import { isThenable, Receiver, type Receiving } from './receiver.js';
import type { Session } from './session.js';
import { ignore, within } from './waiting.js';
import { Cursor } from './wire/delivery.js';

export interface SubscribeOptions {
  /**
   * What the broker does when the subscription's buffer is full:
   * - `drop` (default): the oldest messages go, and `dropped` on the next one counts them.
   * - `disconnect`: the subscription ends with SLOW.
   * - `block`: publishers wait, up to blockMs. Then it ends with SLOW.
   */
  overflow?: 'drop' | 'disconnect' | 'block';
  /** How much may wait in the broker. Default 16 MiB, or 2 MiB with `block`. */
  bufferBytes?: number;
  /** Default 5 s. */
  blockMs?: number;
  /** Ends the wait for the broker, and later closes the subscription. */
  signal?: AbortSignal | undefined;
}

export type Subscription = Receiving;

/** The next message waits for a promise that it returns. What it throws goes to the client's onError. */
export type MessageHandler = (message: LiveMessage) => unknown;

export async function subscribe(
  session: Session,
  pattern: string | readonly string[],
  handler: MessageHandler | undefined,
  { signal, ...options }: SubscribeOptions,
  lasting = session.settings.resubscribe,
): Promise<Receiver<LiveMessage>> {
  const patterns = checkPatterns(pattern);
  if (handler !== undefined) checkFunction('the handler', handler);
  const receiver = new Receiver(session, {
    title: `the subscription to ${quote(patterns.join(', '))}`,
    lasting,
    open: (control) => new Flow(control, 'FLOW.LIVE', { ...options, patterns }),
    begin: (_, resumed) => decoder(resumed),
    current: () => true,
    async windUp(flow) {
      flow.close();
      await within(session.settings.closeTimeoutMs, [], (timeout) => flow.connection.sync(timeout)).catch((error) => {
        if (!interrupted(error) && !session.refusal) throw error; // the broker's end goes with the connection
      });
    },
  });
  await receiver.start(signal);
  if (handler) {
    const report = (error: unknown) => session.report(error);
    receiver.run((message) => {
      try {
        const result = handler(message);
        if (isThenable(result)) return Promise.resolve(result).then(ignore, report);
      } catch (error) {
        report(error);
      }
      return undefined;
    });
  }
  return receiver;
}

function decoder(resumed: boolean): (frame: Uint8Array) => LiveMessage[] {
  let dropped = 0;
  let afterReconnect = resumed;
  return (frame) => {
    const messages: LiveMessage[] = [];
    for (const cursor = new Cursor(frame); cursor.nextDelivery(); ) {
      dropped += cursor.delivery.lost;
      while (cursor.nextRecord()) {
        messages.push(new LiveMessage(cursor, dropped, afterReconnect));
        dropped = 0;
        afterReconnect = false;
      }
    }
    return messages;
  };
}
