// Node's URL parser reads and spells the addresses. A library for that would be a fifth of a guarded handler's code.

export interface Address {
  /** The one spelling of the address, or of the IPv4 address that it stands for. */
  readonly text: string;
  /** The version, `4` or `6`, and then each bit. So an address begins with every range that holds it. */
  readonly bits: string;
  /** For a 6to4 or Teredo address: the bits of the IPv6 address as it was written. */
  readonly tunnelBits?: string;
}

/** Each range as the bits that its addresses begin with. */
export type Ranges = ReadonlySet<string>;

/** All clients whose address cannot be read count as this one. */
export const UNKNOWN_CLIENT = 'unknown';

export const DEFAULT_IPV6_PREFIX = 56;

const PLAIN_IPV4 = /^((25[0-5]|(2[0-4]|1\d|[1-9])?\d)(\.|$)){4}$/;

/** Reads an address as gateways and proxies write it: perhaps with brackets, a port or a zone. */
export function parseAddress(input: unknown): Address | undefined {
  if (typeof input !== 'string' || input.length > 100) return undefined;
  const trimmed = input.trim();
  const [, bracketed, beforePort] = /^\[(.+)\](?::\d+)?$|^([^:]+):\d+$/.exec(trimmed) ?? [];
  const address = parseHost((bracketed ?? beforePort ?? trimmed).replace(/%.*/, ''));
  const inside = address && ipv4InTunnel(address.bits);
  return inside ? { ...fromBits(`4${inside}`), tunnelBits: address.bits } : address;
}

function parseHost(host: string): Address | undefined {
  // The URL parser would also take '7' and '1.2.3' for IPv4, which in a header are noise.
  if (/^(\w+\.){3}\w+$/.test(host)) {
    // It would also read 010 as octal, where people pad with zeros and mean ten.
    const text = PLAIN_IPV4.test(host) ? host : hostnameOf(host.replace(/\b0+(?=\d)/g, ''));
    return /^[\d.]+$/.test(text) ? { text, bits: `4${toBits(text.split('.'), 10, 8)}` } : undefined;
  }
  const text = /^[\da-f:.]+$/i.test(host) && hostnameOf(`[${host.replace(/^::(?=\d+\.)/, '::ffff:')}]`).slice(1, -1);
  if (!text) return undefined;
  const [head = '', tail = ''] = text.split('::').map((half) => toBits(half.match(/\w+/g) ?? [], 16, 16));
  const bits = `6${head.padEnd(128 - tail.length, '0')}${tail}`;
  // Mapped and NAT64 addresses share one IPv6 prefix, which would make all of IPv4 a single client.
  const wrapsIpv4 = beginsWith(bits, '0:0:0:0:0:ffff') || beginsWith(bits, '64:ff9b:0:0:0:0');
  return wrapsIpv4 ? fromBits(`4${bits.slice(-32)}`) : { text, bits };
}

/** A 6to4 address has its host's IPv4 address after the prefix. A Teredo address has it last, with each bit flipped. */
function ipv4InTunnel(bits: string): string | undefined {
  if (beginsWith(bits, '2002')) return bits.slice(17, 49);
  return beginsWith(bits, '2001:0') ? bits.slice(-32).replace(/./g, (bit) => (bit === '0' ? '1' : '0')) : undefined;
}

function beginsWith(bits: string, groups: string): boolean {
  return bits.startsWith('6') && bits.startsWith(toBits(groups.split(':'), 16, 16), 1);
}

function hostnameOf(host: string): string {
  try {
    return new URL(`http://${host}`).hostname;
  } catch {
    return '';
  }
}

function toBits(parts: readonly string[], radix: number, width: number): string {
  return parts.map((part) => Number.parseInt(part, radix).toString(2).padStart(width, '0')).join('');
}

/** Missing bits at the end are zeros. */
function fromBits(bits: string): Address {
  const parts = (length: number, pattern: RegExp, radix: number): string[] =>
    (bits.slice(1).padEnd(length, '0').match(pattern) ?? []).map((part) => Number.parseInt(part, 2).toString(radix));
  if (bits.startsWith('4')) return { text: parts(32, /.{8}/g, 10).join('.'), bits };
  return { text: hostnameOf(`[${parts(128, /.{16}/g, 16).join(':')}]`).slice(1, -1), bits };
}

/** The client an address belongs to. One IPv6 subscriber owns a whole prefix. */
export function clientOf({ text, bits }: Address, ipv6Prefix: number): string {
  return bits.startsWith('4') ? text : spellRange(bits.slice(0, 1 + ipv6Prefix));
}

/** Reads a CIDR range, or a single address as a range of one. The result is the bits that its addresses begin with. */
export function parseRange(input: unknown): string | undefined {
  if (typeof input !== 'string') return undefined;
  const [, host = '', prefix] = /^([^/%]+)(?:%\w+)?(?:\/(\d{1,3}))?$/.exec(input.trim()) ?? [];
  const bits = parseHost(host)?.bits;
  if (!bits || prefix === undefined) return bits;
  const length = 1 + Number(prefix) - (host.includes(':') && bits.startsWith('4') ? 96 : 0);
  // Bogon lists have ::ffff:0:0/96, and do not mean all of IPv4. As an IPv6 range it holds no client.
  if (length === 1 && host.includes(':') && bits.startsWith('4')) return `6${'1'.repeat(16).padStart(96, '0')}`;
  return length >= 1 && length <= bits.length ? bits.slice(0, length) : undefined;
}

export function spellRange(range: string): string {
  return `${fromBits(range).text}/${range.length - 1}`;
}

export function parseRanges(cidrs: readonly string[]): Ranges {
  return new Set(cidrs.flatMap((cidr) => parseRange(cidr) ?? []));
}

/** Every range that holds the address, so that a look-up costs the same for a list of any length. */
export function rangesAround(address: Address | undefined): string[] {
  return [address?.bits, address?.tunnelBits].flatMap((bits = '') => [...bits].map((_, end) => bits.slice(0, end + 1)));
}

export function inRanges(address: Address | undefined, ranges: Ranges): boolean {
  return ranges.size > 0 && rangesAround(address).some((range) => ranges.has(range));
}
