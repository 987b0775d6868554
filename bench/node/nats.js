// NATS's own npm packages, over TCP. The settings are the best of those in docs/performance.md.
import { startFastIngest } from '@nats-io/jetstream/internal';
import { connect } from '@nats-io/transport-node';

export const liveWindow = 1024;
const run = 256;

const open = (address) => connect({ servers: address, reconnect: false, noAsyncTraces: true });

export async function stream(address, subject, fill) {
  const connection = await open(address);
  // The most that the server and the client allow.
  const flow = { allowGaps: false, ackInterval: 500, maxOutstandingAcks: 3 };
  let batch;
  return {
    async send(from, to) {
      batch ??= await startFastIngest(connection, subject, fill(from++), flow, 60_000);
      // The client writes at each await, so awaiting every message would cost a system call for each.
      while (from < to) {
        let room;
        for (const end = Math.min(from + run, to); from < end; from++) room = batch.add(subject, fill(from));
        await room;
      }
    },
    async finish(count) {
      const { seq } = await batch.end();
      if (seq !== count) throw new Error(`${count} messages were sent and ${seq} acknowledged`);
    },
  };
}

export async function subscribe(address, subject, receive) {
  const connection = await open(address);
  connection.subscribe(subject, {
    callback(error, message) {
      try {
        if (error) throw error;
        receive(message.data);
      } catch (failure) {
        // The client would swallow it.
        console.error(failure);
        process.exit(1);
      }
    },
  });
  await connection.flush();
}

export async function caster(address, subject, fill) {
  const connection = await open(address);
  return (from, to) => {
    for (let i = from; i < to; i++) connection.publish(subject, fill(i));
  };
}
