// Virtual time and seeded chance. While `simulate` runs, it owns setTimeout, performance.now and Math.random.
import { setImmediate as flushPromises } from 'node:timers/promises';

export function seededRandom(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    let bits = Math.imul(state ^ (state >>> 15), state | 1);
    bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
    return ((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32;
  };
}

/** Runs `story(time)` to its end and returns its result. An error from it names the seed. */
export async function simulate(seed, story) {
  const random = seededRandom(seed);
  /** Latest first, so that the next one is popped. */
  const timers = [];
  /** Whose code is running. A timer belongs to the instance that set it, and waits while that is frozen. */
  let running;

  function schedule(run, delayMs = 0, owner = running) {
    const timer = { run, owner, atMs: time.nowMs + Math.max(0, delayMs) };
    let [low, high] = [0, timers.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (timers[middle].atMs > timer.atMs) low = middle + 1;
      else high = middle;
    }
    timers.splice(low, 0, timer);
    return timer;
  }

  const time = {
    nowMs: 0,
    chance: (probability) => random() < probability,
    between: (low, high) => low + Math.floor(random() * (high - low + 1)),
    pick: (...choices) => choices[Math.floor(random() * choices.length)],
    /** What follows the sleep runs as `owner`, which by default is nobody. */
    sleep: (ms, owner = null) => new Promise((resolve) => schedule(resolve, ms, owner)),
    freeze(owner) {
      owner.held = [];
    },
    thaw(owner) {
      for (const timer of owner.held ?? []) schedule(() => timer.run?.(), 0, owner);
      owner.held = undefined;
    },
  };

  function cancel(timer) {
    if (timer) timer.run = undefined;
  }

  const real = { setTimeout, clearTimeout };
  const realRandom = Math.random;
  Object.assign(globalThis, { setTimeout: schedule, clearTimeout: cancel });
  Math.random = random;
  performance.now = () => time.nowMs;
  try {
    let isOver = false;
    const ended = story(time).finally(() => (isOver = true));
    ended.catch(() => {});
    await flushPromises();
    while (!isOver) {
      const timer = timers.pop();
      if (!timer) throw new Error('The story waits for something that will never happen.');
      if (!timer.run) continue;
      time.nowMs = timer.atMs;
      running = timer.owner;
      if (running?.held) running.held.push(timer);
      else timer.run();
      await flushPromises();
    }
    return await ended;
  } catch (error) {
    throw Object.assign(error, { message: `Seed ${seed}: ${error.message}` });
  } finally {
    Object.assign(globalThis, real);
    Math.random = realRandom;
    delete performance.now;
  }
}
