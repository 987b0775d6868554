// What package.json gives a browser in place of NATS's package for Node.js.
export { wsconnect as connect } from '@nats-io/nats-core';
