import fc from 'fast-check';
import { expect, test } from 'vitest';
import { addressReader } from '../../src/http/client-address.js';
import { readEvent } from '../../src/http/sources/event.js';
import { parseAddress } from '../../src/identity/address.js';
import { albEvent, authorizerEvent, functionUrlEvent, httpApiEvent, restEvent } from '../support/events.js';

const PROXY = '10.0.0.1';
const clientIn = (event, source) => parseAddress(addressReader(source)(readEvent(event)))?.text;
const forwarded = (value, ip = PROXY) => ({ ip, headers: { 'x-forwarded-for': value } });
const multiValueAlbEvent = (options) => albEvent({ ...options, multiValue: true });
const headerText = fc.array(fc.oneof(fc.ipV4(), fc.ipV6(), fc.string())).map((entries) => entries.join(','));

test.each([restEvent, httpApiEvent, functionUrlEvent, albEvent, multiValueAlbEvent, authorizerEvent])(
  'by default, no forwarded header changes the client of %o',
  (toEvent) => {
    const property = fc.property(headerText, (forged) => {
      const headers = { 'x-forwarded-for': forged, 'cloudfront-viewer-address': forged, 'x-real-ip': forged };
      expect(clientIn(toEvent({ headers }))).toBe('203.0.113.7');
    });
    fc.assert(property, { seed: 14 });
  },
);

test.each([{ trustedHops: 1 }, { trustedProxies: ['10.0.0.0/8'] }])(
  'with %j, nothing the client adds counts',
  (source) => {
    const property = fc.property(headerText, fc.constantFrom(restEvent, httpApiEvent, albEvent), (forged, toEvent) => {
      expect(clientIn(toEvent(forwarded(`${forged}, 203.0.113.7`)), source)).toBe('203.0.113.7');
    });
    fc.assert(property, { seed: 15 });
  },
);

test.each([
  ['1.2.3.4, 203.0.113.7', '203.0.113.7'],
  [`1.2.3.4, 203.0.113.7, ${PROXY}`, '203.0.113.7'],
  [['1.2.3.4', '203.0.113.7'], '203.0.113.7'],
  ['203.0.113.7:5001', '203.0.113.7'],
  ['[2001:db8::1]:443', '2001:db8::1'],
  ['1.2.3.4, junk', undefined],
])('behind one trusted proxy, %j is %s', (header, expected) => {
  expect(clientIn(restEvent(forwarded(header)), { trustedHops: 1 })).toBe(expected);
});

test("a chain that is too short gives the peer, and an edge-optimised API's CloudFront is no hop", () => {
  expect(clientIn(restEvent(forwarded(`1.2.3.4, ${PROXY}`)), { trustedHops: 2 })).toBe(PROXY);
  for (const source of [{ trustedHops: 1 }, { trustedProxies: ['10.0.0.0/8'] }]) {
    expect(clientIn(restEvent(forwarded(`1.2.3.4, 203.0.113.7, ${PROXY}, 130.176.0.1`)), source)).toBe('203.0.113.7');
    expect(clientIn(httpApiEvent(forwarded(`1.2.3.4, ${PROXY}, 203.0.113.7`)), source)).toBe('203.0.113.7');
  }
});

test('a peer outside the trusted ranges is the client itself', () => {
  expect(clientIn(restEvent(forwarded('1.2.3.4', '198.51.100.1')), { trustedProxies: ['10.0.0.0/8'] })).toBe(
    '198.51.100.1',
  );
});

test("a Function URL's forwarded header is never trusted", () => {
  expect(clientIn(functionUrlEvent(forwarded('1.2.3.4')), { trustedHops: 1 })).toBeUndefined();
  expect(clientIn(functionUrlEvent(forwarded('1.2.3.4')), { trustedProxies: ['192.0.2.0/24'] })).toBe(PROXY);
});

test.each([
  ['203.0.113.7:443', '130.176.0.1', '203.0.113.7'],
  ['203.0.113.7:444', '130.176.0.2', '203.0.113.7'],
  ['2001:db8:1:2::c4a:42838', '130.176.0.1', '2001:db8:1:2::c4a'],
  ['2001:db8:1:2::c4a:443', '130.176.0.1', '2001:db8:1:2::c4a'],
])('CloudFront viewer %s through edge %s is %s', (viewer, ip, expected) => {
  expect(clientIn(restEvent({ ip, headers: { 'CloudFront-Viewer-Address': viewer } }), 'cloudfront')).toBe(expected);
});

test('no event makes a reader throw', () => {
  const source = fc.constantFrom(undefined, 'cloudfront', { trustedHops: 2 }, { trustedProxies: ['::/0'] });
  const event = fc.record({ headers: fc.anything(), multiValueHeaders: fc.anything(), requestContext: fc.anything() });
  const property = fc.property(fc.oneof(event, fc.anything()), source, (input, setting) => {
    expect(() => clientIn(input, setting)).not.toThrow();
  });
  fc.assert(property, { seed: 16 });
});

test.each([true, 'cloudflare', { trustedHops: -1 }, { hops: 1 }, { trustedProxies: ['10/8'] }])(
  'refuses %j',
  (source) => {
    expect(() => addressReader(source)).toThrow(/^INVALID_OPTIONS: address/);
  },
);
