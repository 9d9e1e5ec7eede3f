// Lost and late writes through the real SDK, in a real process that is stopped at its reply.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { describe, expect, onTestFinished, test } from 'vitest';
import { useDynamo } from '../support/dynamo.js';
import { inSequence } from '../support/dynamo-proxy.js';
import { ALICE, createWorld, SECRET } from '../support/world.js';

const dynamo = useDynamo();
const onTheRealClock = () => Object.assign(createWorld(dynamo.store), { nowMs: Date.now() });
const monthly = () => onTheRealClock().limiter({ limit: 10_000, window: 'calendar-month' });
const isProbe = ({ input }) => input.Key.sk.S === 'probe';

/** `faultUntil` gets a promise of the moment at which the process has been stopped. Returns its reply. */
async function serveAndFreeze(work, faultUntil) {
  const argument = JSON.stringify({ tableName: dynamo.tableName, secret: SECRET, work });
  const env = { ...process.env, AWS_ENDPOINT_URL: dynamo.proxy.url };
  const child = fork('test/store/frozen-instance.js', [argument], { env, execArgv: [], silent: true });
  onTestFinished(() => child.kill('SIGKILL'));
  await once(child, 'message');
  const replied = once(child.stdout, 'data');
  dynamo.proxy.fault = faultUntil(replied);
  child.send('go');
  return JSON.parse(await replied);
}

/** Waits until the limiter's item has had this many writes that leave a receipt, and the proxy has nothing left. */
async function settled(sortPrefix, writes) {
  const sum = async () =>
    (await dynamo.items()).filter(({ sk }) => sk.startsWith(sortPrefix)).reduce((all, item) => all + item._writes, 0);
  await expect.poll(async () => dynamo.proxy.pending === 0 && (await sum()), { timeout: 30_000 }).toBe(writes);
  dynamo.proxy.fault = undefined;
}

/** Holds back only the first call for the key. */
const first = (hold) => (replied) => {
  const next = inSequence({ [hold]: replied });
  return (call) => !isProbe(call) && next();
};
const everyReply = (replied) => ({ beforeReply: replied });

// A stopped process needs SIGSTOP, which Windows does not have.
describe.runIf(process.platform !== 'win32')('an instance that is frozen for good', () => {
  test.each([
    ['arrives after the reply', first('beforeArrival'), { reason: 'busy' }, 2],
    ['is answered after the reply', first('beforeReply'), { reason: 'busy' }, 3],
    ['meets a store that answers nothing in time', everyReply, { allowed: true }, 3],
  ])('leaves no failure when the reservation of a right password %s', async (_, fault, reply, writes) => {
    expect(await serveAndFreeze({ signIn: ALICE }, fault)).toMatchObject(reply);
    await settled('pair#', writes);
    expect((await onTheRealClock().lockout().inspect(ALICE)).counters).toEqual([]);
  });

  test.each([
    ['arrives after the reply', first('beforeArrival'), { reason: 'busy' }, 2, 0],
    ['is answered after the reply', first('beforeReply'), { reason: 'busy' }, 3, 0],
    ['meets a store that answers nothing in time', everyReply, { allowed: true }, 2, 6000],
    ['loses its reply', () => inSequence('lostReply'), { allowed: true }, 2, 6000],
  ])('charges what it admitted when a take %s', async (_, fault, reply, writes, charged) => {
    expect(await serveAndFreeze({ method: 'take', argument: { cost: 6000 } }, fault)).toMatchObject(reply);
    await settled('rate#', writes);
    expect((await monthly().peek('k')).remaining).toBe(10_000 - charged);
  });

  test.each([
    [3000, () => inSequence('reset')],
    [3000, everyReply],
    [-3000, () => inSequence(undefined, 'lostReply')],
    [-3000, (replied) => inSequence(undefined, { beforeArrival: replied })],
  ])('stores an adjustment of %i once, in case %#', async (units, fault) => {
    await monthly().take('k', { cost: 5000 });
    await serveAndFreeze({ method: 'adjust', argument: units }, fault);
    await settled('rate#', 3);
    expect((await monthly().peek('k')).remaining).toBe(5000 - units);
  });
});
