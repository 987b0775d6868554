// The load of the Node.js rows. workload_node.go passes the job on standard input, as JSON, and
// reads {count, seconds} from standard output. A failed check is an uncaught error.
import { json } from 'node:stream/consumers';

const job = await json(process.stdin);
const system = await import(`./${job.system}.js`);
Object.assign(system.options ?? {}, job.options);

// Payloads are those of payload.go: a sequence number, and then noise that depends on it.
const sequenceBytes = 8;
const noise = Buffer.from(job.noise, 'base64');
const stretches = Array.from({ length: noise.length - job.size }, (_, start) =>
  noise.subarray(start, start + job.size - sequenceBytes),
);
const step = 1024;

function write(payload, sequence) {
  payload.writeUInt32LE(sequence);
  payload.set(stretches[sequence % stretches.length], sequenceBytes);
  return payload;
}

// NATS's client keeps a payload until it writes, which is at the next await at the latest.
const payloads = Array.from({ length: step }, () => Buffer.alloc(job.size));
const fill = (sequence) => write(payloads[sequence % step], sequence);
const expected = Buffer.alloc(job.size);

function check(got, sequence) {
  if (!write(expected, sequence).equals(got)) throw new Error(`message ${sequence} is lost, damaged or out of order`);
}

/** Calls send with ranges of sequence numbers until the time is up, and then finish with their count. */
async function timed(send, finish) {
  const started = performance.now();
  let count = 0;
  do {
    await send(count, count + step);
    count += step;
  } while (count < job.maxCount && performance.now() - started < 1000 * job.seconds);
  await finish(count);
  return { count, seconds: (performance.now() - started) / 1000 };
}

async function stream() {
  const { send, finish } = await system.stream(job.address, job.topic, fill);
  return timed(send, finish);
}

async function live() {
  let received = 0;
  let awaited = 0;
  let reached;
  await system.subscribe(job.address, job.topic, (got) => {
    check(got, received);
    if (++received === awaited) reached();
  });
  const until = (count) =>
    new Promise((resolve) => {
      [awaited, reached] = [count, resolve];
      if (received >= count) resolve();
    });
  const cast = await system.caster(job.address, job.topic, fill);
  return timed(async (from, to) => {
    await cast(from, to);
    await until(to - system.liveWindow);
  }, until);
}

process.stdout.write(JSON.stringify(await { stream, live }[job.workload]()), () => process.exit());
