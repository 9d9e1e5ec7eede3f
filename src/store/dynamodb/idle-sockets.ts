import type { Agent } from 'node:https';
import type { DynamoDBClient } from '@aws-sdk/client-dynamodb';

/** Well under the 350 s after which a NAT gateway forgets a connection. */
const MAX_IDLE_MS = 30_000;

interface NodeHandler {
  httpHandlerConfigs?(): { readonly httpAgent?: Agent; readonly httpsAgent?: Agent };
}

/** Both clocks, because the steady one may stand still while an instance is frozen. */
interface Moment {
  readonly ms: number;
  readonly tick: number;
}

/**
 * Keeps a client from using a socket that has been idle for long. Such a socket may have died without a word while
 * the instance was frozen, and a call on it would hang. A timer cannot do this, because it is frozen too.
 */
export class IdleSockets {
  /** Since when each agent has been watched. */
  readonly #agents = new Map<Agent, Moment>();
  readonly #freedAt = new WeakMap<object, Moment>();

  constructor(private readonly client: DynamoDBClient) {}

  /** Run it after a call, because the SDK makes its agents during the first. */
  watch(): void {
    const handler = this.client.config?.requestHandler as NodeHandler | undefined;
    const { httpAgent, httpsAgent } = handler?.httpHandlerConfigs?.() ?? {};
    for (const agent of [httpAgent, httpsAgent]) {
      if (!agent?.freeSockets || this.#agents.has(agent)) continue;
      this.#agents.set(agent, thisMoment());
      // Any number of stores may share one client.
      agent.setMaxListeners(0).on('free', (socket: object) => this.#freedAt.set(socket, thisMoment()));
    }
  }

  close(): void {
    const now = thisMoment();
    for (const [agent, watchedSince] of this.#agents) {
      for (const socket of Object.values(agent.freeSockets).flatMap((sockets = []) => sockets)) {
        const { ms, tick } = this.#freedAt.get(socket) ?? watchedSince;
        if (Math.max(now.ms - ms, now.tick - tick) > MAX_IDLE_MS) socket.destroy();
      }
    }
  }
}

function thisMoment(): Moment {
  return { ms: Date.now(), tick: performance.now() };
}
