import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import type { APIGatewayProxyEvent } from 'aws-lambda';
import type { HttpResponse } from '../../http/response.js';
import type { HandlerName } from '../api/routes.js';

export interface Invocation {
  readonly id: number;
  readonly handler: HandlerName;
  readonly event: APIGatewayProxyEvent;
}

/** No response means that the handler threw. */
export type ReplicaMessage = 'ready' | { readonly id: number; readonly response?: HttpResponse };

export interface ReplicaOptions {
  readonly count: number;
  /** The replica's program, and its arguments. */
  readonly command: readonly [string, ...string[]];
  readonly environment: Readonly<Record<string, string>>;
  readonly log: (line: string) => void;
  /** Gets each line that a function prints. */
  readonly onOutput: (line: string, replica: number) => void;
}

interface Replica {
  readonly number: number;
  readonly child: ChildProcess;
  readonly waiting: Map<number, (response?: HttpResponse) => void>;
  /** False if it ended before it could serve. */
  readonly ready: Promise<boolean>;
}

/** Separate processes that share nothing but the table, as Lambda instances do. One that dies is replaced. */
export class Replicas {
  readonly #options: ReplicaOptions;
  readonly #replicas: Replica[];
  #invocations = 0;
  #isStopping = false;

  constructor(options: ReplicaOptions) {
    this.#options = options;
    this.#replicas = Array.from({ length: options.count }, (_, index) => this.#spawn(index + 1));
  }

  get pids(): (number | undefined)[] {
    return this.#replicas.map(({ child }) => child.pid);
  }

  async ready(): Promise<void> {
    const started = await Promise.all(this.#replicas.map(({ ready }) => ready));
    if (started.includes(false)) throw new Error('A replica could not start; its output above says why.');
  }

  async invoke(
    handler: HandlerName,
    event: APIGatewayProxyEvent,
  ): Promise<{ response?: HttpResponse; replica: number }> {
    const id = this.#invocations++;
    const { number, child, waiting, ready } = this.#replicas[id % this.#replicas.length] as Replica;
    await ready;
    const response = await new Promise<HttpResponse | undefined>((resolve) => {
      waiting.set(id, resolve);
      child.send({ id, handler, event } satisfies Invocation, (error) => error && resolve(undefined));
    });
    waiting.delete(id);
    return { response, replica: number };
  }

  async stop(): Promise<void> {
    this.#isStopping = true;
    const running = this.#replicas.filter(({ child }) => child.exitCode === null && child.signalCode === null);
    await Promise.all(running.map(({ child }) => child.kill() && once(child, 'exit')));
  }

  #spawn(number: number): Replica {
    const { command, environment, log, onOutput } = this.#options;
    const [program, ...args] = command;
    const child = fork(program, args, { env: environment, execArgv: [], silent: true });
    for (const input of [child.stdout, child.stderr]) {
      if (input) createInterface({ input }).on('line', (line) => onOutput(line, number));
    }
    const waiting: Replica['waiting'] = new Map();
    let hasServed = false;
    const ready = new Promise<boolean>((resolve) => {
      child.on('message', (message: ReplicaMessage) => {
        hasServed = true;
        if (message === 'ready') resolve(true);
        else waiting.get(message.id)?.(message.response);
      });
      child.on('exit', (code, signal) => {
        resolve(false);
        for (const abandon of waiting.values()) abandon();
        // One that failed while loading would only fail again.
        if (this.#isStopping || !(hasServed || signal)) return;
        this.#replicas[number - 1] = this.#spawn(number);
        log(`replica ${number} ended (${signal ?? code}) and is back as pid ${this.pids[number - 1]}`);
      });
    });
    return { number, child, waiting, ready };
  }
}
