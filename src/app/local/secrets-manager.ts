// The part of Secrets Manager that the limiter and its rotation use, on loopback.
import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { type Listening, listen, readBody } from './loopback.js';

interface StoredSecret {
  /** Each version's text, by its id. */
  readonly versions: Map<string, string>;
  /** The id of the version that has each label, such as AWSCURRENT. */
  readonly labels: Map<string, string>;
}

interface Input {
  readonly SecretString?: string;
  readonly ClientRequestToken?: string;
  readonly VersionId?: string;
  readonly VersionStage?: string;
  readonly VersionStages?: readonly string[];
  readonly MoveToVersionId?: string;
  readonly RemoveFromVersionId?: string;
}

/** An error's message is the name of AWS's exception. */
const ACTIONS: Readonly<Record<string, (secret: StoredSecret, input: Input) => object>> = {
  GetSecretValue({ versions, labels }, { VersionStage = 'AWSCURRENT', VersionId = labels.get(VersionStage) ?? '' }) {
    if (!versions.has(VersionId)) throw new Error('ResourceNotFoundException');
    const VersionStages = [...labels.keys()].filter((label) => labels.get(label) === VersionId);
    return { SecretString: versions.get(VersionId), VersionId, VersionStages };
  },
  PutSecretValue(secret, { SecretString = '', ClientRequestToken: VersionId = '', VersionStages = ['AWSCURRENT'] }) {
    if ((secret.versions.get(VersionId) ?? SecretString) !== SecretString) throw new Error('ResourceExistsException');
    secret.versions.set(VersionId, SecretString);
    for (const label of VersionStages) secret.labels.set(label, VersionId);
    return { VersionId };
  },
  UpdateSecretVersionStage({ labels }, { VersionStage = '', MoveToVersionId, RemoveFromVersionId }) {
    if (labels.get(VersionStage) !== RemoveFromVersionId) throw new Error('InvalidParameterException');
    if (MoveToVersionId) labels.set(VersionStage, MoveToVersionId);
    else labels.delete(VersionStage);
    return {};
  },
};

/** `texts` has each secret's first value, by its id. */
export function startSecretsManager(texts: Readonly<Record<string, string>>): Promise<Listening> {
  const secrets = new Map(Object.entries(texts).map(([id, text]) => [id, newSecret(text)]));
  const server = createServer(async (request, response) => {
    response.setHeader('Content-Type', 'application/x-amz-json-1.1');
    try {
      const input = JSON.parse((await readBody(request)) ?? '');
      const action = ACTIONS[String(request.headers['x-amz-target']).replace('secretsmanager.', '')];
      const secret = secrets.get(input.SecretId);
      if (!action || !secret) throw new Error(action ? 'ResourceNotFoundException' : 'UnknownOperationException');
      response.end(JSON.stringify(action(secret, input)));
    } catch (error) {
      const __type = error instanceof SyntaxError ? 'SerializationException' : (error as Error).message;
      response.writeHead(400).end(JSON.stringify({ __type }));
    }
  });
  return listen(server);
}

function newSecret(text: string): StoredSecret {
  const versionId = randomUUID();
  return { versions: new Map([[versionId, text]]), labels: new Map([['AWSCURRENT', versionId]]) };
}
