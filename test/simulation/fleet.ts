// Lambda instances, and the table that they share, in virtual time. An instance is frozen whenever it has no work.
import { memoryStore } from '../../src/index.js';
import { SECRET, START_MS } from '../support/world.js';

const never = () => new Promise(() => {});

/** A call has to spend this long in a running process before it is on its way. */
const LEAVING_MS = 2;

/**
 * `make(options)` builds an instance's limiter. Each key of the table serves its requests in turn. With the chance
 * `retiring`, an instance that `serve` has used is never thawed again.
 * Set `fleet.fault` to a function from a call to one of these, or to an error for the store to throw:
 *
 * | Fault | The call | Its reply |
 * |---|---|---|
 * | `error`, `hang` | never arrives | is an error, or never comes |
 * | `lostReply`, `noReply` | is applied | is an error, or never comes |
 * | `{ replyMs }` | is applied | takes that long |
 * | `{ arrivalMs }` | takes that long, so later calls overtake it | follows it |
 * | `twice` | is applied again, as when the SDK resends | is that of the second copy |
 * | `echo` | is resent, and the first copy arrives up to 3 s after the second | is that of the second copy |
 */
export function createFleet(time, make, { serviceMs = 1, skewMs = 0, retiring = 0 } = {}) {
  const table = memoryStore();
  const freeAtMs = new Map();
  const idle = [];
  const underWay = new Set();
  const authors = new Map();

  async function arrive(call, work, afterMs) {
    const { key, change } = call;
    const id = JSON.stringify(key);
    await time.sleep(afterMs);
    freeAtMs.set(id, Math.max(time.nowMs, freeAtMs.get(id) ?? 0) + fleet.serviceMs(key));
    await time.sleep(freeAtMs.get(id) - time.nowMs);
    const before = change && (await table.read(key));
    const result = await work();
    if (change) fleet.arrivals.push({ ...call, id, before, ...result });
    return result;
  }

  function travel(...args) {
    const journey = arrive(...args).finally(() => underWay.delete(journey));
    underWay.add(journey);
    return journey;
  }

  async function send(instance, key, change, work, signal) {
    const { request } = instance;
    const call = { key, change, instance, request, sentAtMs: time.nowMs };
    fleet.calls.push(call);
    // A charge may carry the units of earlier requests, which were admitted from memory.
    const isCharge = change?.kind === 'spend' && change.ifAtMost === undefined;
    if (change?.receipt && !authors.has(change.receipt)) authors.set(change.receipt, isCharge ? 'nobody' : request);
    const fault = fleet.fault?.(call);
    if (fault && request) request.metFault = true;
    if (fault === 'hang') return never();
    await time.sleep(LEAVING_MS, instance);
    signal?.throwIfAborted();
    if (fault instanceof Error) throw fault;
    if (fault === 'error') throw new Error(fault);

    if (fault === 'echo') travel(call, work, time.between(10, 3000));
    if (fault === 'twice') await travel(call, work, 0);
    const result = await travel(call, work, fault?.arrivalMs ?? time.between(0, 1));
    if (fault === 'noReply') return never();
    await time.sleep(fault?.replyMs ?? 1, instance);
    if (fault === 'lostReply') throw new Error(fault);
    return change && ['echo', 'twice'].includes(fault) ? { ...result, wasResent: true } : result;
  }

  const fleet = {
    table,
    calls: [],
    /** Every copy of a write that reached the table, with the item `before` and the `item` after. */
    arrivals: [],
    events: [],
    fault: undefined,
    serviceMs: () => serviceMs,
    nowMs: () => START_MS + time.nowMs,
    eventsOf: (type) => fleet.events.filter((event) => event.type === type),

    /** The request that first sent a write with this one's receipt. */
    authorOf: ({ receipt }) => authors.get(receipt),

    /** Waits until the table has had every call that is on its way. */
    async drain() {
      while (underWay.size > 0) await Promise.all(underWay);
    },

    /** A new instance, outside the pool. */
    instance({ make: makeOwn = make, ...options } = {}) {
      const instance = { skewMs: time.between(0, skewMs) };
      instance.limiter = makeOwn({
        secret: SECRET,
        now: () => fleet.nowMs() + instance.skewMs,
        store: {
          read: (key, signal) => send(instance, key, undefined, () => table.read(key), signal),
          write: (key, change, signal) => send(instance, key, change, () => table.write(key, change), signal),
          list: (partition) => send(instance, { partition }, undefined, () => table.list(partition)),
          remove: (key) => send(instance, key, undefined, () => table.remove(key).then(() => ({}))),
        },
        onEvent(event) {
          fleet.events.push(event);
          if (event.degraded && instance.request) instance.request.degraded = true;
        },
        ...options,
      });
      return instance;
    },

    /** Runs `work(limiter, pause)` as one request, and freezes the instance afterwards. */
    async on(instance, work) {
      const request = { instance, startMs: time.nowMs };
      instance.request = request;
      time.thaw(instance);
      const pause = (ms) => time.sleep(ms, instance);
      await pause(0);
      const result = await work(instance.limiter, pause);
      time.freeze(instance);
      return Object.assign(request, result, { endMs: time.nowMs });
    },

    /** The same, on any idle instance, or on a new one if all are busy. */
    async serve(work) {
      const [instance = fleet.instance()] = idle.splice(time.between(0, idle.length - 1), 1);
      const request = await fleet.on(instance, work);
      if (!time.chance(retiring)) idle.push(instance);
      return request;
    },
  };
  return fleet;
}

/** A request's work: one whole attempt, whose password check takes 50 ms. */
export const signIn = (outcome, request) => async (lockout, pause) => {
  const begun = await lockout.begin(request);
  if (!begun.allowed) return { ...begun, outcome };
  await pause(50);
  return { allowed: true, outcome, ...(await begun.settle(outcome)) };
};

/**
 * Gives the fleet one kind of weather. Returns whether the store always `answers`, if at times slower than the
 * deadline, and whether it `appliesAll` the writes that are sent.
 */
export function setWeather(time, fleet, weather) {
  const spells = Array.from({ length: 1000 }, () => time.chance(0.35) && time.between(0, 4));
  const spell = () => spells[Math.floor(time.nowMs / 20_000) % spells.length];
  const delay = () => time.pick({ arrivalMs: time.between(100, 3000) }, { replyMs: time.between(100, 3000) });
  if (weather === 'slow') fleet.serviceMs = (key) => (key.sort !== 'probe' && spell() !== false ? 300 : 2);
  if (weather === 'disorder') {
    fleet.fault = () => time.chance(0.3) && time.pick(delay(), delay(), 'lostReply', 'noReply', 'twice', 'echo');
  }
  if (weather === 'rough') {
    fleet.fault = () => time.chance(0.08) && time.pick('error', 'hang', 'lostReply', 'noReply', delay(), 'twice');
  }
  if (weather === 'outages') {
    fleet.fault = ({ change }) => ['error', 'hang', { replyMs: 600 }, 'lostReply', change && 'error'][spell()];
  }
  const answers = weather === 'calm' || weather === 'slow';
  return { answers, appliesAll: answers || weather === 'disorder' };
}

export const WEATHERS = ['calm', 'slow', 'disorder', 'rough', 'outages'];

/** Whether more than `most` of the requests' weight lies wholly within some span. */
export function exceeds(requests, most, spanMs, weigh = () => 1) {
  return requests.some(({ startMs }) => {
    const within = requests.filter((other) => other.startMs >= startMs && other.endMs < startMs + spanMs);
    return within.reduce((sum, request) => sum + weigh(request), 0) > most;
  });
}
