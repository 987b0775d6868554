// Sluice's npm package as `npm run build` leaves it, over TCP or WebSocket.
import { connect } from '../../clients/ts/dist/esm/node.js';

export const liveWindow = 4096;

function fail(error) {
  throw error;
}

// A reconnect would hide a fault. workloads.js adds the login and TLS.
export const options = { reconnectRetries: 0, onError: (error) => setTimeout(fail, 0, error) };

const open = (address) => connect(address, options);

export async function stream(address, log, fill) {
  const client = await open(address);
  let acknowledged = 0;
  const stream = client.stream((error, { offset }, sequence) => {
    if (error || offset !== sequence) throw error ?? new Error(`message ${sequence} was stored at offset ${offset}`);
    acknowledged++;
  });
  return {
    async send(from, to) {
      for (let i = from; i < to; i++) if (!stream.publish(log, fill(i), i)) await stream.ready();
    },
    async finish(count) {
      await stream.flush();
      if (acknowledged !== count) throw new Error(`${count} messages were sent and ${acknowledged} acknowledged`);
    },
  };
}

export async function appender(address, log) {
  const client = await open(address);
  return (payload) => client.push(log, payload);
}

export async function consumer(address, queue) {
  const client = await open(address);
  return async (receive) => {
    const consumer = await client.queues.consume(queue, (message) => receive(message.payload));
    return () => consumer.close();
  };
}

export async function subscribe(address, topic, receive) {
  const client = await open(address);
  await client.subscribe(topic, (message) => receive(message.payload), { overflow: 'block' });
}

export async function caster(address, topic, fill) {
  const client = await open(address);
  return async (from, to) => {
    for (let i = from; i < to; i++) if (!client.publishDirect(topic, fill(i))) await client.ready();
  };
}
