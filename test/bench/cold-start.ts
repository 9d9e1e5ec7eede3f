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

const HANDLERS = ['ours', 'peer', 'bare'];

// Node's own start is the same for all, so it is left out rather than allowed to flatter the ratios.
const RUNTIME = `
  const event = { body: { username: 'user' + process.pid }, requestContext: { identity: { sourceIp: '192.0.2.1' } } };
  const startedAt = performance.now();
  const { handler } = await import('./' + process.argv[2] + '.mjs');
  const loadedAt = performance.now();
  await handler(event, {});
  const endedAt = performance.now();
  console.log(JSON.stringify({ total: endedAt - startedAt, load: loadedAt - startedAt, first: endedAt - loadedAt }));`;

export async function compareColdStarts({ endpoint, measure }) {
  const folder = mkdtempSync(join(tmpdir(), 'lambda-limiter-bench-'));
  writeFileSync(join(folder, 'runtime.mjs'), RUNTIME);
  const [oursKb, peerKb, bareKb] = HANDLERS.map((name) => {
    const outfile = join(folder, `${name}.mjs`);
    buildSync({ ...LAMBDA_BUNDLE, entryPoints: [`test/bench/handlers/${name}.ts`], outfile });
    return statSync(outfile).size / 1000;
  });

  async function coldStartMs(name) {
    const options = { cwd: folder, env: { ...process.env, AWS_ENDPOINT_URL: endpoint } };
    const { result, requests } = await measure(() =>
      promisify(execFile)(process.execPath, ['runtime.mjs', name], options),
    );
    assert.equal(requests, 1);
    return JSON.parse(result.stdout);
  }
  const rounds = await inTurn(21, () => inTurn(3, (index) => coldStartMs(HANDLERS[index])));
  rmSync(folder, { recursive: true });

  const oursAgainst = (other, part) =>
    ['ours', other].map((name) => median(rounds.map((round) => round[HANDLERS.indexOf(name)][part])));
  return [
    { label: 'Cold start, against the peer: ms', values: oursAgainst('peer', 'total'), target: 1 },
    { label: 'Cold start, against the bare handler: ms', values: oursAgainst('bare', 'total'), target: 1.1 },
    { label: 'Of which, loading: ms', values: oursAgainst('bare', 'load') },
    { label: 'Of which, the first decision: ms', values: oursAgainst('bare', 'first') },
    { label: 'Bundle, against the peer: kB', values: [oursKb, peerKb] },
    { label: 'Bundle over the bare handler, against a budget: kB', values: [oursKb - bareKb, 60], target: 1 },
  ];
}
