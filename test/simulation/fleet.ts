// Lambda instances that serve one request at a time, and the table that they share, in virtual time.
import { memoryStore } from '../fixtures/release-v1.js';
import { SECRET, START_MS } from '../support/world.js';

const never = () => new Promise(() => {});

/**
 * `make(options)` builds an instance's limiter. Each key of the table serves its requests in turn.
 * Set `fleet.fault` to a function from a call to one of these:
 *
 * | Fault | The call | Its reply |
 * |---|---|---|
 * | `error`, `hang` | never arrives | is an error, or never comes |
 * | `lostReply`, `noReply` | is applied | is an error, or never comes |
 * | `slowReply` | is applied | takes 600 ms |
 * | `late` | arrives after up to 3 s | follows it |
 * | `twice` | is applied again, as when the SDK resends | is that of the second copy |
 */
export function createFleet(time, make, { serviceMs = 1, skewMs = 0 } = {}) {
  // The first release's store, so every story also shows that no new kind of change is needed.
  const table = memoryStore();
  const freeAtMs = new Map();
  const idle = [];

  async function inTurn(key, work) {
    const id = JSON.stringify(key);
    freeAtMs.set(id, Math.max(time.nowMs, freeAtMs.get(id) ?? 0) + fleet.serviceMs(key));
    await time.sleep(freeAtMs.get(id) - time.nowMs);
    return work();
  }

  async function send(instance, key, change, work) {
    const call = { key, change, instance, sentAtMs: time.nowMs };
    const { request } = instance;
    fleet.calls.push(call);
    // A store never resends an adjustment.
    const drawn = fleet.fault?.(call);
    const fault = drawn === 'twice' && change?.kind === 'adjust' ? undefined : drawn;
    if (fault && request) request.metFault = true;
    if (fault === 'hang') return never();
    await time.sleep(fault === 'late' ? time.between(100, 3000) : time.between(1, 3));
    let result;
    for (let copy = 0; fault !== 'error' && copy < (fault === 'twice' ? 2 : 1); copy++) {
      result = await inTurn(key, work);
      if (result.applied) fleet.applied.push({ key, change, item: result.item });
    }
    if (fault === 'noReply') return never();
    await time.sleep(fault === 'slowReply' ? 600 : 1, instance);
    if (fault === 'error' || fault === 'lostReply') throw new Error(fault);
    return result;
  }

  const fleet = {
    table,
    calls: [],
    applied: [],
    events: [],
    fault: undefined,
    serviceMs: () => serviceMs,
    nowMs: () => START_MS + time.nowMs,
    eventsOf: (type) => fleet.events.filter((event) => event.type === type),

    /** A new instance, outside the pool. */
    instance({ make: makeOwn = make, ...options } = {}) {
      const instance = { skewMs: time.between(0, skewMs) };
      instance.limiter = makeOwn({
        secret: SECRET,
        now: () => fleet.nowMs() + instance.skewMs,
        store: {
          read: (key) => send(instance, key, undefined, () => table.read(key)),
          write: (key, change) => send(instance, key, change, () => table.write(key, change)),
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
      idle.push(instance);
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
 * Gives the fleet one kind of weather. In `calm` and `slow` the store always answers, though in `slow` its keys
 * are at times slower than the deadline. Returns whether that is so.
 */
export function setWeather(time, fleet, weather) {
  const spells = Array.from({ length: 1000 }, () => time.chance(0.35) && time.between(0, 4));
  const spell = () => spells[Math.floor(time.nowMs / 20_000) % spells.length];
  if (weather === 'slow') fleet.serviceMs = (key) => (key.sort !== 'probe' && spell() !== false ? 300 : 2);
  if (weather === 'rough') {
    fleet.fault = () => time.chance(0.08) && time.pick('error', 'hang', 'lostReply', 'noReply', 'late', 'twice');
  }
  if (weather === 'outages') {
    fleet.fault = ({ change }) => ['error', 'hang', 'slowReply', 'lostReply', change && 'error'][spell()];
  }
  return weather === 'calm' || weather === 'slow';
}

export const WEATHERS = ['calm', 'slow', 'rough', 'outages'];

/** Whether more than `most` of the requests' weight lies wholly within some span. */
export function exceeds(requests, most, spanMs, weigh = () => 1) {
  return requests.some(({ startMs }) => {
    const within = requests.filter((other) => other.startMs >= startMs && other.endMs < startMs + spanMs);
    return within.reduce((sum, request) => sum + weigh(request), 0) > most;
  });
}
