const CLONES: unique symbol = Symbol.for('lambda-limiter.clones');

/** On Node 20.19.3 and 22.17.1, collecting a clone cancels the original's body. So the original keeps its clones. */
export function cloneOf<Message extends { clone(): unknown }>(original: Message): Message {
  const clone = original.clone() as Message;
  Reflect.set(original, CLONES, { clone, earlier: Reflect.get(original, CLONES) });
  return clone;
}

/** Lets any number of callbacks read a request's body, and leaves it for the handler. It is copied on first use. */
export class SpareBody {
  #clone: Request | undefined;
  #bytes: Promise<ArrayBuffer> | undefined;

  constructor(private readonly original: Request) {}

  get wasRead(): boolean {
    return this.#bytes !== undefined;
  }

  /** For a callback that runs after the handler, which may have used up the original by then. */
  setAside(): void {
    if (this.#canCopy()) this.#clone ??= cloneOf(this.original);
  }

  /** A request of the caller's own to read. */
  copy(): Request {
    if (!this.#clone && !this.#canCopy()) return this.original;
    const pull = async (stream: ReadableStreamDefaultController<Uint8Array>): Promise<void> => {
      stream.enqueue(new Uint8Array((await this.#read()).slice(0)));
      stream.close();
    };
    const body = new ReadableStream({ pull }, { highWaterMark: 0 });
    const { url, method, headers, signal } = this.original;
    return new Request(url, { method, headers, signal, body, duplex: 'half' });
  }

  /** Throws if something else has used up the body. */
  async text(): Promise<string> {
    return new TextDecoder().decode(await this.#read());
  }

  #read(): Promise<ArrayBuffer> {
    this.#clone ??= cloneOf(this.original);
    this.#bytes ??= this.#clone.arrayBuffer();
    return this.#bytes;
  }

  #canCopy(): boolean {
    const { body, bodyUsed, method } = this.original;
    return body !== null && !body.locked && !bodyUsed && method !== 'GET' && method !== 'HEAD';
  }
}
