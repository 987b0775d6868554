import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { sharedBroker } from './harness.js';

const broker = await sharedBroker();
const root = fileURLToPath(new URL('..', import.meta.url));
const project = mkdtempSync(join(tmpdir(), 'sluice-user-'));
after(() => rmSync(project, { recursive: true }));

async function run(program: string, ...words: string[]): Promise<string> {
  const { stdout } = await promisify(execFile)(program, words, { cwd: project, timeout: 60_000 }).catch((error) => {
    throw new Error(`${error.message}${error.stdout}`);
  });
  return stdout.trim();
}

// ws is packed from node_modules, so that the test needs no registry.
writeFileSync(join(project, 'package.json'), '{}');
const packed = await run('npm', 'pack', '--ignore-scripts', '--silent', root, join(root, 'node_modules/ws'));
await run('npm', 'install', '--offline', '--no-audit', '--no-fund', ...packed.split('\n'));

const program = `
  async function main() {
    for (const host of ['${broker.address}', '${broker.webSocket}']) {
      const client = await connect(host);
      const { stored } = await client.push('packed', 'x');
      const refused = await client.publish('nowhere', '').catch((error) => error instanceof SluiceError && error.code);
      await client.queues.fetch('empty', { waitMs: 0 });
      console.log(stored, refused);
      await client.close();
    }
    const siq = await Siq.connect('${broker.webSocket}');
    siq.createProducer().produce('packed', 'x', (id) => console.log(id.length));
    siq.disconnect();
  }
  main();`;
const imports = `import { connect, Siq, SluiceError } from 'sluicemq';`;

for (const [file, opening] of [
  ['user.mjs', imports],
  ['user.cjs', `const { connect, Siq, SluiceError } = require('sluicemq');`],
]) {
  test(`${file} runs on the installed package, and ends by itself`, async () => {
    writeFileSync(join(project, file), opening + program);
    assert.equal(await run(process.execPath, file), '1 NOROUTE\n1 NOROUTE\n36');
  });
}

test('the types work for import, require and bundlers, with no other types installed', async () => {
  const tsc = join(root, 'node_modules/.bin/tsc');
  for (const file of ['user.mts', 'user.cts']) writeFileSync(join(project, file), imports + program);
  await run(tsc, '--strict', '--noEmit', '--module', 'node16', 'user.mts', 'user.cts');
  await run(tsc, '--strict', '--noEmit', '--module', 'esnext', '--moduleResolution', 'bundler', 'user.mts');
});

test('the lock file names no registry', () => {
  assert.doesNotMatch(readFileSync(join(root, 'package-lock.json'), 'utf8'), /"resolved"/);
});
