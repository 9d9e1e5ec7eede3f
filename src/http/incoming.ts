import type { Body, ClientRequest } from './request.js';
import type { SharedState } from './shared-state.js';

/** Which value of a repeated field to keep. */
export type Side = 'first' | 'last';

/** A request as it would be if each of its repeated fields had one value. What is absent stays as it was. */
export interface Reading {
  readonly side: Side;
  /** Without its question mark. */
  readonly query?: string;
  readonly body?: string | object;
  /** Present if the body is a multipart form, which has a new boundary. */
  readonly contentType?: string;
}

/** What a front end gives a guard. `Input` is what the user's callbacks get, such as an event or a `Request`. */
export interface Incoming<Input> {
  readonly request: ClientRequest;
  readonly shared: SharedState;
  /** What the handler has in hand. */
  readonly original: Input;
  /** The same for a callback, which may need a copy. */
  input(): Input;
  /** Runs a callback on another reading of the request. */
  inReading<T>(reading: Reading, run: (input: Input) => Promise<T>): Promise<T>;
  /** Whether a callback can have seen the body. */
  hasReadBody(): boolean;
  /** Throws if the body is used up. */
  body(): Promise<Body>;
  /** Keeps the body readable for a callback that runs after the handler. */
  keepBody?(): void;
}
