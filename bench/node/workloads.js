// The workloads in JavaScript, for Node.js and a browser alike. A failed check throws.

// Payloads are those of payload.go: a sequence number, and then noise that depends on it.
const sequenceBytes = 8;
const step = 1024;

// Node.js has a quicker way to compare.
const same = globalThis.Buffer ? (a, b) => Buffer.compare(a, b) === 0 : (a, b) => {
  for (let i = 0; i < a.length; i++) if (a[i] !== b[i]) return false;
  return a.length === b.length;
};

/** Returns how many messages got through, and in how many seconds. */
export function run(job, system) {
  Object.assign(system.options ?? {}, job.options);
  const noise = Uint8Array.from(atob(job.noise), (character) => character.charCodeAt(0));
  const stretches = Array.from({ length: noise.length - job.size }, (_, start) =>
    noise.subarray(start, start + job.size - sequenceBytes),
  );
  const allocate = () => globalThis.Buffer?.alloc(job.size) ?? new Uint8Array(job.size);

  function write(payload, sequence) {
    for (let i = 0; i < 4; i++) payload[i] = sequence >>> (8 * i);
    payload.set(stretches[sequence % stretches.length], sequenceBytes);
    return payload;
  }

  // NATS's client keeps a payload until it writes, which is at the next await at the latest.
  const payloads = Array.from({ length: step }, allocate);
  const fill = (sequence) => write(payloads[sequence % step], sequence);

  const expected = allocate();
  let received = 0;
  let awaited = 0;
  let reached;

  function receive(got) {
    if (!same(write(expected, received), got)) throw new Error(`message ${received} is lost, damaged or out of order`);
    if (++received === awaited) reached();
  }

  // A peer's queue may have been filled in another order.
  let seen;
  function receiveOnce(got) {
    const sequence = got[0] | (got[1] << 8) | (got[2] << 16) | (got[3] << 24);
    seen ??= new Uint8Array(job.maxCount);
    if (seen[sequence]++ !== 0 || !same(write(expected, sequence), got))
      throw new Error(`message ${sequence} is repeated or damaged`);
    if (++received === awaited) reached();
  }

  const until = (count) =>
    new Promise((resolve) => {
      [awaited, reached] = [count, resolve];
      if (received >= count) resolve();
    });

  /** Times work, which is told whether it may go on and returns its count. */
  async function timed(work) {
    const started = performance.now();
    const count = await work((done) => done < job.maxCount && performance.now() - started < 1000 * job.seconds);
    return { count, seconds: (performance.now() - started) / 1000 };
  }

  /** Calls send with ranges of sequence numbers until the time is up, and then finish with their count. */
  const inSteps = (send, finish) =>
    timed(async (more) => {
      let count = 0;
      do {
        await send(count, count + step);
        count += step;
      } while (more(count));
      await finish(count);
      return count;
    });

  const workloads = {
    async stream() {
      const { send, finish } = await system.stream(job.address, job.topic, fill);
      return inSteps(send, finish);
    },

    async live() {
      await system.subscribe(job.address, job.topic, receive);
      const cast = await system.caster(job.address, job.topic, fill);
      return inSteps(async (from, to) => {
        await cast(from, to);
        await until(to - system.liveWindow);
      }, until);
    },

    // Fifty callers on one client, each awaiting its acknowledgement.
    async append() {
      const append = await system.appender(job.address, job.topic);
      return timed(async (more) => {
        let count = 0;
        const caller = async (payload) => {
          do await append(write(payload, count++));
          while (more(count));
        };
        await Promise.all(payloads.slice(0, 50).map(caller));
        return count;
      });
    },

    async drain() {
      const consume = await system.consumer(job.address, job.topic);
      return timed(async () => {
        const flush = await consume(receiveOnce);
        await until(job.maxCount);
        await flush();
        return received;
      });
    },
  };
  return workloads[job.workload]();
}
