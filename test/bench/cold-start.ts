import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { buildSync } from 'esbuild';
import { codeSamples } from '../support/docs.js';
import { inTurn } from '../support/world.js';
import { median } from './engine.js';

const ROUNDS = 41;

/** As in the README's CDK sample. */
const BUNDLE = { bundle: true, minify: true, platform: 'node', mainFields: ['module', 'main'] };

// Node's own start is the same for all, so it is left out rather than allowed to flatter the ratios. That includes
// opening the log, which Lambda's runtime has done before it loads a handler.
const RUNTIME = `
  import { createRequire } from 'node:module';
  const require = createRequire(import.meta.url);
  console.info('START');
  const fields = { username: 'user' + process.pid, password: 'wrong' };
  const event = {
    headers: { 'Content-Type': 'application/json' },
    body: process.argv[3] === 'text' ? JSON.stringify(fields) : fields,
    requestContext: { identity: { sourceIp: [10, 0, (process.pid >> 8) & 255, process.pid & 255].join('.') } },
  };
  const startedAt = performance.now();
  const { handler } = require('./' + process.argv[2] + '.cjs');
  const loadedAt = performance.now();
  if ((await handler(event, {})).statusCode !== 401) throw new Error('The guess was not checked.');
  const endedAt = performance.now();
  console.log(JSON.stringify({ total: endedAt - startedAt, load: loadedAt - startedAt, first: endedAt - loadedAt }));`;

/** The README's own handler, with a sign-in that always fails. */
function readmeHandler() {
  const { code } = codeSamples().find(({ file }) => file === 'handler.ts');
  return code.replace(/import \{ signIn \}.*/, 'const signIn = async () => ({ statusCode: 401 });');
}

export async function compareColdStarts({ endpoint, tlsEnvironment }) {
  const folder = mkdtempSync(join(tmpdir(), 'lambda-limiter-bench-'));
  writeFileSync(join(folder, 'runtime.mjs'), RUNTIME);
  const sourceOf = (name) =>
    name === 'readme' ? readmeHandler() : readFileSync(`test/bench/handlers/${name}.ts`, 'utf8');

  /** Runs the two handlers in turn, round after round. */
  async function race(label, names, body, environment) {
    const kilobytes = names.map((name) => {
      const outfile = join(folder, `${name}.cjs`);
      buildSync({
        ...BUNDLE,
        stdin: { contents: sourceOf(name), loader: 'ts', resolveDir: 'test/bench/handlers' },
        outfile,
      });
      return statSync(outfile).size / 1000;
    });
    const options = { cwd: folder, env: { ...process.env, ...environment } };
    const runs = await inTurn(ROUNDS * 2, async (index) => {
      const name = names[index % 2];
      const { stdout, stderr } = await promisify(execFile)(process.execPath, ['runtime.mjs', name, body], options);
      // A fallback would be logged there, and would be quicker than a real decision.
      assert.equal(stderr, '');
      return { name, ...JSON.parse(stdout.trim().split('\n').at(-1)) };
    });
    const medians = (part) => names.map((name) => median(runs.flatMap((run) => (run.name === name ? run[part] : []))));
    return [
      { label: `${label}: ms`, values: medians('total') },
      { label: 'Of which, loading: ms', values: medians('load') },
      { label: 'Its bundle: kB', values: kilobytes },
    ];
  }

  const connected = { ...tlsEnvironment, LIMITER_TABLE_NAME: 'ours', LIMITER_SECRET_ARN: 'key' };
  const rows = [
    ...(await race('One rule and a plain secret', ['ours', 'peer'], 'parsed', { AWS_ENDPOINT_URL: endpoint })),
    ...(await race("The README's handler over TLS. Both fetch a secret", ['readme', 'peer-secret'], 'text', connected)),
    (await race('The same, if the peer stores plain names', ['readme', 'peer-three'], 'text', connected))[0],
  ];
  rmSync(folder, { recursive: true });
  return rows;
}
