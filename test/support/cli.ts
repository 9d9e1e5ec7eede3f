import { Readable } from 'node:stream';
import { runCli } from '../../src/cli/program.js';

/** Runs a command line in this process. `args` is a list, or a string whose words hold no spaces. */
export async function cli(args, { folder = '', stdin = Readable.from([]) } = {}) {
  const result = { stdout: '', stderr: '' };
  const [stdout, stderr] = ['stdout', 'stderr'].map((name) => ({ write: (text) => (result[name] += text) }));
  const words = typeof args === 'string' ? args.split(' ') : args;
  const code = await runCli(words, { stdin, stdout, stderr, cwd: folder, typedIn: folder });
  return { code, ...result };
}
