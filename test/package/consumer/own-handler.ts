import middy from '@middy/core';
import type { APIGatewayProxyEvent } from 'aws-lambda';
import { createLockout } from 'lambda-limiter';
import { dynamoStore } from 'lambda-limiter/dynamodb';
import { byStatus, lockoutGuard } from 'lambda-limiter/middy';
import { storedSecret } from 'lambda-limiter/secrets-manager';
import { signIn } from './sign-in.js';

const { LIMITER_TABLE_NAME: tableName = '', LIMITER_SECRET_ARN: secretId = '', ATTRIBUTES = '' } = process.env;
const ownStore = dynamoStore({ tableName, attributes: JSON.parse(ATTRIBUTES) });

export const handler = middy(signIn).use(
  lockoutGuard(createLockout({ name: 'login', store: ownStore, secret: storedSecret({ secretId }) }), {
    resource: (event: APIGatewayProxyEvent) => JSON.parse(event.body ?? '').username,
    outcome: byStatus({ success: [200] }),
  }),
);
