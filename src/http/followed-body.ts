// A request ends when its handler has replied and the body has ended, failed or been cancelled. Only then is its slot
// freed and its cost settled. The end of the body reaches the client after that, because Lambda freezes there.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { endsWithin } from '../base/timeout.js';

/** A body that ends within this many chunks and bytes, and with no waiting, was complete when the handler returned. */
const CHUNKS_READ_AHEAD = 16;
const BYTES_READ_AHEAD = 2 ** 20;

/** Time for a cancelled source to wind up, and to record what it has used. */
const CANCEL_PATIENCE_MS = 100;

export interface Read {
  readonly done?: boolean;
  readonly value?: unknown;
}

/** A web stream's reader has this shape. */
export interface BodyReader {
  read(): Promise<Read>;
  cancel(reason?: unknown): Promise<unknown>;
}

export interface BodyEnd {
  readonly error?: unknown;
  readonly aborted?: true;
}

interface Following {
  /** Ends the request. It is called once, and nothing that tells the client of the end is passed on before it is done. */
  onEnd(end: BodyEnd): Promise<unknown>;
  /** Is shown each chunk as it is read from the source. */
  onChunk?(chunk: unknown): void;
  /** The reply's Content-Length. With one, the last byte is the end as far as the client can tell. */
  readonly length?: number;
  /** Aborted when the client leaves. A server may then neither read the body nor cancel it. */
  readonly hangUp?: AbortSignal;
}

/** Returns a reader of the same chunks. If the body is already complete, the request has ended by then. */
export async function followBody(source: BodyReader, following: Following): Promise<BodyReader> {
  const { onEnd, onChunk, length = Number.POSITIVE_INFINITY, hangUp } = following;
  let bytes = 0;
  let ending: Promise<unknown> | undefined;

  async function readSource(): Promise<Read> {
    const read = await source.read();
    if (read.done) return read;
    bytes += sizeOf(read.value);
    onChunk?.(read.value);
    return read;
  }

  function end(how: () => Promise<unknown>): Promise<unknown> {
    hangUp?.removeEventListener('abort', onHangUp);
    ending ??= how();
    return ending;
  }

  function cancel(reason?: unknown): Promise<unknown> {
    const cancelling = source.cancel(reason).catch(() => {});
    return end(() => endsWithin(CANCEL_PATIENCE_MS, cancelling).then(() => onEnd({ aborted: true })));
  }

  function onHangUp(): void {
    void cancel(hangUp?.reason);
  }

  const { reads, isComplete } = await readAhead(readSource, () => bytes);
  if (isComplete) await end(() => onEnd({}));
  else if (hangUp?.aborted) await cancel(hangUp.reason);
  else hangUp?.addEventListener('abort', onHangUp);

  async function read(): Promise<Read> {
    try {
      const next = await (reads.shift() ?? readSource());
      // The source gets a turn in which to end, so that `finalCost` sees what it does after its last chunk.
      if (!next.done && bytes >= length && reads.length === 0)
        reads.push(...(await readAhead(readSource, () => 0)).reads);
      if (next.done || bytes >= length) await end(() => onEnd({}));
      return next;
    } catch (error) {
      await end(() => onEnd({ error }));
      throw error;
    }
  }
  return { read, cancel };
}

/** Starts reads for as long as each is answered at once. On Node 24 a Blob takes up to two turns of the event loop. */
async function readAhead(
  read: () => Promise<Read>,
  bytesRead: () => number,
): Promise<{ readonly reads: Promise<Read>[]; readonly isComplete: boolean }> {
  const reads: Promise<Read>[] = [];
  // The second read is always made, because a text of any size is one chunk.
  while (reads.length < 2 || (reads.length < CHUNKS_READ_AHEAD && bytesRead() < BYTES_READ_AHEAD)) {
    const next = read();
    reads.push(next);
    const twoTurns = nextTurn().then(() => nextTurn(undefined));
    const answer = await Promise.race([next.catch(() => undefined), twoTurns]);
    if (!answer || answer.done) return { reads, isComplete: answer !== undefined };
  }
  return { reads, isComplete: false };
}

export function toWebStream(reader: BodyReader): ReadableStream {
  let isCancelled = false;
  return new ReadableStream(
    {
      async pull(stream) {
        const { done, value } = await reader.read();
        if (isCancelled) return;
        if (done) stream.close();
        else stream.enqueue(value);
      },
      async cancel(reason) {
        isCancelled = true;
        await reader.cancel(reason);
      },
    },
    { highWaterMark: 0 },
  );
}

export function sizeOf(chunk: unknown): number {
  return typeof chunk === 'string' || chunk instanceof Uint8Array ? Buffer.byteLength(chunk) : 0;
}
