import type { OutgoingHttpHeader, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Request } from 'express';

const SENDING = ['writeHead', 'flushHeaders', 'write', 'end'] as const;

type Sending = (typeof SENDING)[number];

/** `'start'` is the first call that would send anything, and `'end'` is `res.end`. */
export type Moment = 'start' | 'end';

// Kept on the reply, since the copy of this package that wrapped Express's layers may be another one.
const HOLDS: unique symbol = Symbol.for('lambda-limiter.holds');

/** A reply with the holds that are under way on it, one for each guard. */
type Held = ServerResponse & { [HOLDS]?: Set<Promise<void>> };

/** Runs `run` at once, or as soon as no guard holds the reply. */
export function afterHolds(res: Held, run: () => void): void {
  const [hold] = res[HOLDS] ?? [];
  if (hold) hold.then(() => afterHolds(res, run));
  else run();
}

/**
 * Keeps the reply from leaving, from that moment until `beforeSending` is done. Express has no hook for that, and
 * Lambda freezes the instance as soon as the reply is out. `beforeSending` gives the function that adds its headers.
 */
export function holdReply(res: ServerResponse, moment: Moment, beforeSending: () => Promise<() => void>): void {
  let state: 'waiting' | 'holding' | 'released' = 'waiting';
  const held: { readonly name: Sending; readonly send: () => unknown }[] = [];

  async function holdAndRelease(): Promise<void> {
    state = 'holding';
    const restore = snapshotOf(res);
    // The app believes that it has replied, and must not be led to reply again.
    Object.defineProperty(res, 'headersSent', { value: true, configurable: true });
    const addHeaders = await beforeSending().finally(() => Reflect.deleteProperty(res, 'headersSent'));
    state = 'released';
    if (!hasSentHeaders(res)) {
      restore();
      addHeaders();
    }
    for (const { send } of held) send();
  }

  for (const name of SENDING) {
    const original = res[name];
    Reflect.set(res, name, (...given: unknown[]): unknown => {
      const isHeld = state === 'holding' || (state === 'waiting' && (moment === 'start' || name === 'end'));
      if (!isHeld) return Reflect.apply(original, res, given);
      // Node throws on these calls. On release nobody could catch that, so they are dropped.
      const isAfterEnd = held.some((call) => call.name === 'end');
      const isLateHead = name === 'writeHead' && held.length > 0;
      if (!isAfterEnd && !isLateHead) {
        const args = name === 'writeHead' ? withoutHeaders(res, given) : given;
        held.push({ name, send: () => Reflect.apply(original, res, args) });
      }
      if (state === 'waiting') keepTrack(res, holdAndRelease());
      // A writer is never told to wait, since middleware such as compression would swallow the 'drain' that it needs.
      return name === 'write' ? true : res;
    });
  }
}

function keepTrack(res: Held, holding: Promise<void>): void {
  const underWay = res[HOLDS] ?? new Set();
  const hold = holding
    // A bad argument throws only when the call is made at last. Express gets the error as if from the handler.
    .catch((error: unknown) => (res.req as Request).next?.(error))
    .finally(() => underWay.delete(hold));
  res[HOLDS] = underWay.add(hold);
}

/** Asks Node, since `res.headersSent` is also true while a reply is held. */
function hasSentHeaders(res: ServerResponse): boolean {
  return Reflect.get(Object.getPrototypeOf(res), 'headersSent', res);
}

/** A handler that replies twice must not get its second status, length or cookie into the first reply. */
function snapshotOf(res: ServerResponse): () => void {
  const { statusCode } = res;
  const headers = structuredClone({ ...res.getHeaders() });
  return () => {
    res.statusCode = statusCode;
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
