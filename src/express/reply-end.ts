// Finds the moment at which an Express request is over. `res` only has events, so this is `followBody` for those.
import type { ServerResponse } from 'node:http';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Request, Response } from 'express';
import { sizeOf } from '../http/followed-body.js';
import type { Admitted } from '../http/guard.js';
import { failedWith, type Reply } from '../http/outcome.js';
import { holdReply, type Sending } from './hold.js';
import { watchLayers } from './layers.js';

/** Calls `admitted.finish` when it is due. `decorate` adds the guard's headers and cookie, if the head has not left. */
export function finishWithReply(
  req: Request,
  res: Response,
  admitted: Admitted,
  decorate: (cookie?: string) => void,
): void {
  const waitsForBody = admitted.finishesAt === 'end';
  let error: unknown;
  /** The handler has begun its reply, or has failed. Until then it is still at work, whatever the client does. */
  let hasReplied = res.headersSent;
  /** The connection closed before the app ended the reply or gave it up. */
  let hasClientLeft = isClosed(res);
  /** The latest handler has ended without a reply, or waits only for the client to leave. */
  let isHandlerIdle = false;
  let handlersStarted = 0;
  let bytesWritten = 0;

  async function finish(): Promise<() => void> {
    const aborted = hasClientLeft;
    const reply: Reply =
      error === undefined ? { statusCode: res.statusCode, response: res, aborted } : failedWith(error, aborted);
    // After a hang-up or the last byte, the app's own listeners get a turn in which to record what was used.
    if (waitsForBody && !res.writableEnded) await nextTurn();
    const cookie = await admitted.finish(reply);
    return () => decorate(cookie);
  }

  function endsRequest(name: Sending, [first]: readonly unknown[]): boolean {
    if (name === 'flush') return false;
    hasClientLeft ||= isClosed(res);
    hasReplied = true;
    // Before the head has left, the status is only Node's default of 200.
    if (name === 'destroy')
      error ??= first ?? (res.headersSent ? undefined : new Error('The handler gave no response.'));
    if (name === 'write') bytesWritten += sizeOf(first);
    const isLastByte = name === 'write' && bytesWritten >= Number(res.getHeader('Content-Length'));
    return !waitsForBody || hasClientLeft || isLastByte || name === 'end' || name === 'destroy';
  }

  const finishNow = holdReply(res, endsRequest, finish);

  function noteReply(): void {
    hasReplied = true;
    if (hasClientLeft) finishNow();
  }

  function noteClose(): void {
    hasClientLeft = true;
    // An attempt whose client has gone is a failure whatever the reply would have been.
    if (hasReplied || isHandlerIdle || !waitsForBody) finishNow();
  }

  if (hasClientLeft) noteClose();
  res.once('close', noteClose);
  res.once('pipe', noteReply);
  // A generator or a web stream sends no 'pipe' event, but whatever pumps it listens for 'drain'.
  res.on('newListener', (event) => event === 'drain' && noteReply());
  watchLayers(req, { onError: noteError, onHandler: noteHandler });

  function noteError(thrown: unknown): void {
    error ??= thrown;
    hasClientLeft ||= isClosed(res);
    // Once the head has left, Express answers an error by closing the connection.
    if (res.headersSent || hasClientLeft) finishNow();
    hasReplied = true;
  }

  function noteHandler(): () => void {
    const number = ++handlersStarted;
    isHandlerIdle = false;
    return () => {
      // A handler that a later one has followed has only passed the request on.
      if (number !== handlersStarted) return;
      isHandlerIdle = true;
      if (hasClientLeft) finishNow();
    };
  }
}

function isClosed(res: ServerResponse): boolean {
  return res.destroyed || res.socket?.destroyed === true;
}
