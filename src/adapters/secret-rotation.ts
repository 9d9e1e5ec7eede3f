// Rotates a secret in Secrets Manager: at once for the CLI, or in the four steps of a rotation function.
import {
  GetSecretValueCommand,
  PutSecretValueCommand,
  type SecretsManagerClient,
  UpdateSecretVersionStageCommand,
} from '@aws-sdk/client-secrets-manager';
import { show } from '../base/validate.js';
import { canReplace, type RotateOptions, rotateSecret } from '../identity/rotation.js';
import { parseSecret } from '../identity/secret-text.js';

/** What Secrets Manager sends to a rotation function. The token is the id of the version to make. */
export interface RotationStep {
  readonly Step: string;
  readonly SecretId: string;
  readonly ClientRequestToken: string;
}

export async function rotateAtOnce(
  client: SecretsManagerClient,
  SecretId: string,
  options: RotateOptions,
): Promise<void> {
  const { SecretString = '' } = await client.send(new GetSecretValueCommand({ SecretId }));
  await client.send(new PutSecretValueCommand({ SecretId, SecretString: rotateSecret(SecretString, options) }));
}

/** Any step may be repeated, also long after its rotation has ended. */
export async function runRotationStep(
  client: SecretsManagerClient,
  { Step, SecretId, ClientRequestToken: VersionId }: RotationStep,
  now: () => number,
): Promise<void> {
  // No other service has to be told of the new secret.
  if (Step === 'setSecret') return;
  const current = await client.send(new GetSecretValueCommand({ SecretId }));
  const pending = await client.send(new GetSecretValueCommand({ SecretId, VersionId })).catch((error: Error) => {
    if (error.name !== 'ResourceNotFoundException') throw error;
  });

  async function create(): Promise<void> {
    if (pending) return;
    const SecretString = rotateSecret(current.SecretString ?? '', { now });
    const version = { ClientRequestToken: VersionId, VersionStages: ['AWSPENDING'] };
    await client.send(new PutSecretValueCommand({ SecretId, SecretString, ...version }));
  }

  async function finish(): Promise<void> {
    if (!pending) throw new Error('This rotation has no version to finish; start it again.');
    if (current.VersionId === VersionId || !pending.VersionStages?.includes('AWSPENDING')) return;
    if (canReplace(parseSecret(pending.SecretString), parseSecret(current.SecretString), now())) {
      const move = { VersionStage: 'AWSCURRENT', MoveToVersionId: VersionId, RemoveFromVersionId: current.VersionId };
      await client.send(new UpdateSecretVersionStageCommand({ SecretId, ...move }));
      return;
    }
    // The version would undo a revocation, or sign before instances know its key. Its label would block later rotations.
    await rotateAtOnce(client, SecretId, { now });
    const removal = { VersionStage: 'AWSPENDING', RemoveFromVersionId: VersionId };
    await client.send(new UpdateSecretVersionStageCommand({ SecretId, ...removal }));
  }

  if (Step === 'createSecret') await create();
  // A new schedule is tested with this step alone.
  else if (Step === 'testSecret') parseSecret((pending ?? current).SecretString);
  else if (Step === 'finishSecret') await finish();
  else throw new Error(`Step is ${show(Step)}; this function is for Secrets Manager's rotation.`);
}
