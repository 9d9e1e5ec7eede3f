// `status` must say what `begin` would.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { announceLocalRun } from '../../src/app/local/local-run.js';
import { startSecretsManager } from '../../src/app/local/secrets-manager.js';
import { livePolicy, recommendedRules } from '../../src/index.js';
import { cli } from '../support/cli.js';
import { useDynamo } from '../support/dynamo.js';
import { useFolder } from '../support/processes.js';
import { ALICE, addressNumber, attempt, createWorld, fail, inTurn, SECRET } from '../support/world.js';

const dynamo = useDynamo();
const folder = useFolder();
const local = (line) => cli(`${line} --local`, { folder });
const json = async (line) => JSON.parse((await local(`${line} --json`)).stdout);

let secrets;
beforeAll(async () => {
  secrets = await startSecretsManager({ key: SECRET });
});
afterAll(() => secrets.close());

/** The CLI reads the same clock. Without `limiters`, it is told nothing of the code. */
function start(limiters) {
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => vi.useRealTimers());
  const outputs = { LimiterTableName: dynamo.tableName, LimiterSecretArn: 'key', Limiters: JSON.stringify(limiters) };
  announceLocalRun(folder, { dynamoEndpoint: dynamo.proxy.url, secretsEndpoint: secrets.url, outputs });
  const world = createWorld(dynamo.store);
  return (options) => world.lockout({ now: () => Date.now(), policy: livePolicy(), ...options });
}

test('for the same stored state, policy and client, status and begin agree on the verdict and the wait', async () => {
  const mode = fc.constantFrom('enforce', 'shadow', 'challenge');
  const client = fc.record({
    resource: fc.constantFrom('ann', 'ann', 'bob'),
    ip: fc.constantFrom('192.0.2.1', '192.0.2.1', '192.0.2.2', '2001:db8::1'),
  });
  const outcome = fc.constantFrom('failure', 'failure', 'failure', 'failure', 'success', 'never settled');
  const story = fc.record({
    modes: fc.record({ account: fc.oneof(mode, fc.constant('ration')), address: mode, site: mode }),
    steps: fc.array(fc.tuple(client, outcome, fc.constantFrom(0, 0, 1, 40, 70)), { minLength: 6, maxLength: 16 }),
    change: fc.constantFrom(
      'policy get',
      'policy set allow 192.0.2.1',
      'policy set deny 192.0.2.2',
      'ban 192.0.2.0/24 --for 2m',
      'policy set NAME.pair.maxFailures 1',
      'policy set NAME.account.mode enforce',
      'policy set NAME.address.mode shadow',
      'unlock ann --revoke-devices --limiter NAME',
    ),
    asked: client,
  });
  const reasons = new Set();
  let stories = 0;
  const property = fc.asyncProperty(story, async ({ modes, steps, change, asked }) => {
    const name = `login${stories++}`;
    const rules = {
      pair: { by: 'resource+ip', maxFailures: 2, lockFor: ['1m', '10m'] },
      address: { by: 'ip', maxFailures: 3, lockFor: '15m', mode: modes.address },
      account: { by: 'resource', maxFailures: 3, lockFor: '1d', mode: modes.account },
      site: { by: 'site', maxFailures: 6, lockFor: '1h', mode: modes.site },
    };
    const newInstance = start({ [name]: { rules, trustAddresses: true } });
    const lockout = () => newInstance({ name, rules, trustAddresses: true });
    await local('policy rollback 0');
    for (const [request, result, seconds] of steps) {
      vi.setSystemTime(Date.now() + seconds * 1000);
      await (result === 'never settled' ? lockout().begin(request) : attempt(lockout(), result, request));
    }
    expect((await local(change.replace('NAME', name))).code).toBe(0);
    const { refusal } = await json(`status ${asked.resource} --ip ${asked.ip}`);
    const begun = await lockout().begin(asked);
    expect(refusal).toEqual(begun.allowed ? undefined : begun);
    reasons.add(begun.reason);
  });
  await fc.assert(property, { seed: 32, numRuns: 60, endOnFailure: true });
  expect([...reasons]).toEqual(expect.arrayContaining([undefined, 'locked', 'denied', 'challenge']));
});

test('a locked address that is then put on the allow list is not called refused', async () => {
  const rules = { address: { by: 'ip' } };
  await fail(start({ login: { rules } })({ rules }), 5);
  expect((await local(`status bob --ip ${ALICE.ip}`)).stdout).toMatch(/Refused for 5m/);
  await local(`policy set allow ${ALICE.ip}`);
  expect((await local(`status bob --ip ${ALICE.ip}`)).stdout).not.toMatch(/Refused/);
});

test('without the rules, status gives the longest stored lock and says that it does not know the rule', async () => {
  const rules = { pair: { by: 'resource+ip' }, account: { by: 'resource', lockFor: '30d', mode: 'enforce' } };
  await fail(start()({ rules }), 5);
  const { explanation, notes } = await json(`status ${ALICE.resource} --ip ${ALICE.ip}`);
  expect(explanation).toEqual([expect.stringMatching(/lock of 30d.* under the rule 'account'.* not known here/)]);
  expect(notes.join()).toMatch(/No --limiters file/);
});

test('one word describes the recommended rules, and --site shows and clears their site rule', async () => {
  writeFileSync(join(folder, 'limiters.yaml'), 'login: { rules: recommended, trustAddresses: true }');
  const lockout = start()({ rules: recommendedRules(), trustAddresses: true });
  await inTurn(100, (index) => attempt(lockout, 'failure', { resource: `user${index}`, ip: addressNumber(index) }));
  const told = (line) => local(`${line} --limiters limiters.yaml`);
  expect((await told('status --site')).stdout).toMatch(/only reports.*site +site +shadow +tripped +100\/100/s);
  await told('policy set login.site.mode enforce');
  expect((await told('status ann --ip 192.0.2.1')).stdout).toMatch(/Refused for 1h.* across the site/);
  await told('unlock --site');
  expect((await told('status ann --ip 192.0.2.1')).stdout).toMatch(/No rule that was looked at refuses/);
});

test('a policy cannot enforce the site rule where nobody could get past it', async () => {
  start({ login: { rules: 'recommended' } });
  expect(await local('policy set login.site.mode enforce')).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/shut everybody out/),
  });
});
