import * as v from 'valibot';
import { check, fields, isRecord, must, wholeNumber } from '../base/validate.js';
import { inRanges, parseAddress, parseRange, parseRanges } from '../identity/address.js';
import { at, headerValues, isAlb, isLattice, textAt } from './event.js';

const MAX_HOPS = 20;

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
export function addressReader(setting: AddressSetting | undefined): (event: unknown) => string | undefined {
  checkAddressSource(setting);
  if (setting === undefined) return peerOf;
  if (setting === 'cloudfront') return cloudFrontViewer;
  // A chain that is too short has not come through the proxies, so the client may have written all of it.
  if ('trustedHops' in setting) return (event) => hopsOf(event)[setting.trustedHops] ?? peerOf(event);
  const proxies = parseRanges(setting.trustedProxies);
  return (event) => {
    const hops = hopsOf(event);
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

function forwardedFor(event: unknown): string[] {
  return headerValues(event, 'x-forwarded-for')
    .flatMap((line) => line.split(','))
    .map((entry) => entry.trim());
}

/** Whoever opened the connection to AWS. An ALB and VPC Lattice say so only in the last forwarded entry. */
function peerOf(event: unknown): string | undefined {
  if (isAlb(event) || isLattice(event)) return forwardedFor(event).at(-1);
  return textAt(event, 'requestContext', 'http', 'sourceIp') ?? textAt(event, 'requestContext', 'identity', 'sourceIp');
}

/** The peer, then the forwarded entries from nearest to farthest. The farther ones are the client's to forge. */
function hopsOf(event: unknown): string[] {
  const peer = peerOf(event);
  if (peer === undefined) return [];
  // A Function URL keeps only the leftmost entry, so whoever is behind the peer cannot be read.
  if (textAt(event, 'requestContext', 'domainName')?.includes('.lambda-url.'))
    return [peer, ...Array(MAX_HOPS).fill('')];
  const hops = forwardedFor(event).reverse();
  const isPeer = (hop: string | undefined): boolean =>
    (parseAddress(hop)?.text ?? hop) === (parseAddress(peer)?.text ?? peer);
  if (isPeer(hops[0])) return hops;
  // An edge-optimised REST API lists its own CloudFront after the peer. An HTTP API's events always have a version.
  const isRestApi = at(event, 'version') === undefined && textAt(event, 'requestContext', 'identity', 'sourceIp');
  return isRestApi && isPeer(hops[1]) ? hops.slice(1) : [peer, ...hops];
}

// CloudFront writes ip:port without brackets, so the last colon is always the port's.
function cloudFrontViewer(event: unknown): string | undefined {
  return headerValues(event, 'cloudfront-viewer-address').at(-1)?.trim().replace(/:\d+$/, '');
}
