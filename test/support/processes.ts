import { execFile } from 'node:child_process';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, vi } from 'vitest';

/** Waits for another process or a socket, until `check` no longer throws. The limit only catches a hang. */
export const until = (check, interval = 50) => vi.waitFor(check, { timeout: 90_000, interval });

/** Never rejects: the exit code is part of the answer. */
export function run(command, args, { input = '', ...options } = {}) {
  return new Promise((resolve) => {
    const child = execFile(command, args, { maxBuffer: 2 ** 26, ...options }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
    child.stdin.on('error', () => {}).end(input);
  });
}

/** The standard output of a command that has to succeed. */
export async function outputOf(command, args, options) {
  const { code, stdout, stderr } = await run(command, args, options);
  if (code !== 0) throw new Error(`${command} ${args.join(' ')} exited with ${code}:\n${stdout}${stderr}`);
  return stdout;
}

export const tool = (name) => join(process.cwd(), 'node_modules/.bin', name);

/** A folder that lasts as long as the test file. */
export function useFolder() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'lambda-limiter-test-')));
  afterAll(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
