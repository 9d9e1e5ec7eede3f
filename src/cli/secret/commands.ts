import { rotateAtOnce } from '../../adapters/secret-rotation.js';
import type { Deployment } from '../common/deployment.js';
import { badInput } from '../common/failures.js';
import type { Answer } from '../common/terminal.js';

export async function rotate({ secretsManager, keyring }: Deployment, revoke: boolean): Promise<Answer> {
  if (!secretsManager) {
    const remedy = 'give its ARN or name as --secret. For a secret that is kept elsewhere, call rotateSecret() in code';
    throw badInput(`Only a secret in Secrets Manager can be rotated here; ${remedy}.`);
  }
  // Gives the usual messages for a secret that is missing, denied or damaged.
  await keyring();
  const nowMs = Date.now();
  await rotateAtOnce(secretsManager.client, secretsManager.secretId, { revoke, now: () => nowMs });
  const effect = revoke
    ? 'Within five minutes, no earlier device token, session or link works. Until then, a new one may be refused too.'
    : 'Device tokens, sessions and links work until they run out.';
  return {
    json: { rotatedAt: new Date(nowMs).toISOString(), revoked: revoke },
    lines: ['The secret is rotated. Every count, lock and ban stays.', effect],
  };
}

export async function describeSecret({ keyring }: Deployment): Promise<string> {
  const { rotatedAtMs } = await keyring();
  if (rotatedAtMs === undefined) return 'readable, and never rotated';
  return `readable, and last rotated at ${new Date(rotatedAtMs).toISOString()}`;
}
