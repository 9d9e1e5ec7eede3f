import { BlockList } from 'node:net';
import fc from 'fast-check';
import ipaddr from 'ipaddr.js';
import { expect, test } from 'vitest';
import { clientOf, inRanges, parseAddress, parseRange, parseRanges } from '../../src/identity/address.js';

const client = (text, prefix = 56) => clientOf(parseAddress(text), prefix);
const groups = fc.array(fc.oneof(fc.constant(0), fc.nat(0xffff)), { minLength: 7, maxLength: 7 });
const ipv6 = groups.map((rest) => [0x2a01, ...rest]);
const spell = (parts, width = 0) => parts.map((part) => part.toString(16).padStart(width, '0')).join(':');

test('every spelling of an IPv4 address is that address', () => {
  const property = fc.property(fc.ipV4(), fc.nat(65_535), (ip, port) => {
    const [a, b, c, d] = ip.split('.').map(Number);
    const hex = spell([a * 256 + b, c * 256 + d]);
    const spellings = [` ${ip} `, `${ip}:${port}`, `::ffff:${ip}`, `[::FFFF:${hex}]:${port}`, `64:ff9b::${hex}`];
    expect(spellings.map((text) => client(text))).toEqual(spellings.map(() => ip));
  });
  fc.assert(property, { seed: 4 });
});

test('every spelling of an IPv6 address is one client', () => {
  const property = fc.property(ipv6, fc.nat(65_535), (parts, port) => {
    const bracketed = new URL(`http://[${spell(parts)}]`).hostname;
    const spellings = [spell(parts, 4).toUpperCase(), bracketed, `${bracketed}:${port}`, `${spell(parts)}%eth0`];
    expect(new Set(spellings.map((text) => client(text, 128)))).toEqual(new Set([client(spell(parts), 128)]));
  });
  fc.assert(property, { seed: 5 });
});

test('two IPv6 addresses are one client exactly when they share the prefix', () => {
  const bit = fc.integer({ min: 16, max: 127 });
  const property = fc.property(ipv6, bit, bit, (parts, flipped, prefix) => {
    const other = parts.with(flipped >> 4, parts[flipped >> 4] ^ (0x8000 >> (flipped & 15)));
    expect(client(spell(parts), prefix) === client(spell(other), prefix)).toBe(flipped >= prefix);
  });
  fc.assert(property, { seed: 6, numRuns: 500 });
});

test('a client is spelled as ipaddr.js spelled it for the first release, so its counters are found', () => {
  const property = fc.property(ipv6, fc.integer({ min: 1, max: 128 }), (parts, prefix) => {
    const network = ipaddr.IPv6.networkAddressFromCIDR(`${spell(parts)}/${prefix}`);
    expect(client(spell(parts), prefix)).toBe(`${network}/${prefix}`);
  });
  fc.assert(property, { seed: 9, numRuns: 500 });
  for (const text of ['10.0x10.0.1', '::1.2.3.4']) expect(client(text)).toBe(ipaddr.process(text).toString());
});

test.each([
  ['2002:c000:204:ff00::1', '192.0.2.4', '2002::/16'],
  ['2001:0:4136:e378:8000:63bf:3fff:fdd2', '192.0.2.45', '2001::/32'],
])('the tunnel address %s is the client %s, and in the ranges of both', (text, ipv4, range) => {
  expect(client(text)).toBe(ipv4);
  const isIn = (cidr) => inRanges(parseAddress(text), parseRanges([cidr]));
  expect([range, '192.0.2.0/24', '192.0.3.0/24'].map(isIn)).toEqual([true, true, false]);
});

test("ranges match as Node's own BlockList does", () => {
  const property = fc.property(fc.ipV4(), fc.ipV4(), fc.oneof(fc.nat(3), fc.nat(32)), (network, ip, bits) => {
    const list = new BlockList();
    list.addSubnet(network, bits);
    expect(inRanges(parseAddress(ip), parseRanges([`${network}/${bits}`]))).toBe(list.check(ip));
  });
  fc.assert(property, { seed: 7, numRuns: 500 });
});

test('no text makes the parsers throw', () => {
  const text = fc.string({ unit: fc.constantFrom(...'0189af:.[]%/ x', '::', '::ffff:', '1.2.3.4') });
  const property = fc.property(text, (input) => {
    expect(() => inRanges(parseAddress(input), parseRanges([input, '::/0']))).not.toThrow();
  });
  fc.assert(property, { seed: 8, numRuns: 3000 });
});

test.each([undefined, 7, '', '7', '1.2.3', '1.2.3.256', 'unknown', '1.2.3.4, 5.6.7.8'])('%j is no address', (input) => {
  expect(parseAddress(input)).toBeUndefined();
});

test.each(['10.0.0.0/33', '10.0.0/8', '10.0.0.1:80', '::/129', '10.0.0.0/'])('%j is no range', (input) => {
  expect(parseRange(input)).toBeUndefined();
});

test.each([
  ['::ffff:0:0/96', '10.20.30.1', false],
  ['64:ff9b::/96', '10.20.30.1', false],
  ['::ffff:10.0.0.0/104', '10.20.30.1', true],
  ['0.0.0.0/0', '10.20.30.1', true],
  ['010.020.030.000/24', '10.20.30.1', true],
  ['010.020.030.000/24', '8.16.24.1', false],
])('the range %s holds %s: %s', (range, address, isHeld) => {
  expect(inRanges(parseAddress(address), parseRanges([range]))).toBe(isHeld);
});
