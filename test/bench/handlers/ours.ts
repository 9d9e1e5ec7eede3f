import middy from '@middy/core';
import { createLockout } from 'lambda-limiter';
import { dynamoStore } from 'lambda-limiter/dynamodb';
import { byStatus, lockoutGuard } from 'lambda-limiter/middy';

const lockout = createLockout({ name: 'login', store: dynamoStore({ tableName: 'ours' }), secret: 'x'.repeat(32) });

export const handler = middy(async () => ({ statusCode: 401 })).use(
  lockoutGuard(lockout, { resource: (event) => event.body.username, outcome: byStatus({ success: [200] }) }),
);
