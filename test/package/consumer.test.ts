// A separate project that has only the packed package, its declared dependencies and the peers that it chose.
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { build } from 'esbuild';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { codeSamples } from '../support/docs.js';
import { received, restEvent } from '../support/events.js';
import { outputOf, run, tool, until, useFolder } from '../support/processes.js';
import { deployLocally, resourcesOf } from '../support/template.js';
import { inTurn } from '../support/world.js';

const folder = useFolder();
const tarball = join(folder, `${manifest.name}-${manifest.version}.tgz`);
const THEIR_PACKAGES = [
  ...Object.keys(manifest.peerDependencies),
  ...['@middy/http-error-handler', '@middy/http-json-body-parser', '@aws-sdk/client-cognito-identity-provider'],
  ...['@types/node', '@types/aws-lambda', 'esbuild', '.bin'],
  ...['serverless-http', 'passport', 'passport-local', '@types/passport', '@types/passport-local', 'better-auth'],
  ...['fastify', '@auth/core', 'zod', 'vitest', '@aws-lambda-powertools/parser'],
];

// From a copy with no scripts, because `prepare` would rebuild dist under the other tests.
beforeAll(async () => {
  const copy = join(folder, 'copy');
  for (const name of ['dist', 'docs', 'README.md', 'LICENSE']) cpSync(name, join(copy, name), { recursive: true });
  writeFileSync(join(copy, 'package.json'), JSON.stringify({ ...manifest, scripts: {} }));
  await outputOf('npm', ['pack', '--offline', '--pack-destination', folder], { cwd: copy });
});

/** Links in place of an install, which would need the network. `.ci/check-install` does the real ones. */
async function createProject(name, packages, aliases = {}) {
  const project = join(folder, name);
  const installed = join(project, 'node_modules', manifest.name);
  mkdirSync(installed, { recursive: true });
  await outputOf('tar', ['-xzf', tarball, '-C', installed, '--strip-components=1']);
  for (const dependency of [...Object.keys(manifest.dependencies), ...packages]) {
    const link = join(project, 'node_modules', dependency);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(resolve('node_modules', aliases[dependency] ?? dependency), link);
  }
  writeFileSync(join(project, 'package.json'), '{"type":"module"}');
  writeFileSync(join(project, 'package-lock.json'), '{}');
  return project;
}

test.each([
  ['publint', ['run', tarball, '--strict']],
  ['attw', [tarball, '--profile', 'esm-only', '--no-definitely-typed']],
])('%s passes', async (name, args) => {
  expect(await run(tool(name), args)).toMatchObject({ code: 0 });
});

test('with no peer installed, the runtime entry points and the CLI load', async () => {
  const cwd = await createProject('bare', []);
  const imports = ['', '/dynamodb', '/middy', '/fetch', '/hono', '/express', '/secrets-manager', '/testing'].map(
    (path) => `import 'lambda-limiter${path}';`,
  );
  expect(await run('node', ['--input-type=module', '-e', imports.join('')], { cwd })).toMatchObject({ code: 0 });
  const bin = join(cwd, 'node_modules/lambda-limiter', manifest.bin['lambda-limiter']);
  expect(await outputOf(bin, ['--help'])).toContain('unlock');
  expect(Object.keys(manifest.peerDependenciesMeta)).toEqual(Object.keys(manifest.peerDependencies));
});

test("the declarations compile strictly without Node's types", async () => {
  const cwd = await createProject('types', []);
  writeFileSync(
    join(cwd, 'index.ts'),
    ['', '/fetch', '/middy', '/testing'].map((path) => `import 'lambda-limiter${path}';`).join(''),
  );
  writeFileSync(
    join(cwd, 'tsconfig.json'),
    JSON.stringify({ compilerOptions: { strict: true, module: 'nodenext', noEmit: true, types: [] } }),
  );
  expect(await run(tool('tsc'), ['-p', cwd])).toMatchObject({ code: 0, stdout: '' });
});

test('a CommonJS consumer bundles with esbuild and locks, and the core brings no AWS code', async () => {
  const cwd = await createProject('commonjs', []);
  const contents = `
    const { createLockout, memoryStore } = require('lambda-limiter');
    const lockout = createLockout({ name: 'a', store: memoryStore(), secret: 'x'.repeat(32), onEvent() {} });
    Promise.all([1, 2, 3, 4, 5, 6].map(() => lockout.begin({ resource: 'alice', ip: '192.0.2.1' })))
      .then((attempts) => console.log(attempts.filter((attempt) => attempt.allowed).length + ''));`;
  const outfile = join(cwd, 'out.cjs');
  const options = { bundle: true, platform: 'node', format: 'cjs', metafile: true, outfile };
  const { metafile, warnings } = await build({ ...options, stdin: { contents, resolveDir: cwd } });
  expect([await outputOf('node', [outfile]), warnings]).toEqual(['5\n', []]);
  expect(Object.keys(metafile.inputs).join()).not.toMatch(/aws|middy/);
});

const FRONT_ENDS = ['middy', 'fetch', 'hono', 'express'];

test.each(FRONT_ENDS)(
  "a bundle of the %s guards holds nothing of the others, and a lockout's nothing of the rate limiter",
  async (used) => {
    const other = FRONT_ENDS.filter((name) => name !== used).join('|');
    const cwd = await createProject(`only-${used}`, []);
    const contents = `export { createLockout } from 'lambda-limiter'; export { lockoutGuard } from 'lambda-limiter/${used}';`;
    const options = { bundle: true, platform: 'node', format: 'esm', metafile: true, write: false };
    const { metafile } = await build({ ...options, stdin: { contents, resolveDir: cwd } });
    const bundled = Object.keys(Object.values(metafile.outputs)[0].inputs).join();
    expect(bundled).toContain(`src/${used}/`);
    expect(bundled).not.toMatch(new RegExp(`src/(${other}|rate|policy)/|node_modules/(hono|express|@middy)`));
  },
);

describe.each([
  ['middy6', {}],
  ['middy7', { '@middy/core': 'middy7' }],
])('a project on %s', (name, aliases) => {
  let cwd;
  beforeAll(async () => {
    cwd = await createProject(name, THEIR_PACKAGES, aliases);
    for (const source of ['test/package/consumer', 'docs/examples']) cpSync(source, cwd, { recursive: true });
    for (const { file, code } of codeSamples()) writeFileSync(join(cwd, file), code);
  });

  test('compiles every sample and example in the docs, and infers event types, under strict settings', async () => {
    const compilerOptions = { strict: true, module: 'nodenext', noEmit: true, skipLibCheck: true, types: ['node'] };
    writeFileSync(join(cwd, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
    expect(await run(tool('tsc'), ['-p', cwd])).toMatchObject({ code: 0, stdout: '' });
  });

  // One app on each version of middy, since a synth takes several seconds.
  const [entry, what] =
    name === 'middy6' ? ['app.ts', "the README's CDK app"] : ['own-account.ts', 'an app with its own resources'];
  test(`synthesizes ${what}, whose Lambda locks and holds no CDK or CLI code`, async () => {
    const assembly = join(cwd, 'cdk.out');
    await outputOf(tool('tsx'), [entry], { cwd, env: { ...process.env, CDK_OUTDIR: assembly } });
    const template = JSON.parse(readFileSync(join(assembly, 'Shop.template.json'), 'utf8'));
    const [fn] = resourcesOf(template, 'Lambda::Function');
    const made = ['DynamoDB::Table', 'SecretsManager::Secret', 'SNS::Topic', 'WAFv2::WebACL'].flatMap((type) =>
      resourcesOf(template, type),
    );
    if (entry === 'own-account.ts') {
      expect(made.map(({ id }) => id.slice(0, 3))).toEqual(['Own', 'Own', 'Own', 'Own']);
      expect(made[3].Rules.map(({ Priority }) => Priority)).toEqual([5, 6, 7]);
      expect(resourcesOf(template, 'CloudWatch::Alarm')[0].AlarmActions).toEqual([made[2].id]);
    }
    const deployment = await deployLocally(template, assembly);
    onTestFinished(deployment.stop);
    const login = await deployment.start(fn);
    const event = restEvent({ body: { username: 'alice', password: 'wrong' } });
    const replies = await inTurn(6, async () => received(await login.invoke(event)));
    expect(replies.map(({ status }) => status)).toEqual([401, 401, 401, 401, 401, 429]);
    expect(login.sent().map(({ action }) => action)).toContain('dynamodb:UpdateItem');
    // Neither handler has an onEvent.
    const surge = resourcesOf(template, 'CloudWatch::Alarm').find(({ MetricName }) => MetricName === 'Lockouts');
    const metric = `"service":"${surge.Dimensions[0].Value}","Lockouts":1`;
    await until(() => expect(login.output.join()).toContain(metric));

    const asset = join(assembly, `asset.${fn.Code.S3Key.replace('.zip', '')}`);
    const bundle = readFileSync(join(asset, readdirSync(asset)[0]), 'utf8');
    expect(bundle).toContain('INVALID_RESOURCE');
    expect(bundle).not.toMatch(/aws-cdk|dynalite|CommanderError|YAMLParseError|API_SETTINGS/);
  });
});
