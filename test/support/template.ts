// Reads a synthesized template, and runs its functions as Lambda would.
import { readdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { bundleHandler } from '../../src/app/build/bundle.js';
import { createTable, OFFLINE_ENVIRONMENT, startDynamo } from '../../src/app/local/aws.js';
import { listen, readBody } from '../../src/app/local/loopback.js';
import { Replicas } from '../../src/app/local/replicas.js';
import { startProxy } from './dynamo-proxy.js';
import { SECRET } from './world.js';

/** Every reference becomes the logical id that it points to, which also serves as the resource's name. */
export function resolve(node) {
  if (typeof node !== 'object' || node === null) return node;
  if (Array.isArray(node)) return node.map(resolve);
  if (node['Fn::Join']) return resolve(node['Fn::Join'][1]).join(node['Fn::Join'][0]);
  const reference = node.Ref ?? node['Fn::GetAtt']?.[0];
  return reference ?? Object.fromEntries(Object.entries(node).map(([name, value]) => [name, resolve(value)]));
}

export function resourcesOf(template, type) {
  return Object.entries(template.Resources)
    .filter(([, resource]) => resource.Type === `AWS::${type}`)
    .map(([id, resource]) => ({ id, ...resolve(resource.Properties) }));
}

/** What a function's role allows: one entry for each action and resource. */
export function grantsOf(template, fn) {
  return resourcesOf(template, 'IAM::Policy')
    .filter(({ Roles }) => Roles.includes(fn.Role))
    .flatMap(({ PolicyDocument }) => PolicyDocument.Statement)
    .flatMap(({ Action, Resource, Condition }) =>
      [Action].flat().flatMap((action) => [Resource].flat().map((resource) => ({ action, resource, Condition }))),
    );
}

/** Makes the template's tables on the local engine. Its functions get its environment, and what Lambda adds. */
export async function deployLocally(template, assembly) {
  const engine = await startDynamo();
  const client = new DynamoDBClient({ endpoint: engine.url });
  for (const { id, KeySchema, AttributeDefinitions, BillingMode } of resourcesOf(template, 'DynamoDB::Table')) {
    await createTable(client, { TableName: id, KeySchema, AttributeDefinitions, BillingMode });
  }
  // On Lambda no project's package.json is above a bundle to change its module type.
  writeFileSync(join(assembly, 'package.json'), '{}');
  const runtime = bundleHandler('replica', join(assembly, 'runtime'));
  const cleanUps = [engine.close];

  async function start(fn) {
    const proxy = await startProxy(engine.url);
    const secretCalls = [];
    const secrets = await listen(
      createServer(async (request, response) => {
        const action = `secretsmanager:${request.headers['x-amz-target'].split('.')[1]}`;
        secretCalls.push({ action, resource: JSON.parse(await readBody(request)).SecretId });
        response.end(JSON.stringify({ SecretString: SECRET }));
      }),
    );
    const asset = `asset.${fn.Code.S3Key.replace('.zip', '')}`;
    const file = readdirSync(join(assembly, asset)).find((name) => name.replace(/\.m?js$/, '.handler') === fn.Handler);
    const output = [];
    const instance = new Replicas({
      count: 1,
      command: [runtime, join(assembly, asset, file)],
      environment: {
        ...OFFLINE_ENVIRONMENT,
        AWS_CONFIG_FILE: join(assembly, 'none'),
        AWS_ENDPOINT_URL_DYNAMODB: proxy.url,
        AWS_ENDPOINT_URL_SECRETS_MANAGER: secrets.url,
        ...fn.Environment.Variables,
      },
      log: (line) => output.push(line),
      onOutput: (line) => output.push(line),
    });
    cleanUps.push(proxy.close, secrets.close, () => instance.stop());
    await instance.ready().catch(() => Promise.reject(new Error(output.join('\n'))));
    const toAction = ({ action, input }) => ({
      action: `dynamodb:${action}`,
      resource: input.TableName,
      leadingKey: input.Key?.pk?.S,
    });
    return {
      output,
      invoke: async (event) => (await instance.invoke(asset, event)).response,
      sent: () => [...secretCalls, ...proxy.calls.map(toAction)],
    };
  }

  return { client, start, stop: () => Promise.all(cleanUps.map((cleanUp) => cleanUp())) };
}
