// The load of the rows in JavaScript. workload_node.go passes the job on standard input, as JSON, and
// reads {count, seconds} from standard output. A failed check is an uncaught error.
import { json } from 'node:stream/consumers';
import { run } from './workloads.js';

const job = await json(process.stdin);
const result = job.browser
  ? await (await import('./browser.js')).runInBrowser(job)
  : await run(job, await import(`./${job.system}.js`));
process.stdout.write(JSON.stringify(result), () => process.exit());
