import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { expect, onTestFinished, test } from 'vitest';
import { rotateAtOnce, runRotationStep } from '../../src/adapters/secret-rotation.js';
import { startSecretsManager } from '../../src/app/local/secrets-manager.js';
import { parseSecret } from '../../src/identity/secret-text.js';
import { ALICE, createWorld, inTurn, SECRET } from '../support/world.js';

const STEPS = ['createSecret', 'setSecret', 'testSecret', 'finishSecret'];

async function start() {
  const server = await startSecretsManager({ key: SECRET });
  onTestFinished(server.close);
  const client = new SecretsManagerClient({ endpoint: server.url });
  const world = createWorld();
  const now = () => world.nowMs;
  const get = (VersionStage) => client.send(new GetSecretValueCommand({ SecretId: 'key', VersionStage }));
  const step = (Step, through = client, token = 'one') =>
    runRotationStep(through, { Step, SecretId: 'key', ClientRequestToken: token.padEnd(32, '0') }, now);
  return { client, world, now, get, step, current: async () => (await get()).SecretString };
}

// A rotation makes eight calls. Each fails once: before it is applied, or with its reply lost.
test.each([...Array(8).keys()].flatMap((call) => [false, true].map((isApplied) => [call, isApplied])))(
  'the four steps rotate once, though each is repeated and call %i fails (applied: %s)',
  async (failing, isApplied) => {
    const { client, step, get } = await start();
    let calls = 0;
    async function send(command) {
      if (calls++ !== failing) return client.send(command);
      if (isApplied) await client.send(command).catch(() => {});
      throw new Error('down');
    }
    let failures = 0;
    for (const name of STEPS) {
      await step(name, { send }).catch(() => failures++);
      await inTurn(2, () => step(name));
    }
    for (const name of STEPS) await step(name);
    const { SecretString, VersionId } = await get();
    expect([failures, VersionId, parseSecret(SecretString).signers.length]).toEqual([1, 'one'.padEnd(32, '0'), 2]);
  },
);

test('the steps of an earlier rotation do not bring its secret back', async () => {
  const { client, step, current } = await start();
  for (const token of ['one', 'two']) for (const name of STEPS) await step(name, client, token);
  const latest = await current();
  for (const name of STEPS) await step(name);
  expect([await current(), parseSecret(latest).signers.length]).toEqual([latest, 3]);
});

test('a rotation does not undo a revocation that came between its steps, and leaves no pending version', async () => {
  const { client, world, now, step, get, current } = await start();
  const device = await world.lockout({ trustDevices: true }).trust(ALICE);
  await step('createSecret');
  await rotateAtOnce(client, 'key', { revoke: true, now });
  await inTurn(2, () => step('finishSecret'));
  const lockout = world.lockout({ secret: current, trustDevices: true });
  expect(await lockout.isTrusted({ resource: ALICE.resource, device })).toBe(false);
  await expect(get('AWSPENDING')).rejects.toMatchObject({ name: 'ResourceNotFoundException' });
});

test('a rotation that is finished hours late still gives warm instances the time to learn its key', async () => {
  const { world, step, current } = await start();
  await step('createSecret');
  world.pass(7200);
  await step('finishSecret');
  const device = await world.lockout({ secret: current, trustDevices: true }).trust(ALICE);
  expect(await world.lockout({ trustDevices: true }).isTrusted({ resource: ALICE.resource, device })).toBe(true);
  expect(parseSecret(await current()).rotatedAtMs).toBe(world.nowMs);
});

test("a schedule's test changes nothing, and a step that is out of order or unknown is an error", async () => {
  const { step, current } = await start();
  await step('testSecret');
  await expect(step('finishSecret')).rejects.toThrow(/no version to finish/);
  await expect(step('other')).rejects.toThrow(/Step is 'other'/);
  expect(await current()).toBe(SECRET);
});
