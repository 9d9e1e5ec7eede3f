// Keeps one limiter's keys in step with its secret.
import { causedBy, detailOf, hasCode } from '../base/errors.js';
import type { Report } from '../base/events.js';
import { patiently, withTimeout } from '../base/timeout.js';
import { areRelated } from '../identity/keyring.js';
import { Keys } from '../identity/keys.js';
import { type Secret, sourceOf } from '../identity/secret-source.js';

type Wait = (fetching: Promise<void>) => Promise<void>;

export interface SecretKeeper {
  readonly keys: Keys;
  /** Takes up an answer that has arrived meanwhile, and says what is needed before the keys are used. */
  check(): 'fetch' | 'refresh' | 'nothing';
  /** The first fetch. Throws SECRET_UNAVAILABLE. */
  fetch(wait: Wait): Promise<void>;
  /** A later one. Never throws, since the keys at hand go on working. */
  refresh(withinMs: number): Promise<void>;
  /** Whichever of the two is needed, for a caller with no deadline for the first. */
  update(refreshWithinMs: number): Promise<void>;
}

/** `forgetItems` is called if the secret is replaced by one under which no known item can be found. */
export function keepSecret(
  name: string,
  secret: Secret,
  now: () => number,
  report: Report,
  forgetItems: () => void,
): SecretKeeper {
  const source = sourceOf(secret);
  const keys = new Keys(name, source.keyring);

  function takeUp(): void {
    const [held, latest] = [keys.keyring, source.keyring];
    if (!latest || latest === held) return;
    keys.use(latest);
    if (!held || areRelated(held, latest)) return;
    forgetItems();
    const problem = 'The secret was replaced by an unrelated one, so every count, lock and ban starts afresh';
    report({ type: 'bad-secret', message: `${problem}. Restore the earlier secret, and use 'secret rotate'.` });
  }

  function check(): ReturnType<SecretKeeper['check']> {
    takeUp();
    if (!keys.keyring) return 'fetch';
    return source.isDue(now()) ? 'refresh' : 'nothing';
  }

  async function fetch(wait: Wait): Promise<void> {
    await source.load(now(), wait).catch((error: unknown) => {
      const cause = detailOf(error).replace(/^the store/, 'it');
      throw causedBy(error, 'SECRET_UNAVAILABLE', `the secret could not be fetched: ${cause}`);
    });
    takeUp();
  }

  async function refresh(withinMs: number): Promise<void> {
    await source
      .load(now(), (fetching) => withTimeout('it', withinMs, () => fetching))
      .catch((error: unknown) => {
        const message = `The secret could not be refreshed, so the last good one stays: ${detailOf(error)}`;
        report({ type: hasCode(error, 'INVALID_OPTIONS') ? 'bad-secret' : 'refresh-failed', message });
      });
    takeUp();
  }

  async function update(refreshWithinMs: number): Promise<void> {
    const needed = check();
    if (needed === 'fetch') await fetch((fetching) => patiently(() => fetching));
    if (needed === 'refresh') await refresh(refreshWithinMs);
  }

  return { keys, check, fetch, refresh, update };
}
