import assert from 'node:assert/strict';
import { type TestContext, test } from 'node:test';
import { Siq, type SiqConnection } from 'sluicemq';
import { defer, gate, open, proxyTo, refusal, sharedBroker, until } from './harness.js';

const broker = await sharedBroker();

async function connect(t: TestContext, url = broker.webSocket): Promise<SiqConnection> {
  const siq = await Siq.connect(url);
  defer(t, () => {
    siq.disconnect();
    return siq.closed;
  });
  return siq;
}

function produce(siq: SiqConnection, queue: string, ...messages: unknown[]): Promise<string[]> {
  const producer = siq.createProducer();
  return Promise.all(
    messages.map(
      (message) => new Promise<string>((resolve, reject) => producer.produce(queue, message, resolve, reject)),
    ),
  );
}

function create(siq: SiqConnection, queue: string, size: number): Promise<string> {
  return new Promise((resolve, reject) => siq.createQueue(queue, size, resolve, reject));
}

test('each consumer gets every full batch, which is then flushed', async (t) => {
  const siq = await connect(t);
  const batches: unknown[] = [];
  const take = (list: string[]) => batches.push(list.map((item) => JSON.parse(item)));
  const [one, two] = [await siq.createConsumer('five', take), await siq.createConsumer('five', take)];
  assert.notEqual(one.consumerId, two.consumerId);
  const messages = ['é', 0, null, { a: [1] }, false, 'the sixth'];
  const ids = await produce(siq, 'five', ...messages);
  assert.match(ids[0], /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/);
  await until(() => batches.length === 2);
  const batch = messages.slice(0, 5).map((message, i) => ({ id: ids[i], message }));
  assert.deepEqual(batches, [batch, batch]);
  const client = await open(t, broker.address);
  await until(async () => (await client.queues.browse('five').toArray()).length === 1);
});

test('refusals reach the right callbacks', async (t) => {
  const siq = await connect(t);
  const results = await Promise.allSettled([
    create(siq, 'a', 2),
    create(siq, 'b', 0),
    create(siq, 'c', 3),
    produce(siq, '', 1),
  ]);
  assert.deepEqual(
    results.map((result) => (result.status === 'fulfilled' ? result.value : result.reason.code)),
    ['a', 'INVALID', 'c', 'BADTOPIC'],
  );
  await assert.rejects(
    siq.createConsumer('', () => {}),
    { errorMessage: /empty/ },
  );
  await assert.rejects(produce(siq, 'a', 1n), { errorMessage: /BigInt/ });
  await assert.rejects(Siq.connect(`ws://${broker.address}`), refusal('DISCONNECTED'));
});

test('a batch whose callback fails stays for the next consumer', async (t) => {
  const warn = t.mock.method(console, 'warn', () => {});
  const [failing, next] = [await connect(t), await connect(t)];
  await create(next, 'failing', 1);
  await produce(next, 'failing', 'first', 'second');
  await failing.createConsumer('failing', () => Promise.reject(new Error('no good')));
  assert.equal((await failing.closed)?.code, 'ABORTED');
  assert.equal(warn.mock.callCount(), 1);
  const seen: unknown[] = [];
  await next.createConsumer('failing', ([item]) => seen.push(JSON.parse(item).message));
  await until(() => seen.length === 2);
  assert.deepEqual(seen, ['first', 'second']);
});

test('disconnect lets what is under way finish', async (t) => {
  const siq = await connect(t);
  await create(siq, 'leaving', 1);
  const [entered, finish] = [gate(), gate()];
  await siq.createConsumer('leaving', () => {
    entered.open();
    return finish;
  });
  siq.createProducer().produce('leaving', 'without callbacks');
  await entered;
  const produced = produce(siq, 'leaving', 'stays');
  siq.disconnect();
  await produced;
  finish.open();
  assert.equal(await siq.closed, undefined);
  await assert.rejects(produce(siq, 'leaving', 'late'), { errorMessage: /closed/ });
  const client = await open(t, broker.address);
  await until(async () => (await client.queues.browse('leaving').toArray()).length === 1);
});

test('a lost connection fails what had no answer', async (t) => {
  const proxy = await proxyTo(t, broker.http);
  const siq = await connect(t, `ws://${proxy.address}`);
  const produced = produce(siq, 'lost', 1);
  proxy.cut();
  await assert.rejects(produced, { errorMessage: /unknown/ });
  assert.equal((await siq.closed)?.code, 'DISCONNECTED');
});
