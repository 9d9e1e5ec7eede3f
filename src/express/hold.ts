// Express has no hook between a handler's reply and its sending, and Lambda freezes the instance once the reply is out.
// So the calls that would send are held for a moment, while the app is shown a reply that has left.
import type { OutgoingHttpHeader, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Request } from 'express';
import { sizeOf } from '../http/followed-body.js';

/** `flush` is from the compression middleware. */
const SENDING = ['writeHead', 'flushHeaders', 'write', 'flush', 'end', 'destroy'] as const;

export type Sending = (typeof SENDING)[number];

/** Above this, a writer is told to wait. It is far above a stream's own limit, so the real writes will say so too. */
const MAX_HELD_BYTES = 2 ** 20;

interface HeldCall {
  readonly name: Sending;
  readonly send: () => unknown;
}

interface Hold {
  readonly calls: HeldCall[];
  bytes: number;
  /** Resolves once the calls have been made. */
  released?: Promise<void>;
}

// Kept on the reply, since the copy of this package that wrapped Express's layers may be another one.
const HOLDS: unique symbol = Symbol.for('lambda-limiter.holds');

/** A reply with the holds that are under way on it, one for each guard. */
type Held = ServerResponse & { [HOLDS]?: Set<Hold> };

/** Runs `run` at once, or as soon as no guard holds the reply. */
export function afterHolds(res: Held, run: () => void): void {
  const [hold] = res[HOLDS] ?? [];
  if (hold) void hold.released?.then(() => afterHolds(res, run));
  else run();
}

/**
 * Holds the first call for which `beginsHold` is true, and all later ones, until `beforeSending` is done. That gives the
 * function which adds the guard's headers. Returns a function that begins the hold without such a call.
 */
export function holdReply(
  res: Held,
  beginsHold: (name: Sending, args: readonly unknown[]) => boolean,
  beforeSending: () => Promise<() => void>,
): () => void {
  const hold: Hold = { calls: [], bytes: 0 };
  const { writeHead } = res;
  let state: 'waiting' | 'holding' | 'released' = 'waiting';

  function begin(firstCall?: Sending): void {
    if (state !== 'waiting') return;
    state = 'holding';
    // Node would write the head now. Middleware such as express-session sets its headers at that moment.
    const isHeadDue = firstCall !== undefined && firstCall !== 'writeHead' && firstCall !== 'destroy';
    if (isHeadDue && !res.headersSent) res.writeHead(res.statusCode);
    holdsOf(res).add(hold);
    // A bad argument throws only when the call is made at last. Express gets the error as if from the handler.
    hold.released = release(snapshotOf(res)).catch((error: unknown) => (res.req as Request).next?.(error));
  }

  async function release(restore: () => void): Promise<void> {
    const addHeaders = await beforeSending().finally(() => {
      state = 'released';
      holdsOf(res).delete(hold);
    });
    if (!res.headersSent) {
      restore();
      addHeaders();
    }
    const results = hold.calls.splice(0).map(({ send }) => send());
    if (hold.bytes > MAX_HELD_BYTES && !results.includes(false)) res.emit('drain');
  }

  for (const name of SENDING) {
    const original = Reflect.get(res, name);
    if (!original) continue;
    Reflect.set(res, name, (...given: unknown[]): unknown => {
      const isHeld = state === 'holding' || (state === 'waiting' && beginsHold(name, given));
      if (!isHeld) return Reflect.apply(original, res, given);
      // Node throws on these calls. On release nobody could catch that, so they are dropped.
      const isAfterEnd = name !== 'destroy' && hold.calls.some((call) => call.name === 'end');
      const isLateHead = name === 'writeHead' && hold.calls.length > 0;
      // On release Node would ask for the head through `res.writeHead`, where another guard's hold could catch it.
      if (state === 'waiting' && (name === 'write' || name === 'flushHeaders') && !res.headersSent) {
        hold.calls.push({ name: 'writeHead', send: () => writeHead.call(res, res.statusCode) });
      }
      if (!isAfterEnd && !isLateHead) {
        const args = name === 'writeHead' ? withoutHeaders(res, given) : given;
        hold.calls.push({ name, send: () => Reflect.apply(original, res, args) });
      }
      begin(name);
      if (name !== 'write') return res;
      hold.bytes += sizeOf(given[0]);
      return hold.bytes <= MAX_HELD_BYTES;
    });
  }
  return begin;
}

/** From its first hold on, the reply says of held calls what it would say if they had been made. */
function holdsOf(res: Held): Set<Hold> {
  if (res[HOLDS]) return res[HOLDS];
  const holds = new Set<Hold>();
  const isHolding = (names: readonly Sending[]): boolean =>
    [...holds].some(({ calls }) => calls.some(({ name }) => names.includes(name)));
  for (const [property, names] of [
    ['headersSent', ['writeHead', 'flushHeaders', 'write', 'end']],
    ['writableEnded', ['end']],
  ] as const) {
    const get = (): boolean => isHolding(names) || Reflect.get(Object.getPrototypeOf(res), property, res);
    Object.defineProperty(res, property, { get, configurable: true });
  }
  res[HOLDS] = holds;
  return holds;
}

/** A handler that replies twice must not get its second status, length or cookie into the first reply. */
function snapshotOf(res: ServerResponse): () => void {
  const { statusCode, statusMessage } = res;
  const headers = structuredClone({ ...res.getHeaders() });
  return () => {
    Object.assign(res, { statusCode, statusMessage });
    for (const name of new Set([...res.getHeaderNames(), ...Object.keys(headers)])) {
      const value = headers[name];
      if (value === undefined) res.removeHeader(name);
      else if (String(value) !== String(res.getHeader(name))) res.setHeader(name, value);
    }
  };
}

/** Moves the status and headers of a `writeHead` call to the response, where the guard can read and add to them. */
function withoutHeaders(res: ServerResponse, [status, ...rest]: unknown[]): unknown[] {
  res.statusCode = Number(status);
  const headers = rest.find((given) => typeof given === 'object') as OutgoingHttpHeaders | OutgoingHttpHeader[] | null;
  const list = Array.isArray(headers) ? headers : Object.entries(headers ?? {}).flat();
  // A list has names and values in turn, and may repeat a name.
  for (let index = 0; index < list.length; index += 2) res.removeHeader(`${list[index]}`);
  for (let index = 0; index < list.length; index += 2) res.appendHeader(`${list[index]}`, list[index + 1] as string);
  return [status, ...rest.filter((given) => typeof given === 'string')];
}
