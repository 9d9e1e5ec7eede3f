import * as v from 'valibot';
import { check, fields, isRecord, must, wholeNumber } from '../base/validate.js';
import { inRanges, parseAddress, parseRange, parseRanges } from '../identity/address.js';
import { headerValues, isAlb, textAt } from './event.js';

/** Trust a forwarded header only if requests cannot go round the proxy that writes it. */
export type AddressSource<Event> =
  /** How many proxies of your own stand in front of API Gateway or the ALB. */
  | { readonly trustedHops: number }
  /** Their addresses, as CIDR ranges. */
  | { readonly trustedProxies: readonly string[] }
  /** The CloudFront-Viewer-Address header. */
  | 'cloudfront'
  | ((event: Event) => string | undefined);

/** Never throws: an address that cannot be read is `undefined`, which the limiters count as one client. */
export function addressReader<Event>(source: AddressSource<Event> | undefined): (event: Event) => string | undefined {
  checkSource(source);
  if (source === undefined) return peerOf;
  if (source === 'cloudfront') return cloudFrontViewer;
  if (typeof source === 'function') {
    return (event) => {
      try {
        return source(event);
      } catch {
        return undefined;
      }
    };
  }
  if ('trustedHops' in source) {
    return source.trustedHops === 0 ? peerOf : (event) => farthest(hopsOf(event).slice(0, source.trustedHops + 1));
  }
  const proxies = parseRanges(source.trustedProxies);
  return (event) => {
    const hops = hopsOf(event);
    return hops.find((hop) => !inRanges(parseAddress(hop), proxies)) ?? farthest(hops);
  };
}

function checkSource(source: unknown): void {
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
    : fields('trustedProxies' in source ? { trustedProxies } : { trustedHops: wholeNumber(0, 20) });
  check(schema, source, 'INVALID_OPTIONS', ['address']);
}

function farthest(hops: readonly string[]): string | undefined {
  return hops.at(-1);
}

function forwardedFor(event: unknown): string[] {
  return headerValues(event, 'x-forwarded-for')
    .flatMap((line) => line.split(','))
    .map((entry) => entry.trim());
}

/** Whoever opened the connection to AWS. An ALB says so only in the entry that it appends. */
function peerOf(event: unknown): string | undefined {
  if (isAlb(event)) return forwardedFor(event).at(-1);
  return textAt(event, 'requestContext', 'http', 'sourceIp') ?? textAt(event, 'requestContext', 'identity', 'sourceIp');
}

/** The peer, then the forwarded entries from nearest to farthest. The farther ones are the client's to forge. */
function hopsOf(event: unknown): string[] {
  const peer = peerOf(event);
  if (peer === undefined) return [];
  // A Function URL keeps only the leftmost entry, so whoever is behind the peer cannot be read.
  if (textAt(event, 'requestContext', 'domainName')?.includes('.lambda-url.')) return [peer, ''];
  const hops = forwardedFor(event).reverse();
  const listsPeer = String(parseAddress(hops[0]) ?? hops[0]) === String(parseAddress(peer) ?? peer);
  return listsPeer ? hops : [peer, ...hops];
}

// CloudFront writes ip:port without brackets, so the last colon is always the port's.
function cloudFrontViewer(event: unknown): string | undefined {
  return headerValues(event, 'cloudfront-viewer-address').at(-1)?.trim().replace(/:\d+$/, '');
}
