import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { Duration, RemovalPolicy, Stack } from 'aws-cdk-lib';
import { Role, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { Architecture, type CfnFunction, Code, Function as LambdaFunction, Runtime } from 'aws-cdk-lib/aws-lambda';
import { LogGroup, RetentionDays } from 'aws-cdk-lib/aws-logs';
import type { Construct } from 'constructs';
import { LimiterError } from '../src/base/errors.js';
import { isRecord } from '../src/base/validate.js';

export interface NodeFunctionProps {
  /** Holds the bundle, as `index.mjs`. */
  readonly directory: string;
  readonly memorySize: number;
  readonly environment: Readonly<Record<string, string>>;
}

/** The folder of a bundle that comes with the package. */
export function prebuilt(name: 'authorizer' | 'rotation'): string {
  return join(dirname(createRequire(import.meta.url).resolve('lambda-limiter/package.json')), 'dist', name);
}

/** A function whose role may write its own log group and nothing else yet. */
export function nodeFunction(scope: Construct, id: string, props: NodeFunctionProps): LambdaFunction {
  const logGroup = new LogGroup(scope, `${id}Logs`, {
    retention: RetentionDays.ONE_MONTH,
    removalPolicy: RemovalPolicy.DESTROY,
  });
  const role = new Role(scope, `${id}Role`, { assumedBy: new ServicePrincipal('lambda.amazonaws.com') });
  logGroup.grantWrite(role);
  return new LambdaFunction(scope, id, {
    runtime: Runtime.NODEJS_24_X,
    architecture: Architecture.ARM_64,
    code: Code.fromAsset(props.directory),
    handler: 'index.handler',
    memorySize: props.memorySize,
    timeout: Duration.seconds(20),
    environment: { POWERTOOLS_SERVICE_NAME: Stack.of(scope).stackName, ...props.environment },
    logGroup,
    role,
  });
}

const MAX_ENVIRONMENT_BYTES = 4096;

/** Refuses now what Lambda would refuse at deploy. */
export function checkEnvironmentSize(fn: LambdaFunction, remedy: string): void {
  // Some values are known only at deploy. Within a text such a value is an id, and alone it is a name or an ARN.
  const bytesOf = (value: unknown, unknownBytes: number): number => {
    if (typeof value === 'string') return JSON.stringify(value).length;
    const parts = isRecord(value) && Array.isArray(value['Fn::Join']) ? value['Fn::Join'][1] : undefined;
    return parts?.reduce((sum: number, part: unknown) => sum + bytesOf(part, 8), 0) ?? unknownBytes;
  };
  const { variables } = Stack.of(fn).resolve((fn.node.defaultChild as CfnFunction).environment);
  const bytes = Object.entries(variables).reduce(
    (sum, [name, value]) => sum + name.length + 4 + bytesOf(value, 150),
    0,
  );
  if (bytes <= MAX_ENVIRONMENT_BYTES) return;
  const problem = `the environment of ${fn.node.id} would be about ${bytes} bytes, and Lambda takes 4 kB`;
  throw new LimiterError('INVALID_OPTIONS', `${problem}; ${remedy}.`);
}
