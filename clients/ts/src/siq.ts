import { checkFunction } from './checks.js';
import { because, describe, parseError, SluiceError } from './errors.js';
import { clientLimits } from './limits.js';
import { checkLogin, currentToken, type LoginOptions } from './login.js';
import { randomToken } from './session.js';
import { type Socket, watchEnd } from './transport/websocket.js';
import { abortable, Change, ignore, within } from './waiting.js';

export const defaultSiqUrl = 'ws://localhost:8888';

/** For connecting, and for what is under way at `disconnect`. */
const waitMs = 5_000;
const { siqRequests } = clientLimits;

export interface SiqError {
  errorMessage: string;
  /** From the broker's error table, if the broker refused. */
  code?: string;
}

export interface SiqProducer {
  /** Sends any JSON value. The id, a UUID, comes once the message is on disk. */
  produce(queue: string, message: unknown, onId?: (id: string) => void, onError?: (error: SiqError) => void): void;
}

/** What the broker sends. Each topic has some of the fields. */
interface Answer {
  topic: string;
  id: string;
  ackId?: number;
  consumerId: string;
  queue: string;
  messageList: string[];
  error: SiqError;
}

interface Pending {
  succeed(answer: Answer): void;
  fail(error: SiqError): void;
}

function withoutSecrets(url: string): string {
  return String(url)
    .replace(/\/\/.*@/s, '//')
    .replace(/\?.*/s, '');
}

function warn(error: unknown): void {
  console.warn('sluice:', error);
}

/** One WebSocket that speaks the JSON protocol of buffered queues. It does not reconnect. */
export class SiqConnection {
  /** Resolves when the connection has ended: with the reason, unless `disconnect` ended it. Never rejects. */
  readonly closed: Promise<SluiceError | undefined>;
  readonly #socket: Socket;
  /** By ackId, or consumerId. */
  readonly #pending = new Map<number | string, Pending>();
  /** The ackIds of CREATE_QUEUE, in order. A refusal echoes one, but an acknowledgement does not. */
  readonly #creating = new Set<number | string>();
  readonly #consumers = new Map<string, (messageList: string[]) => void>();
  readonly #changed = new Change();
  #running = 0; // consumers' callbacks
  #nextAckId = 0;
  #opened = false;
  #leaving = false;
  #ended: SluiceError | undefined;

  private constructor(socket: Socket) {
    this.#socket = socket;
    socket.addEventListener('message', ({ data }) => this.#receive(String(data)));
    this.closed = new Promise((resolve) => {
      watchEnd(socket, (cause) => {
        this.#end(cause);
        resolve(this.#leaving ? undefined : this.#ended);
      });
    });
  }

  /** @internal */
  static async open(
    url: string,
    login: LoginOptions,
    openSocket: (url: URL, token: string) => Socket,
  ): Promise<SiqConnection> {
    checkLogin(login);
    const token = await within(waitMs, [], (signal) => abortable(currentToken(login.token), signal));
    let siq: SiqConnection | undefined;
    try {
      const target = new URL(url, (globalThis as { location?: { href: string } }).location?.href);
      target.searchParams.set('greet', ''); // the first frame then says whether the login was taken
      if (login.namespace) target.searchParams.set('namespace', login.namespace);
      const opening = new SiqConnection(openSocket(target, token));
      siq = opening;
      await opening.#until(() => opening.#opened);
      if (opening.#ended) throw opening.#ended.cause ?? opening.#ended;
      return opening;
    } catch (error) {
      if (siq) siq.#socket.close();
      const code = error instanceof SluiceError && error.code !== 'TIMEOUT' ? error.code : 'DISCONNECTED';
      throw because(siq ? code : 'INVALID', `cannot connect to ${withoutSecrets(url)}`, error);
    }
  }

  createProducer(): SiqProducer {
    const producerId = randomToken();
    return {
      produce: (queue, message, onId, onError) => {
        const ackId = this.#nextAckId++;
        const pending: Pending = { succeed: ({ id }) => onId?.(id), fail: onError ?? warn };
        if (this.#ask({ topic: 'ADD', queue, message, ackId, producerId }, pending)) this.#pending.set(ackId, pending);
      },
    };
  }

  /**
   * Has the callback called with each batch, whose items hold the JSON of `{id, message}`. A batch is
   * acknowledged when the callback has returned, or its promise has resolved. If it throws, the
   * connection closes, so that the batch stays in the queue.
   */
  createConsumer(queue: string, callback: (messageList: string[]) => unknown): Promise<{ consumerId: string }> {
    return new Promise((resolve, reject) => {
      checkFunction('the callback', callback);
      const consumerId = randomToken();
      const pending: Pending = {
        succeed: () => resolve({ consumerId }),
        fail: (error) => {
          this.#consumers.delete(consumerId);
          reject(error);
        },
      };
      if (!this.#ask({ topic: 'SUBSCRIBE', queue, consumerId }, pending)) return;
      this.#pending.set(consumerId, pending);
      // An acknowledgement settles the oldest open batch, so they are handled strictly in turn.
      let previous = Promise.resolve();
      this.#consumers.set(consumerId, (messageList) => {
        previous = previous.then(() => this.#consume(() => callback(messageList), { queue, consumerId }));
      });
    });
  }

  /** Makes a queue that releases batches of bufferSize, or changes the size of one that exists. */
  createQueue(
    queue: string,
    bufferSize?: number,
    onCreated?: (name: string) => void,
    onError?: (error: SiqError) => void,
  ): void {
    const pending: Pending = { succeed: (answer) => onCreated?.(answer.queue), fail: onError ?? warn };
    const ackId = this.#nextAckId++;
    if (!this.#ask({ topic: 'CREATE_QUEUE', queue, bufferSize, ackId }, pending)) return;
    this.#pending.set(ackId, pending);
    this.#creating.add(ackId);
  }

  /** Starts no more callbacks of consumers, and closes once what is under way has ended, or after 5 s. */
  disconnect(): void {
    if (this.#leaving) return;
    this.#leaving = true;
    void this.#until(() => this.#pending.size + this.#running === 0)
      .catch(ignore)
      .then(() => this.#socket.close());
  }

  #until(condition: () => boolean): Promise<void> {
    return within(waitMs, [], async (signal) => {
      while (!this.#ended && !condition()) await this.#changed.next(signal);
    });
  }

  /** Returns whether the request was sent. If not, it fails after the call has returned. */
  #ask(request: object, pending: Pending): boolean {
    try {
      if (this.#ended || this.#leaving) throw this.#ended ?? 'the connection is closed';
      if (this.#pending.size >= siqRequests) throw `${siqRequests} requests wait for their answer, which is the limit`;
      this.#socket.send(JSON.stringify(request));
      return true;
    } catch (error) {
      queueMicrotask(() => pending.fail({ errorMessage: describe(error) }));
      return false;
    }
  }

  async #consume(callback: () => unknown, consumer: object): Promise<void> {
    if (this.#ended || this.#leaving) return;
    this.#running++;
    try {
      await callback();
      if (!this.#ended) this.#socket.send(JSON.stringify({ topic: 'MSG_ACK', ...consumer }));
    } catch (error) {
      warn(error);
      this.#end(because('ABORTED', "a consumer's callback failed", error));
    }
    this.#running--;
    this.#changed.announce();
  }

  #receive(text: string): void {
    let answer: Answer;
    try {
      answer = { ...JSON.parse(text) };
    } catch (error) {
      this.#end(because('PROTOCOL', 'the broker sent something other than JSON', error));
      return;
    }
    const aboutConnection = answer.topic === 'ERROR' && answer.ackId === undefined && answer.consumerId === undefined;
    if (aboutConnection && (!this.#opened || answer.error.code === 'NOAUTH' || answer.error.code === 'NONAMESPACE')) {
      this.#end(parseError(`${answer.error.code} ${answer.error.errorMessage}`));
      return;
    }
    this.#opened = true;
    if (answer.topic === 'SUBSCRIPTION_MSG') {
      this.#consumers.get(answer.consumerId)?.(answer.messageList);
      return;
    }
    const [oldestCreate] = this.#creating;
    const key = answer.topic === 'CREATE_QUEUE_ACK' ? oldestCreate : (answer.ackId ?? answer.consumerId);
    const pending = this.#pending.get(key);
    this.#creating.delete(key);
    this.#pending.delete(key);
    this.#changed.announce();
    // In a microtask, so that a callback which throws does not upset the socket.
    queueMicrotask(() => {
      if (!answer.error) pending?.succeed(answer);
      else if (pending) pending.fail(answer.error);
      else warn(answer.error);
    });
  }

  #end(cause: unknown): void {
    if (this.#ended) return;
    this.#ended = cause instanceof SluiceError ? cause : because('DISCONNECTED', 'the connection was lost', cause);
    this.#socket.close();
    const error = { errorMessage: `the outcome is unknown: ${this.#ended.text}` };
    for (const pending of this.#pending.values()) queueMicrotask(() => pending.fail(error));
    this.#pending.clear();
    this.#changed.announce();
  }
}
