import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';

/** A folder may import only itself and the folders before it. */
const INNERMOST_FIRST = [
  'src/base/',
  'src/identity/',
  'src/store/',
  'src/counters/',
  'src/policy/',
  'src/limiter/',
  'src/lockout/',
  'src/rate/',
  'src/adapters/',
  'src/index.',
  'src/http/',
  'src/middy/',
  'src/fetch/',
  'src/hono/',
  'src/express/',
  'src/app/',
  'src/cli/',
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
  ...['base', 'identity', 'counters', 'policy', 'limiter', 'lockout', 'rate'].map((folder) => [
    `src/${folder}/`,
    /aws|middy/,
  ]),
  ['src/rate/', /\/lockout\//],
  // Whoever follows a login never meets a refund.
  ...['lockout', 'counters/tickets', 'counters/calls'].map((folder) => [`src/${folder}/`, /\/units[/.]/]),
  ['src/http/', /^@(aws|middy)/],
  ['src/middy/', /^@(aws|middy)/],
  ['lib/', /\/(cli|middy)\//],
])('%s imports nothing like %s', (folder, forbidden) => {
  expect(imports.filter(({ file, target }) => file.startsWith(folder) && forbidden.test(target))).toEqual([]);
});

test('no file imports itself through others, even for a type', () => {
  const targetsOf = (file) =>
    imports.flatMap((one) =>
      one.file === file && one.target[0] === '.' ? join(dirname(file), one.target).replace(/js$/, 'ts') : [],
    );
  const cleared = new Set();
  function visit(file, path) {
    expect(path, `${file} is in a cycle`).not.toContain(file);
    if (!cleared.has(file)) for (const target of targetsOf(file)) visit(target, [...path, file]);
    cleared.add(file);
  }
  for (const { file } of files) visit(file, []);
});

test('only entry points read the environment', () => {
  const readers = files.filter(({ source }) => /^(?! \*).*process\.env/m.test(source)).map(({ file }) => file);
  // These ask only where they run: under LimiterMonitoring, and on Lambda.
  expect(readers.filter((file) => !file.startsWith('bin/')).sort()).toEqual([
    'src/base/reporter.ts',
    'src/http/sources/socket.ts',
  ]);
});
