import middy from '@middy/core';
import { createLockout } from 'lambda-limiter';
import { dynamoStore } from 'lambda-limiter/dynamodb';
import { byStatus, lockoutGuard } from 'lambda-limiter/middy';
import { storedSecret } from 'lambda-limiter/secrets-manager';

const secret = storedSecret({ secretId: 'key' });
const lockout = createLockout({ name: 'login', store: dynamoStore({ tableName: 'ours' }), secret });

export const handler = middy(async () => ({ statusCode: 401 })).use(
  lockoutGuard(lockout, { resource: (event) => event.body.username, outcome: byStatus({ success: [200] }) }),
);
