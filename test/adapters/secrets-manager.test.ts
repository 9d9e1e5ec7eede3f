import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { expect, onTestFinished, test, vi } from 'vitest';
import { storedSecret } from '../../src/adapters/secrets-manager.js';
import { mockService } from '../support/mocks.js';
import { ALICE, createWorld, fail, SECRET } from '../support/world.js';

test('explains a refusal, tries again, and then reads no more for a while', async () => {
  const secrets = mockService(SecretsManagerClient);
  secrets.on(GetSecretValueCommand).rejectsOnce({ name: 'AccessDeniedException' }).resolves({ SecretString: 'key' });
  const secret = storedSecret({ secretId: 'mine' });
  await expect(secret()).rejects.toThrow(/^mine cannot be read .* grant secretsmanager:GetSecretValue/);
  expect([await secret(), await secret()]).toEqual(['key', 'key']);
  expect(secrets.calls()).toHaveLength(2);
});

test('after a fetch that hung, the next request fetches again and meets the lock', async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const world = createWorld();
  await fail(world.lockout(), 5);
  const send = vi
    .fn()
    .mockReturnValueOnce(new Promise(() => {}))
    .mockResolvedValue({ SecretString: SECRET });
  const lockout = world.lockout({ secret: storedSecret({ secretId: 'mine', client: { send } }) });
  await Promise.all([lockout.begin(ALICE), vi.advanceTimersByTimeAsync(2000)]);
  expect(await lockout.begin(ALICE)).toMatchObject({ reason: 'locked' });
});
