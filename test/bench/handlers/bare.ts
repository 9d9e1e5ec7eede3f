import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { DynamoDBDocumentClient, UpdateCommand } from '@aws-sdk/lib-dynamodb';
import middy from '@middy/core';

const documents = DynamoDBDocumentClient.from(new DynamoDBClient({}));

export const handler = middy(async () => ({ statusCode: 401 })).before(async ({ event }) => {
  const update = { UpdateExpression: 'ADD failures :one', ExpressionAttributeValues: { ':one': 1 } };
  await documents.send(new UpdateCommand({ TableName: 'peer', Key: { key: event.body.username }, ...update }));
});
