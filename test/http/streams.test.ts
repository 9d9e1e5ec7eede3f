// A request ends when its body does. One table of cases for all the front ends, over real sockets.
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { setTimeout as pause } from 'node:timers/promises';
import { Hono } from 'hono';
import { streamSSE } from 'hono/streaming';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import * as forFetch from '../../src/fetch/index.js';
import * as forHono from '../../src/hono/index.js';
import { memoryStore } from '../../src/index.js';
import { listen } from '../support/front-ends.js';
import { until } from '../support/processes.js';
import { STREAMING_FRONT_ENDS } from '../support/streaming.js';
import { createWorld, inParallel } from '../support/world.js';

/** A model's answer, which the test feeds by hand. Each chunk uses ten tokens. */
function newAnswer() {
  const answer = { used: 0, wasCancelled: false };
  answer.body = new ReadableStream({
    start(stream) {
      answer.say = (text = 'x') => {
        answer.used += 10;
        if (!answer.wasCancelled) stream.enqueue(Buffer.from(text));
      };
      answer.end = () => stream.close();
      answer.fail = () => stream.error(new Error('The model failed.'));
    },
    cancel() {
      answer.wasCancelled = true;
    },
  });
  answer.say();
  return answer;
}

/** One slot, and 10,000 tokens with an estimate of 1,000. Writes are slow, and wait for `gate` if there is one. */
function metering({ rateLimitGuard }, costOf) {
  const memory = memoryStore();
  const meter = { writes: 0, finalCost: vi.fn(costOf) };
  async function write(key, change) {
    meter.writes += 1;
    await (meter.gate ?? pause(5));
    return memory.write(key, change);
  }
  const world = createWorld(() => ({ ...memory, write, timeoutMs: 100_000 }));
  const [slots, tokens] = [() => world.inFlight({ limit: 1 }), () => world.limiter({ limit: 10_000 })];
  const limits = [slots(), { limiter: tokens(), cost: () => 1000, finalCost: meter.finalCost }];
  return Object.assign(meter, {
    guard: rateLimitGuard(limits, { key: () => 'k', address: () => '192.0.2.1' }),
    state: async () => ({
      free: (await slots().peek('k')).remaining,
      charged: 10_000 - (await tokens().peek('k')).remaining,
    }),
  });
}

describe.each(Object.entries(STREAMING_FRONT_ENDS))('%s', (_, front) => {
  async function start(costOf, reply) {
    const meter = metering(front, costOf);
    const server = createServer(front.serve(meter.guard, reply));
    const port = await listen(server);
    const send = () =>
      request({ host: '127.0.0.1', port, agent: false })
        .on('error', () => {})
        .end();
    return Object.assign(meter, {
      server,
      send,
      /** Resolves once the first chunk has arrived. */
      async open() {
        const client = send();
        const [response] = await once(client, 'response');
        await once(
          response.on('error', () => {}),
          'readable',
        );
        return { client, response };
      },
      comesTo: (state) => until(async () => expect(await meter.state()).toEqual(state)),
      endings: () =>
        meter.finalCost.mock.calls.map(([{ statusCode, error, aborted }]) => [statusCode, Boolean(error), aborted]),
    });
  }

  const textOf = async (response) => Buffer.concat(await response.toArray()).toString();

  test.each([
    ['of unknown length', {}],
    ['with a Content-Length', { 'Content-Length': '3' }],
  ])('a stream %s holds its slot, and is settled before its end reaches the client', async (_, headers) => {
    const answer = newAnswer();
    const app = await start(
      () => answer.used,
      () => ({ status: 200, headers, body: answer.body }),
    );
    const { response } = await app.open();
    expect([(await app.open()).response.statusCode, await app.state()]).toEqual([429, { free: 0, charged: 1000 }]);
    answer.say('y');
    answer.say('z');
    answer.end();
    expect([await textOf(response), await app.state()]).toEqual(['xyz', { free: 1, charged: 30 }]);
    expect(app.endings()).toEqual([[200, false, false]]);
  });

  test('a complete reply is settled first, and its headers show that', async () => {
    const app = await start(
      () => 7,
      () => ({ status: 200, body: 'x'.repeat(3e6) }),
    );
    const { response } = await app.open();
    expect([response.headers.ratelimit, await app.state()]).toEqual([
      expect.stringContaining('a=9993'),
      { free: 1, charged: 7 },
    ]);
    expect(await textOf(response)).toHaveLength(3e6);
  });

  test('a stream that fails is settled with its error', async () => {
    const logged = vi.spyOn(console, 'error').mockImplementation(() => {});
    onTestFinished(() => logged.mockRestore());
    const answer = newAnswer();
    const app = await start(
      ({ error }) => (error ? 0 : undefined),
      () => ({ status: 200, body: answer.body }),
    );
    await app.open();
    answer.fail();
    await app.comesTo({ free: 1, charged: 0 });
    expect(app.endings()).toEqual([[undefined, true, false]]);
  });

  test.runIf(!front.runsOn).each([
    [30, 30],
    [0, 1000],
    [undefined, 1000],
  ])('a hang-up frees the slot, and with a final cost of %s pays %i', async (cost, charged) => {
    const answer = newAnswer();
    const app = await start(
      () => cost,
      () => ({ status: 200, body: answer.body }),
    );
    (await app.open()).client.destroy();
    // Some servers notice only when they have a chunk to write.
    await until(() => expect(answer.wasCancelled || answer.say()).toBe(true));
    await app.comesTo({ free: 1, charged });
    expect(app.endings()).toEqual([[200, false, true]]);
  });

  test.runIf(!front.runsOn && !front.needsOpenStream)(
    'a client that leaves while the guard waits for the store leaves no slot held',
    async () => {
      const answer = newAnswer();
      const app = await start(
        () => 30,
        () => ({ status: 200, body: answer.body }),
      );
      let open;
      app.gate = new Promise((resolve) => (open = resolve));
      const connected = once(app.server, 'connection');
      const client = app.send();
      const [socket] = await connected;
      await until(() => expect(app.writes).toBe(1));
      await Promise.all([new Promise((resolve) => socket.once('close', resolve)), client.destroy()]);
      open();
      await until(async () => expect(answer.say() ?? (await app.state())).toEqual({ free: 1, charged: 30 }));
      expect(app.endings()).toEqual([[200, false, true]]);
    },
  );

  test.runIf(front.runsOn)('a stream that runs on after a hang-up is settled at its end', async () => {
    const answer = newAnswer();
    const app = await start(
      () => answer.used,
      () => ({ status: 200, body: answer.body }),
    );
    (await app.open()).client.destroy();
    await pause(20);
    answer.say();
    expect(await app.state()).toEqual({ free: 0, charged: 1000 });
    answer.end();
    await app.comesTo({ free: 1, charged: 20 });
  });

  // Lambda tells a function nothing of a client that leaves before the reply.
  test.runIf(front.seesEarlyHangUp)(
    'a 500 that follows a hang-up is not free, and the slot is held until it',
    async () => {
      let reply;
      const app = await start(
        ({ statusCode }) => (statusCode >= 500 ? 0 : undefined),
        () => new Promise((resolve) => (reply = resolve)),
      );
      const connected = once(app.server, 'connection');
      const client = app.send();
      const [socket] = await connected;
      await until(() => expect(reply).toBeDefined());
      await Promise.all([new Promise((resolve) => socket.once('close', resolve)), client.destroy()]);
      expect(await app.state()).toEqual({ free: 0, charged: 1000 });
      reply({ status: 500, body: 'gone' });
      await app.comesTo({ free: 1, charged: 1000 });
      expect(app.endings()).toEqual([[500, false, true]]);
    },
  );

  test('a client that does not read holds the source back', async () => {
    let chunks = 0;
    const pull = (stream) => (++chunks < 10_000 ? stream.enqueue(Buffer.alloc(65_536)) : stream.close());
    const app = await start(
      () => 1,
      () => ({ status: 200, body: new ReadableStream({ pull }) }),
    );
    await app.open();
    await pause(200);
    expect(chunks).toBeLessThan(1000);
  });
});

test("of five overlapping calls of Hono's streamSSE, one runs and pays what it used", async () => {
  const meter = metering(forHono, (_, c) => c.get('used') ?? 0);
  const app = new Hono().use(meter.guard).get('/', (c) =>
    streamSSE(c, async (stream) => {
      await stream.sleep(5);
      await stream.writeSSE({ data: 'hello' });
      c.set('used', 42);
    }),
  );
  const responses = await inParallel(5, () => app.request('/'));
  await Promise.all(responses.map((response) => response.text()));
  expect(responses.map(({ status }) => status).sort()).toEqual([200, 429, 429, 429, 429]);
  expect(await meter.state()).toEqual({ free: 1, charged: 42 });
});

describe('a Response', () => {
  const serve = (meter, response, method) => meter.guard(new Request('http://app/', { method }), () => response, {});

  test.each([
    ['text', () => new Response('x')],
    ['JSON', () => Response.json({})],
    ['a blob', () => new Response(new Blob(['x', 'y']))],
    ['nothing', () => new Response(null, { status: 204 })],
    ['text, in answer to HEAD', () => new Response('x'), 'HEAD'],
  ])('of %s is settled though nobody reads it', async (_, make, method) => {
    const meter = metering(forFetch, () => 7);
    await serve(meter, make(), method);
    expect(await meter.state()).toEqual({ free: 1, charged: 7 });
  });

  test('that streams in answer to HEAD is cancelled, and is not free', async () => {
    const [meter, answer] = [metering(forFetch, () => 0), newAnswer()];
    await serve(meter, new Response(answer.body), 'HEAD');
    expect([answer.wasCancelled, await meter.state()]).toEqual([true, { free: 1, charged: 1000 }]);
  });

  test('that was streamed can be read by finalCost', async () => {
    const meter = metering(forFetch, async ({ response }) => (await response.text()).length);
    const answer = newAnswer();
    const response = await serve(meter, new Response(answer.body));
    answer.say('yz');
    answer.end();
    expect([await response.text(), await meter.state()]).toEqual(['xyz', { free: 1, charged: 3 }]);
  });
});
