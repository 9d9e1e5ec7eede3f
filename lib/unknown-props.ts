import { Annotations } from 'aws-cdk-lib';
import type { Construct } from 'constructs';

/** A warning and not an error, because an app with a stray prop has to go on synthesizing. */
export function warnOfUnknown(
  scope: Construct,
  what: string,
  given: readonly string[],
  known: readonly string[],
): void {
  for (const name of given.filter((one) => !known.includes(one))) {
    const message = `${name} is not ${what}, and has no effect; use one of ${known.join(', ')}.`;
    Annotations.of(scope).addWarningV2(`lambda-limiter:${name}`, message);
  }
}
