import type { NamedQuota } from '../rate/take-all.js';

/** The fields of draft-ietf-httpapi-ratelimit-headers-12, as RFC 9651 lists. */
export function rateHeaders(all: readonly NamedQuota[], withOlderForms: boolean): Record<string, string> {
  // The fields have no way to say "unlimited".
  const quotas = all.filter(({ limit }) => Number.isFinite(limit));
  const [tightest] = quotas.toSorted((a, b) => a.remaining - b.remaining || b.resetSeconds - a.resetSeconds);
  if (!tightest) return {};
  const list = (parameters: (quota: NamedQuota) => string): string =>
    quotas.map((quota) => `"${quota.name.replace(/["\\]/g, '\\$&')}";${parameters(quota)}`).join(', ');
  return {
    'RateLimit-Policy': list(({ limit, windowSeconds }) => `q=${limit};w=${windowSeconds}`),
    // Parsers skip parameters that they do not know, so `r` and `t` of drafts 8 to 11 can share the field.
    RateLimit: list(({ remaining: a, resetSeconds: w }) => `a=${a};w=${w};r=${a};t=${w}`),
    ...(withOlderForms && olderHeaders(tightest)),
  };
}

function olderHeaders({ limit, remaining, resetSeconds, resetAtMs }: NamedQuota): Record<string, string> {
  return {
    'RateLimit-Limit': String(limit),
    'RateLimit-Remaining': String(remaining),
    'RateLimit-Reset': String(resetSeconds),
    'X-RateLimit-Limit': String(limit),
    'X-RateLimit-Remaining': String(remaining),
    'X-RateLimit-Reset': String(Math.ceil(resetAtMs / 1000)),
  };
}
