// Follows the stream that a handler returns under Lambda's response streaming, alone or as a reply's body.
import { Readable } from 'node:stream';
import { type BodyEnd, type BodyReader, followBody, toWebStream } from '../http/followed-body.js';
import { toHeaderLines } from '../http/sources/headers.js';
import { at } from '../http/sources/lookup.js';

/** Returns the same result around a stream that calls `onEnd` when it is over, or undefined if there is no stream. */
export async function followStream(result: unknown, onEnd: (end: BodyEnd) => Promise<unknown>): Promise<unknown> {
  const stream = [result, at(result, 'body')].find((one) => isNodeStream(one) || isWebStream(one));
  if (!stream) return undefined;
  const length = Number(toHeaderLines(at(result, 'headers')).get('content-length') ?? Number.POSITIVE_INFINITY);
  const body = isNodeStream(stream)
    ? toNodeStream(await followBody(readerOf(stream), { onEnd, length }), stream.readableObjectMode)
    : toWebStream(await followBody(stream.getReader(), { onEnd, length }));
  return stream === result ? body : { ...Object(result), body };
}

/** As middy tells, so that streams from the readable-stream package count too. */
function isNodeStream(value: unknown): value is Readable {
  return at(value, '_readableState') !== undefined;
}

function isWebStream(value: unknown): value is ReadableStream {
  return typeof at(value, 'getReader') === 'function';
}

function readerOf(stream: Readable): BodyReader {
  const chunks = stream[Symbol.asyncIterator]();
  return {
    read: () => chunks.next(),
    cancel: () =>
      new Promise((resolve) => (stream.closed ? resolve(undefined) : stream.once('close', resolve).destroy())),
  };
}

function toNodeStream(reader: BodyReader, objectMode: boolean): Readable {
  return new Readable({
    objectMode,
    highWaterMark: 0,
    read() {
      reader.read().then(
        ({ done, value }) => this.push(done ? null : value),
        (error) => this.destroy(error),
      );
    },
    destroy(error, callback) {
      reader.cancel(error).then(() => callback(error), callback);
    },
  });
}
