import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { buildSync } from 'esbuild';
import { LAMBDA_BUNDLE } from '../../src/build/bundle.js';
import { inTurn } from '../support/world.js';
import { median } from './engine.js';

const HANDLERS = ['ours', 'peer', 'bare'];

// Node's own start is the same for all, so it is left out rather than allowed to flatter the ratios.
const RUNTIME = `
  const event = { body: { username: 'user' + process.pid }, requestContext: { identity: { sourceIp: '192.0.2.1' } } };
  const startedAt = performance.now();
  const { handler } = await import('./' + process.argv[2] + '.mjs');
  await handler(event, {});
  console.log(String(performance.now() - startedAt));`;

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
    return Number(result.stdout);
  }
  const rounds = await inTurn(21, () => inTurn(3, (index) => coldStartMs(HANDLERS[index])));
  rmSync(folder, { recursive: true });

  const [oursMs, peerMs, bareMs] = HANDLERS.map((_, index) => median(rounds.map((round) => round[index])));
  return [
    { label: 'Cold start: ms', values: [oursMs, peerMs], target: 1 },
    { label: 'Cold start, against the bare handler: ms', values: [oursMs, bareMs], target: 1.1 },
    { label: 'Bundle: kB', values: [oursKb, peerKb] },
    { label: 'Bundle over the bare handler, against a budget: kB', values: [oursKb - bareKb, 60], target: 1 },
  ];
}
