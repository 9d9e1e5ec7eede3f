import * as v from 'valibot';
import { check, fields, isRecord, must, wholeNumber } from '../base/validate.js';
import { inRanges, parseAddress, parseRange, parseRanges } from '../identity/address.js';
import type { ClientRequest } from './request.js';
import { MAX_HOPS } from './sources/connections.js';

/** Trust a forwarded header only if requests cannot go round the proxy that writes it. */
export type AddressSource<Event> =
  /** How many proxies of your own stand in front of API Gateway or the ALB. */
  | { readonly trustedHops: number }
  /** Their addresses, as CIDR ranges. */
  | { readonly trustedProxies: readonly string[] }
  /** The CloudFront-Viewer-Address header. */
  | 'cloudfront'
  | ((event: Event) => string | undefined | Promise<string | undefined>);

export type AddressSetting = Exclude<AddressSource<never>, (event: never) => unknown>;

/** Never throws: an address that cannot be read is `undefined`, which the limiters count as one client. */
export function addressReader(setting: AddressSetting | undefined): (request: ClientRequest) => string | undefined {
  checkAddressSource(setting);
  if (setting === undefined) return ({ client }) => client;
  if (setting === 'cloudfront') return cloudFrontViewer;
  if ('trustedHops' in setting) {
    return (request) => {
      const hops = request.hops();
      // A chain that is too short has not come through the proxies, so the client may have written all of it.
      return hops[setting.trustedHops] ?? hops[0];
    };
  }
  const proxies = parseRanges(setting.trustedProxies);
  return (request) => {
    const hops = request.hops();
    return hops.find((hop) => !inRanges(parseAddress(hop), proxies)) ?? hops.at(-1);
  };
}

export function checkAddressSource(source: unknown): void {
  const named = must(
    (value) => value === 'cloudfront' || typeof value === 'function',
    "give { trustedHops }, { trustedProxies }, 'cloudfront' or a function",
  );
  const trustedProxies = must(
    (value) => Array.isArray(value) && value.every(parseRange),
    "give a list of CIDR ranges, such as ['10.0.0.0/8']",
  );
  const schema = !isRecord(source)
    ? v.optional(named)
    : fields('trustedProxies' in source ? { trustedProxies } : { trustedHops: wholeNumber(0, MAX_HOPS) });
  check(schema, source, 'INVALID_OPTIONS', ['address']);
}

// CloudFront writes ip:port without brackets, so the last colon is always the port's.
function cloudFrontViewer({ headers }: ClientRequest): string | undefined {
  return headers.get('cloudfront-viewer-address')?.at(-1)?.trim().replace(/:\d+$/, '');
}
