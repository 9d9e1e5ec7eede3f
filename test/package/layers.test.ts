import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';

/** A folder may import only itself and the folders before it. */
const INNERMOST_FIRST = [
  'src/core/',
  'src/stores/',
  'src/index.',
  'src/middy/',
  'src/adapters/',
  'src/api/',
  'src/build/',
  'src/cli/',
  'src/local/',
  'lib/',
  'bin/',
];

const layerOf = (file) => INNERMOST_FIRST.findIndex((prefix) => file.startsWith(prefix));
const files = ['src', 'lib', 'bin']
  .flatMap((root) => readdirSync(root, { recursive: true }).map((file) => join(root, file)))
  .filter((file) => file.endsWith('.ts'))
  .map((file) => ({ file, source: readFileSync(file, 'utf8') }));
const imports = files.flatMap(({ file, source }) =>
  (source.match(/(?<=(?:from |import |import\()')[^']+(?='[;)])/g) ?? []).map((target) => ({ file, target })),
);

test('imports point one way', () => {
  const internal = imports.filter(({ target }) => target.startsWith('.'));
  expect(internal.length).toBeGreaterThan(files.length);
  expect(files.filter(({ file }) => layerOf(file) < 0)).toEqual([]);
  expect(internal.filter(({ file, target }) => layerOf(join(dirname(file), target)) > layerOf(file))).toEqual([]);
});

test.each([
  ['src/', /^(aws-cdk-lib|constructs|cdk-nag)/],
  ['src/core/', /aws|middy/],
  ['src/middy/', /^@(aws|middy)/],
])('%s imports nothing like %s', (folder, forbidden) => {
  expect(imports.filter(({ file, target }) => file.startsWith(folder) && forbidden.test(target))).toEqual([]);
});

test('only entry points read the environment', () => {
  const readers = files.filter(({ source }) => source.includes('process.env')).map(({ file }) => file.split('/')[0]);
  expect(new Set(readers)).toEqual(new Set(['bin']));
});
