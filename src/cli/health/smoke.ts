// The acceptance test of a deployment. It locks a made-up account through the API, and compares with the table.
import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { messageOf } from '../../base/errors.js';
import { isRecord } from '../../base/validate.js';
import type { Deployment } from '../common/deployment.js';
import { CliError, toCliError } from '../common/failures.js';
import { lockoutOf } from '../common/limiters.js';
import { checkTtl } from './doctor.js';

/** Keeps a run within the address's rate limit. */
const MAX_LIMIT = 25;
const EXTRA_GUESSES = 10;
const UNLOCK_TRIES = 10;

export interface Finding {
  readonly name: string;
  /** `'not needed'` is for a check that means nothing here, and `'not checked'` for one that could not be made. */
  readonly result: 'passed' | 'FAILED' | 'not checked' | 'not needed';
  readonly detail: string;
}

type Verdict = Omit<Finding, 'name'>;

interface Reply {
  readonly status: number;
  readonly body: Readonly<Record<string, unknown>>;
  readonly retryAfter: number;
}

/** Thrown where a check cannot be made, which says nothing against the deployment. */
class CannotCheck extends Error {}

export class SmokeTest {
  readonly #username = `smoke-${randomUUID()}@example.invalid`;
  /** Every guess sends the same one, so a run adds one failure by address. If absent, each makes its own. */
  #password: string | undefined = randomUUID();
  /** How many guesses reached the password check. */
  #checked = 0;
  #isLocked = false;

  /** `findDeployment` throws if the deployment cannot be found, or there are no credentials. */
  constructor(
    private readonly url: string,
    private readonly findDeployment: () => Promise<Deployment>,
  ) {}

  async *run(): AsyncIterable<Finding> {
    const lookup = this.findDeployment().catch((error: unknown) => new CannotCheck(toCliError(error).message));
    async function found(): Promise<Deployment> {
      const result = await lookup;
      if (result instanceof CannotCheck) throw result;
      return result;
    }
    yield await finding('limit', () => this.#checkLimit());
    yield await finding('table', async () => this.#checkTable(await found()));
    yield await finding('unlock', async () => this.#checkUnlock(await found()));
    yield await finding('ttl', async () => {
      const deployment = await found();
      return { result: deployment.isLocal ? 'not needed' : 'passed', detail: await checkTtl(deployment) };
    });
  }

  async #checkLimit(): Promise<Verdict> {
    const first = await this.#guess();
    if (first.body.reason === 'challenge') throw new CannotCheck('The API asks for a CAPTCHA on every attempt.');
    if (first.status !== 401) throw unexpected(first);
    const limit = Number(first.body.attemptsRemaining) + 1;
    if (Number.isNaN(limit)) throw new CliError("No rule is enforced that would ever lock; see 'policy get'.");
    if (limit > MAX_LIMIT) {
      throw new CannotCheck(
        `The limit is ${limit} guesses, and a run can check up to ${MAX_LIMIT}; lower it for the run.`,
      );
    }
    await this.#findOutAboutRepeats(limit);
    const parallel = limit + EXTRA_GUESSES;
    const replies = await Promise.all(Array.from({ length: parallel }, () => this.#guess()));
    const strange = replies.find(({ status }) => status !== 401 && status !== 429);
    if (strange) throw unexpected(strange);
    // A guess that heard "busy" on a slow store has left its place to a later one.
    let last = await this.#guess();
    for (let more = 0; more < limit + EXTRA_GUESSES && this.#checked <= limit; more++) {
      if (last.body.reason === 'busy') await setTimeout(1000);
      else if (last.status !== 401) break;
      last = await this.#guess();
    }
    this.#isLocked = last.body.reason === 'locked';
    if (this.#checked > limit) {
      const remedy = "look for 'degraded' in the function's log";
      const problem = `${this.#checked} guesses were checked under a limit of ${limit}`;
      throw new CliError(`${problem}, so the instances do not share one count; ${remedy}.`);
    }
    if (!this.#isLocked || !(last.retryAfter >= 1)) throw unexpected(last);
    if (this.#checked < limit) {
      throw new CliError(
        `The lock came after ${this.#checked} of ${limit} guesses; raise storeTimeoutMs if the table is slow.`,
      );
    }
    return passed(`Exactly ${limit} guesses were checked, though ${parallel} came in parallel. Then came the lock.`);
  }

  /** A rule that is `distinct` counts a repeated password once, so it needs a new one for each guess. */
  async #findOutAboutRepeats(limit: number): Promise<void> {
    // A low limit has no guess to spare for this, and new passwords then cost little.
    if (limit <= 3) {
      this.#password = undefined;
      return;
    }
    const { status, body } = await this.#guess();
    if (status !== 401 || body.attemptsRemaining !== limit - 1) return;
    // The attempts left are the same, so the rule did not count this repeat.
    this.#checked -= 1;
    this.#password = undefined;
  }

  async #checkTable(deployment: Deployment): Promise<Verdict> {
    if (this.#checked === 0) throw new CannotCheck('No guess was counted that could be looked for.');
    const { counters } = await (await lockoutOf(deployment, undefined)).inspect({ resource: this.#username });
    const stored = Math.max(0, ...counters.map(({ failures }) => failures));
    if (stored === this.#checked) return passed(`All ${stored} failures are in ${deployment.tableName}.`);
    const problem = `${deployment.tableName} has ${stored} of the ${this.#checked} failures`;
    const cause = 'so the function counts in its memory, or with another table or secret';
    throw new CliError(`${problem}, ${cause}; look for 'degraded' in its log, and check --stack.`);
  }

  async #checkUnlock(deployment: Deployment): Promise<Verdict> {
    const lockout = await lockoutOf(deployment, undefined);
    const unlock = (): Promise<unknown> => lockout.unlock({ resource: this.#username });
    await unlock();
    if (!this.#isLocked) throw new CannotCheck('There was no lock to lift.');
    for (let tries = 0; tries < UNLOCK_TRIES; tries++) {
      await setTimeout(1000);
      if ((await this.#guess()).status !== 401) continue;
      await unlock();
      return passed('The API checked a guess again after the unlock.');
    }
    const remedy = "the function has to read the table, so look for 'degraded' in its log";
    throw new CliError(`The account was still locked ${UNLOCK_TRIES} s after its unlock; ${remedy}.`);
  }

  async #guess(): Promise<Reply> {
    const response = await fetch(`${this.url.replace(/\/+$/, '')}/login`, {
      method: 'POST',
      headers: { 'Content-Type': 'application/json' },
      body: JSON.stringify({ username: this.#username, password: this.#password ?? randomUUID() }),
      redirect: 'error',
      signal: AbortSignal.timeout(30_000),
    }).catch((error: Error) => {
      throw new CliError(
        `${this.url} cannot be reached (${messageOf(error.cause ?? error)}); check the URL and its DNS.`,
      );
    });
    const json: unknown = await response.json().catch(() => undefined);
    if (response.status === 401) this.#checked += 1;
    const retryAfter = Number(response.headers.get('Retry-After'));
    return { status: response.status, body: isRecord(json) ? json : {}, retryAfter };
  }
}

async function finding(name: string, check: () => Promise<Verdict>): Promise<Finding> {
  try {
    return { name, ...(await check()) };
  } catch (error) {
    if (error instanceof CannotCheck) return { name, result: 'not checked', detail: error.message };
    const { code, message } = toCliError(error);
    // The operator's own permissions say nothing of the function's.
    const isOwnLack = code === 'ACCESS_DENIED' || code === 'NO_ACCESS';
    return { name, result: isOwnLack ? 'not checked' : 'FAILED', detail: message };
  }
}

function passed(detail: string): Verdict {
  return { result: 'passed', detail };
}

function unexpected({ status, body }: Reply): CliError {
  const said = JSON.stringify(body.detail ?? body.message ?? '').slice(0, 200);
  const remedies: Record<number, string> = {
    403: "check the URL's stage, and behind a proxy give the proxy's URL",
    404: "give the stack's Url output",
    429: "wait a minute, or see why with 'status --ip <your address>'",
  };
  return new CliError(`A guess got ${status} ${said}; ${remedies[status] ?? "look in the function's log"}.`);
}
