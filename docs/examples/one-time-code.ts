// A six-digit code has a million values, so its guesses are capped for its owner: at every address, and across
// resends. Whoever can reach this step can lock the owner out of it, so put it behind the password.
import { createLockout, type LimiterOptions, type Refusal } from 'lambda-limiter';

export function codeChecker(
  options: Omit<LimiterOptions, 'name'>,
  isCurrentCode: (userId: string, code: string) => Promise<boolean>,
): (userId: string, code: string) => Promise<boolean | Refusal> {
  const lockout = createLockout({
    ...options,
    name: 'one-time-code',
    rules: {
      owner: { by: 'resource', mode: 'enforce', window: '1d', lockFor: ['15m', '1h', '1d'], clearOnSuccess: true },
    },
  });

  return async (userId, code) => {
    // The resource is the owner. If it were the code's id, each resend would bring new guesses.
    const attempt = await lockout.begin({ resource: userId });
    if (!attempt.allowed) return attempt;
    const isRight = await isCurrentCode(userId, code);
    await attempt.settle(isRight ? 'success' : 'failure');
    return isRight;
  };
}
