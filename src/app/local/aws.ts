// The AWS services that the handlers call, on loopback.
import { createServer } from 'node:http';
import { setTimeout } from 'node:timers/promises';
import {
  CreateTableCommand,
  type CreateTableCommandInput,
  DescribeTableCommand,
  type DynamoDBClient,
} from '@aws-sdk/client-dynamodb';
import dynalite from 'dynalite';
import type { Mail } from '../api/mail.js';
import { LOCAL_ACCOUNT } from './local-run.js';
import { type Listening, listen, readBody } from './loopback.js';

/** With these, neither the SDK nor the CDK can find a real account or a reason to call out. */
export const OFFLINE_ENVIRONMENT: Readonly<Record<string, string>> = {
  AWS_ACCESS_KEY_ID: LOCAL_ACCOUNT.credentials.accessKeyId,
  AWS_SECRET_ACCESS_KEY: LOCAL_ACCOUNT.credentials.secretAccessKey,
  AWS_REGION: LOCAL_ACCOUNT.region,
  AWS_ENDPOINT_URL: 'http://127.0.0.1:9',
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
  CDK_DISABLE_CLI_TELEMETRY: 'true',
  CDK_DISABLE_VERSION_CHECK: '1',
};

export function startDynamo(): Promise<Listening> {
  return listen(dynalite({ createTableMs: 0 }));
}

export async function createTable(client: DynamoDBClient, definition: CreateTableCommandInput): Promise<void> {
  await client.send(new CreateTableCommand(definition));
  // The SDK's waiter sleeps for whole seconds.
  const describe = new DescribeTableCommand({ TableName: definition.TableName });
  while ((await client.send(describe)).Table?.TableStatus !== 'ACTIVE') await setTimeout(5);
}

/** Answers SendEmail of SES v2, and hands each mail to `onMail` in place of delivering it. If that throws, SES refuses. */
export function startSes(onMail: (mail: Mail) => unknown): Promise<Listening> {
  const server = createServer(async (request, response) => {
    try {
      const { Destination, Content } = JSON.parse((await readBody(request)) ?? '');
      const { Subject, Body } = Content.Simple;
      await onMail({ to: Destination.ToAddresses.join(', '), subject: Subject.Data, text: Body.Text.Data });
      response.writeHead(200, { 'Content-Type': 'application/json' }).end('{"MessageId":"local"}');
    } catch {
      response.writeHead(400, { 'x-amzn-ErrorType': 'BadRequestException' }).end('{}');
    }
  });
  return listen(server);
}
