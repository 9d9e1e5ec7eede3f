import { DynamoDB } from '@aws-sdk/client-dynamodb';
import middy from '@middy/core';
// The one module, as the package's index would bring every store.
import RateLimiterDynamo from 'rate-limiter-flexible/lib/RateLimiterDynamo.js';

const table = { storeClient: new DynamoDB({}), tableName: 'peer', tableCreated: true, ttlSet: true };
const lockout = new RateLimiterDynamo({ ...table, points: 5, duration: 300, blockDuration: 300 });

export const handler = middy(async () => ({ statusCode: 401 })).before(async ({ event }) => {
  await lockout.consume(`${event.body.username}_${event.requestContext.identity.sourceIp}`);
});
