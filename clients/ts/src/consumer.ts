import { checkFunction, checkInteger } from './checks.js';
import type { Connection } from './connection.js';
import { because, interrupted, quote, type SluiceError } from './errors.js';
import { Flow } from './flow.js';
import { clientLimits } from './limits.js';
import { type ConsumedMessage, HeldMessage } from './message.js';
import { isThenable, Receiver, type Receiving, type Source } from './receiver.js';
import type { Session } from './session.js';
import { Settler } from './settler.js';
import { type Abortable, Change, ignore, within } from './waiting.js';
import { Cursor, deliveryFlags } from './wire/delivery.js';
import { decodeJson } from './wire/json.js';

export interface ConsumeOptions {
  /** Leave a message unsettled when the handler returns. Without a handler, that is always so. */
  manual?: boolean;
  /** How many unsettled messages the consumer may hold, up to 65,536. By default about half a second of its work. */
  prefetch?: number;
  /** How many of the handler's promises may be pending at once. Default 1. */
  concurrency?: number;
  /** Deliver messages while they are still being synced. If the broker crashes just then, they may come again. */
  cutThrough?: boolean;
  /** Shown in the queue's info. Default: the client's name. */
  name?: string;
  /** Ends the wait for the broker, and later closes the consumer. */
  signal?: AbortSignal | undefined;
}

export interface Consumer extends Receiving {
  /**
   * Waits until every verdict so far is durable. It fails with the first trouble since the last
   * flush: STALE if a delivery was no longer held, or UNKNOWN if the connection was lost first.
   */
  flush(options?: Abortable): Promise<void>;
  /**
   * Starts no more handlers, waits for those that run, has their verdicts made durable, and unbinds.
   * What is left unsettled goes to the next consumer. A handler may call it, but must not await it.
   */
  close(): Promise<void>;
}

/** What a consumer's handler is called with: one message, or a whole batch. */
export interface Unit<T> {
  /** Returns what takes the frames of one binding apart. */
  decoder(settler: Settler): (frame: Uint8Array) => T[];
  ack(item: T): void;
  retry(item: T): void;
}

export const eachMessage: Unit<ConsumedMessage> = {
  decoder: (settler) => (frame) => {
    const messages: ConsumedMessage[] = [];
    for (const cursor = new Cursor(frame); cursor.nextDelivery(); ) {
      while (cursor.nextRecord()) messages.push(new HeldMessage(cursor, settler));
    }
    return messages;
  },
  ack: (message) => message.ack(),
  retry: (message) => message.retry(),
};

export const eachBatch: Unit<ConsumedMessage[]> = {
  decoder(settler) {
    const partial: ConsumedMessage[] = []; // a batch can span frames
    return (frame) => {
      const batches: ConsumedMessage[][] = [];
      for (const cursor = new Cursor(frame); cursor.nextDelivery(); ) {
        while (cursor.nextRecord()) partial.push(new HeldMessage(cursor, settler));
        if (cursor.delivery.flags & deliveryFlags.endsBatch && partial.length > 0) batches.push(partial.splice(0));
      }
      return batches;
    };
  },
  ack(batch) {
    for (const message of batch) message.ack();
  },
  retry(batch) {
    for (const message of batch) message.retry();
  },
};

/** A consumer's side of its queue, through one binding after another. */
class Binding<T> implements Source<T> {
  readonly title: string;
  readonly lasting = true;
  /** Handlers whose promises are pending. */
  running = 0;
  readonly finished = new Change();
  #settler: Settler | undefined; // of the binding whose messages were last handed on
  #trouble: SluiceError | undefined; // the first since the last flush

  constructor(
    readonly session: Session,
    readonly unit: Unit<T>,
    readonly request: { queue: string },
  ) {
    this.title = `the consumer of queue ${quote(request.queue)}`;
  }

  open(control: Connection): Flow {
    return new Flow(control, 'FLOW.QUEUE', this.request);
  }

  begin(flow: Flow): (frame: Uint8Array) => T[] {
    if (flow.answer === null) return () => []; // it was refused, and ends with that error
    const { holder } = decodeJson<{ holder: number }>(flow.answer);
    this.#settler = new Settler(holder, this.request.queue, flow.connection, (trouble) => {
      this.#trouble ??= trouble;
      if (trouble.code !== 'NOQUEUE') this.session.report(trouble); // that ends the consumer, which is reported
    });
    return this.unit.decoder(this.#settler);
  }

  /** Once the connection is lost, the queue gives its messages to others. */
  current(flow: Flow): boolean {
    return flow.connection.error === undefined;
  }

  async flush(signal: AbortSignal | undefined): Promise<void> {
    await this.#settler?.flush(signal);
    const trouble = this.#trouble;
    this.#trouble = undefined;
    if (trouble) throw trouble;
  }

  async windUp(flow: Flow): Promise<void> {
    const { closeTimeoutMs } = this.session.settings;
    await within(closeTimeoutMs, [], async (signal) => {
      while (this.running > 0) await this.finished.next(signal);
    }).catch(ignore);
    this.#settler?.seal();
    flow.close();
    await within(closeTimeoutMs, [], (signal) => flow.connection.sync(signal)).catch((error) => {
      if (!interrupted(error)) throw because('UNKNOWN', `the broker did not confirm the end of ${this.title}`, error);
    });
    if (this.#settler?.loss) throw this.#settler.loss;
  }
}

export class QueueReceiver<T> extends Receiver<T> implements Consumer {
  readonly #binding: Binding<T>;

  private constructor(binding: Binding<T>) {
    super(binding.session, binding);
    this.#binding = binding;
  }

  static async create<T>(
    session: Session,
    queue: string,
    unit: Unit<T>,
    handler: ((item: T) => unknown) | undefined,
    { signal, manual = false, concurrency = 1, name = session.settings.name, ...options }: ConsumeOptions,
  ): Promise<QueueReceiver<T>> {
    if (handler !== undefined) checkFunction('the handler', handler);
    checkInteger('concurrency', concurrency, 1, clientLimits.concurrency);
    const minPrefetch = Math.max(concurrency, manual || !handler ? clientLimits.manualPrefetch : 1);
    const request = { ...options, queue, name, minPrefetch };
    const consumer = new QueueReceiver(new Binding(session, unit, request));
    await consumer.start(signal);
    if (handler) consumer.#handle(handler, manual, concurrency);
    return consumer;
  }

  flush(options?: Abortable): Promise<void> {
    return this.#binding.flush(options?.signal);
  }

  #handle(handler: (item: T) => unknown, manual: boolean, concurrency: number): void {
    const binding = this.#binding;
    const { unit, session, finished } = binding;
    const failed = (item: T, error: unknown) => {
      unit.retry(item);
      session.report(error);
    };
    const follow = async (item: T, result: PromiseLike<unknown>) => {
      binding.running++;
      try {
        await result;
        if (!manual) unit.ack(item);
      } catch (error) {
        failed(item, error);
      }
      binding.running--;
      finished.announce();
    };
    this.run((item) => {
      try {
        const result = handler(item);
        if (isThenable(result)) {
          const followed = follow(item, result);
          if (concurrency === 1) return followed;
          return binding.running < concurrency ? undefined : finished.next();
        }
        if (!manual) unit.ack(item);
      } catch (error) {
        failed(item, error);
      }
      return undefined;
    });
  }
}
