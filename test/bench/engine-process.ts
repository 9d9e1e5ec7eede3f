// dynalite and the counting proxy, in a process of their own so that their CPU time is not the limiters'.
import { startDynamo } from '../../src/app/local/aws.js';
import { startProxy } from '../support/dynamo-proxy.js';

const engine = await startDynamo();
const proxy = await startProxy(engine.url, { delayMs: 5 });

process.on('disconnect', () => process.exit());
process.on('message', () => process.send(proxy.calls.splice(0).map(({ action }) => action)));
process.send(proxy.url);
