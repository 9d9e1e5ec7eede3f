// Runs the functions that the user gave a guard, and reports their errors.
import type { Report } from '../base/events.js';
import type { Incoming } from './incoming.js';
import { statusIn } from './sources/lookup.js';

/** What a client is told whose broken JSON made a callback throw. */
export const UNREADABLE = 'the request cannot be read; send well-formed JSON.';

/** These run after the handler, which has accepted the request. */
const LATE_CALLBACKS = ['outcome', 'onLocked', 'finalCost'];

/** An error is reported, and thrown on. Its message is never logged, because it may quote a password. */
export async function runCallback<Input, T>(
  name: string,
  run: (input: Input) => T,
  incoming: Incoming<Input>,
  report: Report,
): Promise<Awaited<T>> {
  try {
    return await run(incoming.input());
  } catch (error) {
    // Broken JSON is the client's doing, and an HTTP error below 500 is thrown on purpose.
    const isClientsFault = error instanceof SyntaxError || (statusIn(error) ?? 500) < 500;
    if (LATE_CALLBACKS.includes(name) || !isClientsFault) {
      const remedy = await incoming.body().then(
        () => 'handle that case in the function',
        () => 'if it reads the body, put the guard before whatever reads the body',
      );
      report({
        type: 'callback-failed',
        callback: name,
        message: `The guard's ${name} threw ${describe(error)}; ${remedy}.`,
      });
    }
    throw error;
  }
}

/** Whether the request may have lacked what the callback looked for. A failed fetch() has a cause of another class. */
export function isBadRead(error: unknown): boolean {
  if (error instanceof TypeError) return !error.cause || error.cause instanceof TypeError;
  return error instanceof SyntaxError;
}

/** The error's class, and the innermost place in the app's own code. */
function describe(error: unknown): string {
  if (!(error instanceof Error)) return `a value of type ${typeof error}`;
  const frames = String(error.stack).replace(error.message, '').split('\n');
  const places = frames.flatMap((frame) => /^ {4}at (?:.* \(|async )?([^()]+:\d+:\d+)\)?$/.exec(frame)?.[1] ?? []);
  const place = places.find((one) => !one.startsWith('node:') && !one.includes('node_modules')) ?? places[0];
  return place ? `${error.constructor.name} at ${place}` : error.constructor.name;
}
