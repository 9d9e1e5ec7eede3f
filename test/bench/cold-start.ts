import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { buildSync } from 'esbuild';
import { LAMBDA_BUNDLE } from '../../src/app/build/bundle.js';
import { inTurn } from '../support/world.js';
import { median } from './engine.js';

const ROUNDS = 61;

// Node's own start is the same for all, so it is left out rather than allowed to flatter the ratios. That includes
// opening the log, which Lambda's runtime has done before it loads a handler.
const RUNTIME = `
  console.info('START');
  const event = { body: { username: 'user' + process.pid }, requestContext: { identity: { sourceIp: '192.0.2.1' } } };
  const startedAt = performance.now();
  const { handler } = await import('./' + process.argv[2] + '.mjs');
  const loadedAt = performance.now();
  await handler(event, {});
  const endedAt = performance.now();
  console.log(JSON.stringify({ total: endedAt - startedAt, load: loadedAt - startedAt, first: endedAt - loadedAt }));`;

export async function compareColdStarts({ endpoint, farEndpoints }) {
  const folder = mkdtempSync(join(tmpdir(), 'lambda-limiter-bench-'));
  writeFileSync(join(folder, 'runtime.mjs'), RUNTIME);
  const kb = {};

  /** Runs the handlers in turn, round after round, and gives a way to read the medians of two of them. */
  async function race(names, environment, rounds) {
    for (const name of names) {
      const outfile = join(folder, `${name}.mjs`);
      buildSync({ ...LAMBDA_BUNDLE, entryPoints: [`test/bench/handlers/${name}.ts`], outfile });
      kb[name] = statSync(outfile).size / 1000;
    }
    const options = { cwd: folder, env: { ...process.env, ...environment } };
    const runs = await inTurn(rounds * names.length, async (index) => {
      const name = names[index % names.length];
      const { stdout, stderr } = await promisify(execFile)(process.execPath, ['runtime.mjs', name], options);
      // A fallback would be logged there, and would be quicker than a real decision.
      assert.equal(stderr, '');
      return { name, ...JSON.parse(stdout.trim().split('\n').at(-1)) };
    });
    return (part, ...pair) => pair.map((name) => median(runs.flatMap((run) => (run.name === name ? run[part] : []))));
  }

  const near = await race(['ours', 'peer', 'bare'], { AWS_ENDPOINT_URL: endpoint }, ROUNDS);
  const far = await race(['stored-secret', 'secret-first'], farEndpoints, 21);
  rmSync(folder, { recursive: true });

  return [
    { label: 'Cold start, against the peer: ms', values: near('total', 'ours', 'peer'), target: 1 },
    { label: 'Cold start, against the bare handler: ms', values: near('total', 'ours', 'bare'), target: 1.07 },
    { label: 'Of which, loading: ms', values: near('load', 'ours', 'bare') },
    { label: 'Of which, the first decision: ms', values: near('first', 'ours', 'bare') },
    { label: 'Bundle, against the peer: kB', values: [kb.ours, kb.peer] },
    { label: 'Bundle over the bare handler, against a budget: kB', values: [kb.ours - kb.bare, 60], target: 1 },
    {
      label: "The README's handler, against fetching the secret first: ms",
      values: far('total', 'stored-secret', 'secret-first'),
    },
    { label: 'Of which, the first decision: ms', values: far('first', 'stored-secret', 'secret-first') },
  ];
}
