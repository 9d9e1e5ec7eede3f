// The README's handler, with the peer in place of the lockout. It has no secret to fetch.
import { DynamoDB } from '@aws-sdk/client-dynamodb';
import middy from '@middy/core';
import httpErrorHandler from '@middy/http-error-handler';
import httpJsonBodyParser from '@middy/http-json-body-parser';
import RateLimiterDynamo from 'rate-limiter-flexible/lib/RateLimiterDynamo.js';

const table = { storeClient: new DynamoDB({}), tableName: 'peer', tableCreated: true, ttlSet: true };
const [pair, address, account] = [5, 100, 100].map(
  (points, index) => new RateLimiterDynamo({ ...table, keyPrefix: `cold${index}`, points, duration: 300 }),
);

export const handlerWith = (loadHash) =>
  middy(async () => ({ statusCode: 401 }))
    .use([httpErrorHandler(), httpJsonBodyParser()])
    .before(async ({ event: { body, requestContext } }) => {
      const [ip, hash] = [requestContext.identity.sourceIp, await loadHash()];
      await pair.consume(hash(`${body.username}_${ip}`));
      await Promise.all([address.consume(hash(ip)), account.consume(hash(body.username))]);
    });

export const handler = handlerWith(async () => String);
