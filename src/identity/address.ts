import ipaddr from 'ipaddr.js';

export type Address = ipaddr.IPv4 | ipaddr.IPv6;
export type Range = readonly [Address, number];

/** All clients whose address cannot be read count as this one. */
export const UNKNOWN_CLIENT = 'unknown';

// Mapped and NAT64 addresses share one IPv6 prefix, which would make all of IPv4 a single client.
const IPV4_WRAPPERS = [
  new ipaddr.IPv6([0, 0, 0, 0, 0, 0xffff, 0, 0]),
  new ipaddr.IPv6([0x64, 0xff9b, 0, 0, 0, 0, 0, 0]),
];

/** Reads an address as gateways and proxies write it: perhaps with brackets, a port or a zone. */
export function parseAddress(input: unknown): Address | undefined {
  if (typeof input !== 'string' || input.length > 100) return undefined;
  const trimmed = input.trim();
  const [, bracketed, beforePort] = /^\[(.+)\](?::\d+)?$|^([^:]+):\d+$/.exec(trimmed) ?? [];
  const host = (bracketed ?? beforePort ?? trimmed).replace(/%.*/, '');
  try {
    if (host.includes(':')) return unwrapIpv4(ipaddr.IPv6.parse(host));
    // ipaddr.js also reads '7' and '1.2.3' as IPv4, which in a header are noise.
    return host.split('.').length === 4 ? ipaddr.IPv4.parse(host) : undefined;
  } catch {
    return undefined;
  }
}

function unwrapIpv4(address: ipaddr.IPv6): Address {
  const wrapsIpv4 = IPV4_WRAPPERS.some((prefix) => address.match(prefix, 96));
  return wrapsIpv4 ? ipaddr.fromByteArray(address.toByteArray().slice(12)) : address;
}

/** The client an address belongs to. One IPv6 subscriber owns a whole prefix. */
export function clientOf(address: Address, ipv6Prefix: number): string {
  if (address.kind() === 'ipv4') return address.toString();
  const mask = ipaddr.IPv6.subnetMaskFromPrefixLength(ipv6Prefix).toByteArray();
  const network = address.toByteArray().map((byte, index) => byte & (mask[index] ?? 0));
  return `${ipaddr.fromByteArray(network)}/${ipv6Prefix}`;
}

/** Reads a CIDR range, or a single address as a range of one. */
export function parseRange(input: unknown): Range | undefined {
  if (typeof input !== 'string') return undefined;
  const [, host = '', prefix] = /^([^/]+)(?:\/(\d{1,3}))?$/.exec(input.trim()) ?? [];
  const address = ipaddr.isValid(host) ? parseAddress(host) : undefined;
  if (!address) return undefined;
  const width = address.kind() === 'ipv4' ? 32 : 128;
  const unwrappedBits = host.includes(':') ? 128 - width : 0;
  const bits = prefix === undefined ? width : Number(prefix) - unwrappedBits;
  return bits >= 0 && bits <= width ? [address, bits] : undefined;
}

export function inRanges(address: Address | undefined, ranges: readonly Range[]): boolean {
  return ranges.some(([network, bits]) => address?.kind() === network.kind() && address.match(network, bits));
}

export function parseRanges(cidrs: readonly string[]): Range[] {
  return cidrs.map(parseRange).filter((range) => range !== undefined);
}
