import { type Duration, Stack } from 'aws-cdk-lib';
import { Grant, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { CfnRotationSchedule, type ISecret } from 'aws-cdk-lib/aws-secretsmanager';
import { Construct } from 'constructs';
import {
  DAY_MS,
  type Duration as DurationText,
  HOUR_MS,
  isAmbiguous,
  mustBeDuration,
  toMs,
} from '../src/base/duration.js';
import type { Schema } from '../src/base/validate.js';
import { nodeFunction, prebuilt } from './node-function.js';

export type Interval = Duration | DurationText;

export const intervalSchema: Schema<Interval> = mustBeDuration((given) => {
  if (typeof given === 'string' ? isAmbiguous(given) : !Object(given).toMilliseconds) return false;
  const ms = msOf(given as Interval);
  return ms % HOUR_MS === 0 && ms >= 4 * HOUR_MS && ms <= 1000 * DAY_MS;
}, "give whole hours or days, from 4 hours to 1,000 days, such as '90d'");

/** Not the CDK's `addRotationSchedule`, which grants more than the function uses, and forbids deleting the secret. */
export class SecretRotation extends Construct {
  constructor(scope: Construct, id: string, secret: ISecret, every: Interval) {
    super(scope, id);
    const fn = nodeFunction(this, 'Function', { directory: prebuilt('rotation'), memorySize: 256, environment: {} });
    const actions = ['GetSecretValue', 'PutSecretValue', 'UpdateSecretVersionStage'];
    Grant.addToPrincipal({
      grantee: fn,
      actions: actions.map((action) => `secretsmanager:${action}`),
      resourceArns: [arnPatternOf(secret)],
    });
    secret.encryptionKey?.grant(fn, 'kms:Decrypt', 'kms:GenerateDataKey');
    fn.addPermission('SecretsManager', {
      principal: new ServicePrincipal('secretsmanager.amazonaws.com'),
      sourceAccount: Stack.of(this).account,
    });
    const ms = msOf(every);
    const schedule = new CfnRotationSchedule(this, 'Schedule', {
      secretId: secret.secretFullArn ?? secret.secretName,
      rotationLambdaArn: fn.functionArn,
      rotationRules: { scheduleExpression: rateOf(ms) },
      // During this deploy some functions may still run a release that cannot read a rotated secret.
      rotateImmediatelyOnUpdate: false,
    });
    // Secrets Manager tests the function at once, so its permissions have to exist.
    schedule.node.addDependency(fn);
  }
}

/** The ARN of a secret that was imported by its name lacks the last six characters. */
export function arnPatternOf(secret: ISecret): string {
  return secret.secretFullArn ?? `${secret.secretArn}-??????`;
}

function msOf(interval: Interval): number {
  return typeof interval === 'string' ? toMs(interval) : interval.toMilliseconds();
}

function rateOf(ms: number): string {
  if (ms === DAY_MS) return 'rate(1 day)';
  return ms % DAY_MS === 0 ? `rate(${ms / DAY_MS} days)` : `rate(${ms / HOUR_MS} hours)`;
}
