// One table of cases for all the front ends, so that they cannot drift.
import { createHash } from 'node:crypto';
import { parseList } from 'structured-headers';
import { describe, expect, test, vi } from 'vitest';
import { recommendedRules } from '../../src/index.js';
import { albEvent, httpApiEvent, latticeEvent, restEvent } from '../support/events.js';
import { FRONT_ENDS, ORIGIN } from '../support/front-ends.js';
import { until } from '../support/processes.js';
import { ALICE, createWorld, inParallel, inTurn } from '../support/world.js';

const WRONG = { username: 'alice', password: 'hunter2' };
const RIGHT = { username: 'alice', password: 'right' };

describe.each(Object.entries(FRONT_ENDS))('%s', (_, front) => {
  const { lockoutGuard, rateLimitGuard, byStatus } = front;
  const username = async (input) => (await front.json(input)).username;
  const byPassword = ({ password }) => (password === 'right' ? 200 : 401);

  function client(guards, reply = byPassword) {
    const send = front.serve(guards, reply);
    const post = (body, more) => send(restEvent({ body, ...more }));
    return { send, post, statuses: (count, ...args) => inTurn(count, async () => (await post(...args)).status) };
  }

  function login(options, lockoutOptions, reply) {
    const world = createWorld();
    const lockout = world.lockout(lockoutOptions);
    const guard = lockoutGuard(lockout, { resource: username, outcome: byStatus({ success: [200] }), ...options });
    return { world, lockout, guard, ...client([guard], reply) };
  }

  const limitsIn = ({ headers }) => parseList(headers.get('RateLimit') ?? '').map(([name]) => name);
  const troubleIn = (world) => world.events.filter(({ type }) => ['misconfigured', 'callback-failed'].includes(type));
  const LOCKS = [401, 401, 401, 401, 401, 429];

  describe('the lockout guard', () => {
    test.each([
      ['a wrong password', WRONG, byPassword, 1],
      ['a password that is no string', { ...WRONG, password: 7 }, byPassword, 3],
      ['a password on which the handler fails, which may be the right one', RIGHT, () => 500, 3],
    ])('counts %s, sent three times, under a distinct rule', async (_, body, reply, failures) => {
      const guess = async (input) => (await front.json(input)).password;
      const { world, lockout, statuses } = login({ guess }, { rules: recommendedRules() }, reply);
      await statuses(3, body);
      const { counters } = await lockout.inspect({ resource: 'alice' });
      expect([counters.find(({ rule }) => rule === 'account').failures, troubleIn(world)]).toEqual([failures, []]);
    });

    test.each([restEvent, httpApiEvent, albEvent, ...(front.takesLattice ? [latticeEvent] : [])])(
      'locks one client of %o',
      async (toEvent) => {
        const { world, send } = login();
        const replies = await inTurn(6, () => send(toEvent({ body: WRONG })));
        expect(replies.map(({ status }) => status)).toEqual(LOCKS);
        expect([replies[5].headers.get('Retry-After'), replies[5].body.reason]).toEqual(['300', 'locked']);
        expect((await send(toEvent({ body: RIGHT, ip: '192.0.2.1' }))).status).toBe(200);
        expect(world.events.filter(({ level }) => level === 'error')).toEqual([]);
        expect(troubleIn(world)).toEqual([]);
      },
    );

    test('awaits every callback', async () => {
      const verifier = async (answer) => answer === 'good';
      const { statuses } = login({
        when: async () => true,
        address: async () => '192.0.2.1',
        outcome: async ({ statusCode }) => (statusCode === 200 ? 'success' : 'failure'),
        captcha: { verifier, always: true, answer: async (input) => (await front.json(input)).captcha },
      });
      expect(await statuses(7, { ...RIGHT, captcha: 'good' })).toEqual(Array(7).fill(200));
    });

    test('when skips it only on a plain false', async () => {
      expect(await login({ when: () => false }).statuses(6, WRONG)).not.toContain(429);
      for (const when of [() => undefined, () => [].first.path]) {
        const { world, statuses } = login({ when });
        expect([await statuses(6, WRONG), troubleIn(world).length]).toEqual([LOCKS, 1]);
      }
    });

    test.each([
      [303, null],
      [429, '300'],
      [503, '300'],
    ])('a %i from onRefused has the Retry-After %s', async (status, retryAfter) => {
      const onRefused = vi.fn(async () => front.reply(status, { Location: '/locked' }));
      const { post, statuses } = login({ onRefused });
      await statuses(5, WRONG);
      const { headers, ...reply } = await post(WRONG);
      expect([reply, headers.get('Location'), headers.get('Retry-After')]).toEqual([
        { status, body: 'mine' },
        '/locked',
        retryAfter,
      ]);
      expect(onRefused.mock.calls[0][0]).toEqual({
        allowed: false,
        reason: 'locked',
        rule: 'pair',
        retryAfterSeconds: 300,
      });
    });

    test('an onRefused that throws leaves the default reply', async () => {
      expect(await login({ onRefused: () => Promise.reject(new Error('bug')) }).statuses(6, WRONG)).toEqual(LOCKS);
    });

    test('onLocked is awaited once, with the request, and its failure changes nothing', async () => {
      const told = [];
      async function onLocked(lock, input) {
        told.push([lock, await username(input)]);
        throw new Error('the mail bounced');
      }
      const { world, statuses } = login({ onLocked });
      expect(await statuses(6, WRONG)).toEqual(LOCKS);
      expect(told).toEqual([[{ rule: 'pair', retryAfterSeconds: 300 }, 'alice']]);
      expect(troubleIn(world)).toMatchObject([
        { callback: 'onLocked', message: expect.stringMatching(/threw Error at .*guards.test.ts:\d+/) },
      ]);
    });

    test.each([
      ['resource', (input) => input.bodi.username, 400, /threw TypeError at .*guards.test.ts:\d+:\d+; /],
      [
        'outcome',
        () => Promise.reject(new RangeError(`no verdict for ${JSON.stringify(WRONG)} ALICE owner@example.org`)),
        401,
        /threw RangeError at .*guards.test.ts/,
      ],
    ])('a bug in %s is reported with its class and place, and without the body', async (name, bug, status, message) => {
      const { world, post } = login({ [name]: bug });
      expect((await post(WRONG)).status).toBe(status);
      expect(troubleIn(world)).toMatchObject([
        { level: 'error', callback: name, message: expect.stringMatching(message) },
      ]);
      expect(JSON.stringify(world.events)).not.toMatch(/hunter2|alice|owner/i);
    });

    test.each(['{"password": "hunter2', '', {}, { username: 7 }])('a body of %j is a quiet 400', async (body) => {
      const { world, post } = login();
      expect([(await post(body)).status, troubleIn(world)]).toEqual([400, []]);
    });

    test('broken JSON is named as the cause', async () => {
      const { body } = await login().post('{"password": "hunter2');
      expect(body.detail).toBe('Refused: the request cannot be read; send well-formed JSON.');
    });

    test('with waitIfBusy, ten right passwords at once all pass, and wrong ones get five checks', async () => {
      const { post } = login({}, { waitIfBusy: '30s' });
      const statuses = (body) => inParallel(10, async () => (await post(body)).status);
      expect(await statuses(RIGHT)).toEqual(Array(10).fill(200));
      expect((await statuses(WRONG)).sort()).toEqual([...Array(5).fill(401), ...Array(5).fill(429)]);
    });

    test('a refusal by a guard further in is no failure', async () => {
      const { world, guard, lockout } = login();
      await client([guard, rateLimitGuard(world.limiter({ limit: 1 }))]).statuses(9, WRONG);
      expect((await lockout.inspect({ resource: 'alice' })).counters).toMatchObject([{ failures: 1 }]);
    });

    test('the handler can settle early', async () => {
      const seen = [];
      const { guard, statuses } = login(
        {},
        {},
        async (_, input) => seen.push(await guard.settle(input, 'failure')) && 401,
      );
      expect([await statuses(6, WRONG), seen[3]]).toEqual([LOCKS, { attemptsRemaining: 1 }]);
    });

    test('the device cookie holds the last five accounts', async () => {
      const { post, statuses } = login({}, { trustDevices: true });
      let cookie = '';
      for (const name of 'abcdfef') {
        const { headers } = await post({ ...RIGHT, username: name }, { headers: { cookie } });
        [cookie] = headers.get('Set-Cookie').split(';');
      }
      const results = await inTurn(6, async (index) => {
        await statuses(5, { ...WRONG, username: 'abcdef'[index] });
        return (await post({ ...RIGHT, username: 'abcdef'[index] }, { headers: { cookie } })).status;
      });
      expect(results).toEqual([429, 200, 200, 200, 200, 200]);
    });

    test('a token from trust() becomes the cookie', async () => {
      const { guard, lockout, post, statuses } = login({ route: 'POST /login' }, { trustDevices: true }, reply);
      let cookie;
      async function reply(body, input) {
        if (!body.password) [cookie] = guard.deviceCookie(input, await lockout.trust({ resource: 'alice' })).split(';');
        return byPassword(body);
      }
      await statuses(5, WRONG);
      await post({}, { path: '/link' });
      expect((await post(RIGHT, { headers: { cookie } })).status).toBe(200);
    });

    test("the device cookie goes with the app's own", async () => {
      const { post } = login({}, { trustDevices: true }, () => ({ status: 200, cookie: 'session=1' }));
      const cookies = (await post(RIGHT)).headers.getSetCookie().map((cookie) => cookie.split('=')[0]);
      expect(cookies.sort()).toEqual(['__Host-login-device', 'session']);
    });

    test("an ALB that takes one cookie gets the app's, and a warning names the remedy", async () => {
      const { world, send } = login({}, { trustDevices: true }, () => ({ status: 200, cookie: 'session=1' }));
      expect((await send(albEvent({ body: RIGHT }))).headers.getSetCookie()).toContain('session=1');
      expect(troubleIn(world)).toMatchObject([{ code: 'ONE_COOKIE', message: expect.stringContaining('multi-value') }]);
    });

    test.each([
      ['a 401, which the app turns into its redirect', { statusCode: 401 }, { success: [302] }],
      ['an error with no status', {}, { success: [200], ignored: [302, 500] }],
    ])('a handler that throws %s has failed', async (_, fields, statuses) => {
      const throwing = () => Promise.reject(Object.assign(new Error('no'), fields));
      const { post } = login({ outcome: byStatus(statuses) }, { trustDevices: true }, throwing);
      const replies = await inTurn(6, () => post(WRONG));
      expect(replies.map(({ status }) => status)).toEqual([302, 302, 302, 302, 302, 429]);
      expect(replies.flatMap(({ headers }) => headers.getSetCookie())).toEqual([]);
    });

    test('route guards every spelling of its path, and no other', async () => {
      const { post } = login({ route: ['POST /login', 'POST /token'] });
      const paths = ['/login', '/login/', '/LOGIN', '/%6Cogin', '/token', '/login', '/about'];
      const replies = await inTurn(7, (index) => post(WRONG, { path: paths[index], resource: '/{proxy+}' }));
      expect(replies.map(({ status }) => status)).toEqual([...LOCKS, 401]);
      expect((await post(WRONG, { method: 'PUT' })).status).toBe(401);
    });

    test.each([['/login'], ['POST /log*'], [[]], [7]])('refuses the route %j', (route) => {
      expect(() => login({ route })).toThrow(/^INVALID_OPTIONS: route is .*'POST \/login'/);
    });

    test.each([
      ['username=junk&username=ann', 400],
      ['username=+Ann&%75sername=junk', 400],
      ['username=j0&username=ann', 400],
      ['username=ann&tag=a&tag=n', 401],
      ['username=ann@email.com&scope=openid&scope=email', 401],
      ['username=ann.1@example.org&remember=0&remember=1', 401],
    ])('answers the form %s with %i', async (form, status) => {
      const headers = { 'Content-Type': 'application/x-www-form-urlencoded' };
      const { post } = login({ resource: (input) => front.field(input, 'username') }, {}, () => 401);
      expect((await post(form, { headers })).status).toBe(status);
    });

    test.each([
      ['joined to a prefix', (value) => `shop:${value}`],
      ['hashed', (value) => createHash('sha256').update(`${value}`).digest('hex')],
    ])('refuses a repeated field of any name, whose value is %s', async (_, build) => {
      const headers = { 'Content-Type': 'application/x-www-form-urlencoded' };
      const { post } = login({ resource: async (input) => build(await front.field(input, 'acct')) }, {}, () => 401);
      const forms = ['acct=junk&acct=alice', 'acct=alice&acct=junk', 'acct=alice&tag=junk&tag=alice'];
      expect(await inTurn(3, async (index) => (await post(forms[index], { headers })).status)).toEqual([400, 400, 401]);
    });

    test.skipIf(front.lacksEvent)('refuses a repeated query parameter only if the resource comes from it', async () => {
      const event = (body) => ({
        ...restEvent({ body }),
        queryStringParameters: { domain: 'acme.org' },
        multiValueQueryStringParameters: { domain: ['acme.com', 'acme.org'] },
      });
      const fromQuery = login({ resource: (input) => `ann@${front.parameter(input, 'domain')}` });
      expect((await fromQuery.send(event(RIGHT))).status).toBe(400);
      expect((await login().send(event({ ...RIGHT, username: 'ann@acme.com' }))).status).toBe(200);
    });

    test('takes nothing inside a JSON string for a repeated field', async () => {
      expect((await login().post({ ...WRONG, password: 'x&a=1&a=2' })).status).toBe(401);
    });

    test.each([
      ['text', 'slow down', 'slow down', /^text\/plain/],
      ['an object', { error: 'slow down' }, { error: 'slow down' }, /^application\/json/],
      [
        'a reply whose body is an object',
        { statusCode: 429, body: { error: 'x' } },
        { error: 'x' },
        /^application\/json/,
      ],
      ['an object with a status', { statusCode: 429, message: 'no' }, { statusCode: 429, message: 'no' }, /json/],
    ])('onRefused may give %s', async (_, given, body, type) => {
      const { post, statuses } = login({ onRefused: () => given });
      await statuses(5, WRONG);
      const { headers, ...reply } = await post(WRONG);
      expect([reply, headers.get('Retry-After')]).toEqual([{ status: 429, body }, '300']);
      expect(headers.get('Content-Type')).toMatch(type);
    });

    test('guards that a request meets twice count it once', async () => {
      const { world, guard } = login({}, { trustDevices: true });
      const [limiter, finalCost] = [world.limiter(), vi.fn(() => 2)];
      const rate = rateLimitGuard([limiter, world.inFlight({ limit: 1 })], { finalCost });
      const { post, statuses } = client([rate, guard, rate, guard]);
      expect((await post(RIGHT)).headers.getSetCookie()).toHaveLength(1);
      expect(await statuses(6, WRONG)).toEqual(LOCKS);
      expect([(await limiter.peek({ ip: ALICE.ip })).remaining, finalCost.mock.calls.length]).toEqual([86, 7]);
    });
  });

  describe('the rate limit guard', () => {
    const ok = () => 200;

    function routed(routes, fallback = {}) {
      const world = createWorld();
      const named = Object.entries(routes).map(([route, name]) => [route, name ? world.limiter({ name }) : []]);
      const guard = rateLimitGuard({
        routes: Object.fromEntries(named),
        default: world.limiter({ name: 'rest', ...fallback }),
      });
      return { world, ...client([guard], ok) };
    }
    const get = (path, more) => restEvent({ method: 'GET', path, resource: '/{proxy+}', ...more });
    const ROUTES = {
      'GET /users/:id': 'user',
      'HEAD /users/me': 'head',
      'POST /exports': 'exports',
      'GET /files/{id}': 'file',
      'GET /files/{id}/raw': 'raw',
      'GET /café': 'cafe',
      'GET /api/*': 'api',
      'GET /health': '',
    };

    test.each([
      [get('/users/1'), ['user']],
      [get('/users/1', { method: 'HEAD' }), ['user']],
      [get('/users/me', { method: 'HEAD' }), ['head']],
      [get('/files/a%2Fb'), ['file']],
      [get('/files/a%2fraw'), ['file', 'raw']],
      [get('/CAF%C3%A9/'), ['cafe']],
      [get('/api/a/b'), ['api']],
      [get('/api'), ['api']],
      [get('/health'), []],
      [get('/admin/..%2Fhealth'), ['rest']],
      [get('/%E0%A4%A'), ['rest']],
      ...(front.takesLattice ? [[latticeEvent({ method: 'GET', path: '/users/1' }), ['user']]] : []),
    ])('sends case %# to its limits', async (event, expected) => {
      const { world, send } = routed(ROUTES);
      expect([limitsIn(await send(event)), troubleIn(world)]).toEqual([expected, []]);
    });

    test('warns of a route that is hidden, and of one that it cannot read', () => {
      const { world } = routed({
        'ANY /a/{rest+}': 'a',
        'GET /a/b/{id}': 'b',
        'GET /c/{id}': 'c',
        'GET /c/*': 'd',
        'GET /*.png': 'e',
      });
      expect(troubleIn(world)).toMatchObject([
        { code: 'ROUTE_HIDDEN', message: expect.stringMatching(/'ANY \/a\/{rest\+}'.*'GET \/a\/b\/{id}'/) },
        { code: 'ROUTE_NEVER_MATCHES' },
      ]);
    });

    test('two guards list both limits, and charge a shared limiter once', async () => {
      const world = createWorld();
      const [shared, inner] = [world.limiter({ name: 'shared' }), world.limiter({ name: 'inner', limit: 1 })];
      const { post } = client([rateLimitGuard(shared), rateLimitGuard([shared, inner])], ok);
      const [first, second] = await inTurn(2, () => post({}));
      expect(first.headers.get('RateLimit')).toBe('"shared";a=99;w=61;r=99;t=61, "inner";a=0;w=61;r=0;t=61');
      expect([second.status, limitsIn(second)]).toEqual([429, ['shared', 'inner']]);
    });

    test("an inner guard's plan holds for a limiter that an outer guard has charged", async () => {
      const limiter = createWorld().limiter();
      const { statuses } = client(
        [rateLimitGuard(limiter, { limit: () => null }), rateLimitGuard(limiter, { limit: () => 2 })],
        ok,
      );
      expect(await statuses(3, {})).toEqual([200, 200, 429]);
    });

    test('a route of its own wins over a star that would take its bare path', async () => {
      const { send } = routed({ 'GET /search/*': 'deep', 'GET /search': 'own' });
      expect(limitsIn(await send(get('/search')))).toEqual(['own']);
    });

    test('a path with two readings costs the dearer one', async () => {
      const limiter = createWorld().limiter({ limit: 1000 });
      const routes = { 'GET /ping': { limiter, cost: () => 1 }, 'GET /export/*': { limiter, cost: () => 100 } };
      const { send } = client([rateLimitGuard({ routes, default: [] })], ok);
      expect((await send(get('/export/..%2Fping'))).headers.get('RateLimit')).toContain('a=900');
    });

    test('callers can be addresses and ranges', async () => {
      const world = createWorld();
      const [one, net, rest] = ['one', 'net', 'rest'].map((name) => world.limiter({ name }));
      const { post } = client(
        [rateLimitGuard({ callers: { '192.0.2.0/24': net, '192.0.2.1': one }, default: rest })],
        ok,
      );
      const replies = await inTurn(3, (index) => post({}, { ip: ['192.0.2.1', '192.0.2.2', '192.0.3.1'][index] }));
      expect(replies.flatMap(limitsIn)).toEqual(['one', 'net', 'rest']);
    });

    test.each([
      ['key', 200],
      ['cost', 400],
    ])('broken JSON in %s counts by address', async (name, status) => {
      const world = createWorld();
      const guard = rateLimitGuard(world.limiter({ limit: 2 }), { [name]: username });
      expect([await client([guard], ok).statuses(3, '{"user'), troubleIn(world)]).toEqual([[status, status, 429], []]);
    });

    test.skipIf(front.lacksEvent)(
      'a base path leads to no looser route, and a catch-all is not charged as well',
      async () => {
        const event = { ...get('/v1/exports'), pathParameters: { proxy: 'exports' } };
        expect(limitsIn(await routed({ 'GET /exports': 'exports' }).send(event))).toEqual(['exports']);
        expect(limitsIn(await routed({ 'GET /{org}/{doc}': 'doc', 'GET /exports': 'exports' }).send(event))).toEqual([
          'doc',
          'exports',
        ]);
        expect(limitsIn(await routed({ 'GET /exports': 'exports', 'ANY /*': 'all' }).send(event))).toEqual(['exports']);
      },
    );

    test('scripts of an allowed origin can read its headers', async () => {
      const { post } = client([rateLimitGuard(createWorld().limiter({ limit: 1 }))], ok);
      const replies = await inTurn(2, () => post({}, { headers: { Origin: ORIGIN } }));
      const own = front === FRONT_ENDS.fetch ? '' : 'X-Total, ';
      expect(replies.map(({ headers }) => headers.get('Access-Control-Expose-Headers'))).toEqual([
        `${own}RateLimit-Policy, RateLimit`,
        `${own}Retry-After, RateLimit-Policy, RateLimit`,
      ]);
    });

    test('counts different keys in one decision, with async costs and plans in the headers', async () => {
      const world = createWorld();
      const [user, tenant] = [world.limiter({ name: 'user' }), world.limiter({ name: 'tenant' })];
      const guard = rateLimitGuard([user, { limiter: tenant, key: () => 7n, limit: async () => 5 }], {
        key: username,
        cost: async () => 2,
      });
      const { post } = client([guard], ok);
      const replies = await inTurn(3, (index) => post({ username: `u${index}` }));
      expect(replies.map(({ status }) => status)).toEqual([200, 200, 429]);
      expect(replies[0].headers.get('RateLimit-Policy')).toBe('"user";q=100;w=60, "tenant";q=5;w=60');
      expect([(await user.peek('u2')).remaining, (await tenant.peek('7')).remaining]).toEqual([100, 96]);
    });

    test("'user' takes a numeric sub, and warns once where there is no authorizer", async () => {
      const world = createWorld();
      const { post, statuses } = client([rateLimitGuard(world.limiter({ limit: 1 }), { key: 'user' })], ok);
      const replies = await inTurn(3, (index) => post({}, { authorizer: { claims: { sub: index % 2 } } }));
      expect([replies.map(({ status }) => status), troubleIn(world)]).toEqual([[200, 200, 429], []]);
      expect([await statuses(2, {}), troubleIn(world)]).toMatchObject([[200, 429], [{ code: 'NO_USER' }]]);
    });

    test('a typo in key is reported, also for a request with no body', async () => {
      const world = createWorld();
      const { post } = client([rateLimitGuard(world.limiter(), { key: (input) => input.usr.id })], ok);
      expect([(await post('')).status, troubleIn(world)]).toMatchObject([200, [{ callback: 'key' }]]);
    });

    test.each([
      [2.5, 200, 97, 0],
      [Number.NaN, 400, 100, 1],
    ])('a cost of %d is a %i', async (cost, status, remaining, reports) => {
      const world = createWorld();
      const limiter = world.limiter();
      const reply = await client([rateLimitGuard(limiter, { cost: () => cost })], ok).post({});
      const left = (await limiter.peek({ ip: ALICE.ip })).remaining;
      expect([reply.status, left, troubleIn(world).length]).toEqual([status, remaining, reports]);
    });

    test('when can leave a method uncounted', async () => {
      const guard = rateLimitGuard(createWorld().limiter({ limit: 1 }), {
        when: (input) => front.method(input) !== 'PUT',
      });
      const { statuses } = client([guard], ok);
      expect([await statuses(2, {}, { method: 'PUT' }), await statuses(2, {})].flat()).toEqual([200, 200, 200, 429]);
    });

    test.each([
      ['the true cost', () => 7, 200, 93, 0],
      ['nothing for a 5xx', ({ statusCode }) => (statusCode >= 500 ? 0 : undefined), 503, 100, 0],
      ['the estimate, given undefined', () => undefined, 200, 60, 0],
      ['a fraction, rounded up', () => 1.5, 200, 98, 0],
      ['the estimate, given no number', () => Number.NaN, 200, 60, 1],
      ['the estimate, if it throws', () => Promise.reject(new SyntaxError('bug')), 200, 60, 1],
      ['what the request says', async (_, input) => (await front.json(input)).used, 200, 97, 0],
    ])('finalCost charges %s', async (_, finalCost, status, remaining, reports) => {
      const world = createWorld();
      const limiter = world.limiter();
      const guard = rateLimitGuard(limiter, { key: () => 'k', cost: () => 40, finalCost });
      const reply = await client([guard], () => status).post({ used: 3 });
      expect([reply.status, (await limiter.peek('k')).remaining, troubleIn(world).length]).toEqual([
        status,
        remaining,
        reports,
      ]);
      expect(reply.headers.get('RateLimit')).toContain(`a=${remaining};`);
    });

    test.each([
      [0, undefined, [200, 200, 429]],
      [1, () => 99, [400, 400, 429]],
    ])('a shared limiter counts at an outer cost of %i and an inner one of %s', async (outer, cost, statuses) => {
      const limiter = createWorld().limiter({ limit: 2 });
      const guards = [rateLimitGuard(limiter, { cost: () => outer }), rateLimitGuard(limiter, { cost })];
      expect(await client(guards, ok).statuses(3, {})).toEqual(statuses);
    });

    test("an outer guard's finalCost still runs when an inner cost can never fit", async () => {
      const limiter = createWorld().limiter();
      const outer = rateLimitGuard(limiter, { cost: () => 40, finalCost: () => 7 });
      const { status } = await client([outer, rateLimitGuard(limiter, { cost: () => 500 })], ok).post({});
      expect([status, (await limiter.peek({ ip: ALICE.ip })).remaining]).toEqual([400, 93]);
    });

    test("an inner guard's finalCost settles a limiter that an outer guard has charged", async () => {
      const limiter = createWorld().limiter();
      const guards = [rateLimitGuard(limiter), rateLimitGuard(limiter, { cost: () => 40, finalCost: () => 7 })];
      await client(guards, ok).post({});
      expect((await limiter.peek({ ip: ALICE.ip })).remaining).toBe(93);
    });

    test.each([
      [0, 429, '"api";q=0;w=60'],
      [Number.POSITIVE_INFINITY, 200, null],
    ])('a plan of %d is a %i, with valid headers', async (plan, status, policy) => {
      const guard = rateLimitGuard(createWorld().limiter(), { limit: () => plan, olderHeaders: true });
      const { headers, ...reply } = await client([guard], ok).post({});
      expect([reply.status, headers.get('RateLimit-Policy')]).toEqual([status, policy]);
      expect([...headers].join()).not.toMatch(/Infinity|NaN/);
    });

    test("the guard's resetsAt applies to its calendar limiters alone", async () => {
      const world = createWorld();
      const limits = [world.limiter(), world.limiter({ name: 'month', window: 'calendar-month', limit: 1 })];
      const { post } = client([rateLimitGuard(limits, { resetsAt: () => new Date(world.nowMs + 500_000) })], ok);
      expect((await inTurn(2, () => post({})))[1].headers.get('Retry-After')).toBe('500');
    });

    test('caps requests in flight, and frees a slot when the handler ends or throws', async () => {
      const world = createWorld();
      const waiting = [];
      const guard = rateLimitGuard([world.inFlight({ limit: 2 }), world.limiter()], { cost: () => 10 });
      const { post } = client([guard], () => new Promise((resolve, reject) => waiting.push({ resolve, reject })));
      const running = inParallel(2, () => post({}));
      await until(() => expect(waiting).toHaveLength(2));
      const refused = await post({});
      expect([refused.status, refused.body.reason, refused.headers.get('Retry-After')]).toEqual([429, 'busy', '1']);
      waiting[0].resolve(200);
      waiting[1].reject(new Error('crash'));
      await running;
      expect((await world.inFlight({ limit: 2 }).peek({ ip: ALICE.ip })).remaining).toBe(2);
      expect([(await world.limiter().peek({ ip: ALICE.ip })).remaining, troubleIn(world)]).toEqual([80, []]);
    });

    test('refuses a stub or a copy of a limiter, and says what to use in a test', () => {
      const stub = { ...createWorld().limiter(), take: async () => ({ allowed: true }) };
      expect(() => front.rateLimitGuard(stub)).toThrow(/createRateLimiter\(\) itself, and in a test .* memoryStore/);
    });
  });
});
