import { Readable } from 'node:stream';
import { runCli } from '../../src/cli/run.js';

/** Runs a command line in this process. `args` is a list, or a string whose words hold no spaces. */
export async function cli(args, { folder = '', stdin = Readable.from([]), secret, isTTY } = {}) {
  const result = { stdout: '', stderr: '' };
  const [stdout, stderr] = ['stdout', 'stderr'].map((name) => ({ isTTY, write: (text) => (result[name] += text) }));
  const words = typeof args === 'string' ? args.split(' ') : args;
  const code = await runCli(words, { stdin, stdout, stderr, secret, cwd: folder, typedIn: folder });
  return { code, ...result };
}
