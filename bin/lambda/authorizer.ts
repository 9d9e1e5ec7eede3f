import { Logger } from '@aws-lambda-powertools/logger';
import type { Context } from 'aws-lambda';
import { powertoolsEvents } from '../../src/adapters/powertools.js';
import { storedSecret } from '../../src/adapters/secrets-manager.js';
import { METRICS_VARIABLE } from '../../src/base/metrics.js';
import type { PolicyResult } from '../../src/http/authorizer.js';
import { rateLimitAuthorizer } from '../../src/http/rate-limit-authorizer.js';
import { createRateLimiter, livePolicy } from '../../src/index.js';
import { dynamoStore } from '../../src/store/dynamodb/index.js';

const { LIMITER_TABLE_NAME = '', LIMITER_SECRET_ARN = '', POWERTOOLS_SERVICE_NAME = '' } = process.env;
const { address, attributes, ...options } = JSON.parse(process.env.AUTHORIZER_SETTINGS ?? '{}');
const logger = new Logger();

const limiter = createRateLimiter({
  ...options,
  store: dynamoStore({ tableName: LIMITER_TABLE_NAME, attributes }),
  secret: storedSecret({ secretId: LIMITER_SECRET_ARN }),
  policy: livePolicy(),
  onEvent: powertoolsEvents({ logger, service: process.env[METRICS_VARIABLE] ?? POWERTOOLS_SERVICE_NAME }),
});
const authorize = rateLimitAuthorizer(limiter, address);

export function handler(event: unknown, context: Context): Promise<PolicyResult> {
  logger.addContext(context);
  return authorize(event);
}
