// The package's first example, as another project would have it.
import { connect } from 'sluicemq';

const client = await connect(process.argv[2]);
await client.push('orders', '5 pens');
for await (const message of client.logs.read('orders')) console.log(message.text());
await client.close();
