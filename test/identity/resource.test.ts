import fc from 'fast-check';
import { expect, test } from 'vitest';
import { normalizeResource } from '../../src/index.js';

test.each([
  ['ViCtIm@example.org', '\u00a0victim@example.org\n'],
  ['Jose\u0301', 'JOSÉ'],
  ['ａｌｉｃｅ', 'alice'],
  ['Straße', 'STRASSE'],
  ['ΟΔΟΣ', 'οδοσ'],
])('%j and %j are one name', (a, b) => {
  expect(normalizeResource(a)).toBe(normalizeResource(b));
});

// The login API looks accounts up by a name that it has already normalised.
test('normalising twice changes nothing', () => {
  const name = fc.string({ unit: 'grapheme', minLength: 1 }).filter((text) => text.normalize('NFKC').trim() !== '');
  const property = fc.property(name.map(normalizeResource), (once) => normalizeResource(once) === once);
  expect(fc.check(property, { seed: 9, numRuns: 3000 }).counterexample).toBeNull();
});

test.each([undefined, null, 7, [], {}, '', '  ', 'x'.repeat(321), '\ufdfa'.repeat(100)])('refuses case %#', (input) => {
  expect(() => normalizeResource(input)).toThrow(/^INVALID_RESOURCE: .*give a string of 1 to 320 characters/);
});
