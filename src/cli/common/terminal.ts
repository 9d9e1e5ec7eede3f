import { createInterface } from 'node:readline';
import { type Readable, Writable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { badInput, CliError } from './failures.js';

export interface Terminal {
  readonly stdin: Readable & { readonly isTTY?: boolean };
  readonly stdout: Pick<Writable, 'write'>;
  readonly stderr: Pick<Writable, 'write'> & { readonly isTTY?: boolean };
  /** The value of LIMITER_SECRET. */
  readonly secret?: string;
  /** Where `npm start` would be running. */
  readonly cwd: string;
  /** What file arguments are relative to. */
  readonly typedIn: string;
}

/** A command's answer, for programs and for people. */
export interface Answer {
  /** Absent if the command has printed its JSON already. */
  readonly json?: unknown;
  readonly lines: readonly string[];
  readonly exitCode?: number;
}

export function table(rows: readonly (readonly string[])[]): string[] {
  const widthOf = (column: number): number => rows.reduce((max, row) => Math.max(max, row[column]?.length ?? 0), 0);
  const widths = (rows[0] ?? []).map((_, column) => widthOf(column));
  return rows.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd(),
  );
}

export function timeLeft(seconds: number): string {
  const [days, hours, minutes] = [seconds / 86_400, (seconds / 3600) % 24, (seconds / 60) % 60].map(Math.floor);
  if (days) return `${days}d ${hours}h`;
  return hours ? `${hours}h ${minutes}m` : `${minutes}m ${seconds % 60}s`;
}

/** Replaces the last line of progress. Empty text clears it. It shows only on a terminal. */
export function showProgress({ stderr }: Terminal, text: string): void {
  if (stderr.isTTY) stderr.write(`\r\u001b[K${text}`);
}

/** Never from an argument, which would end up in the shell's history and the process list. */
export async function readPassword({ stdin, stderr }: Terminal): Promise<string> {
  if (!stdin.isTTY) return (await text(stdin)).replace(/\r?\n$/, '');
  const silent = new Writable({ write: (_chunk, _encoding, done) => done() });
  const reader = createInterface({ input: stdin, output: silent, terminal: true });
  const lines = reader[Symbol.asyncIterator]();
  async function ask(prompt: string): Promise<string> {
    stderr.write(prompt);
    const line = await lines.next();
    stderr.write('\n');
    if (line.done) throw new CliError('Cancelled; nothing was changed.');
    return line.value;
  }
  try {
    const password = await ask('Password: ');
    if (password !== (await ask('Again: '))) throw badInput('The two passwords differ; nothing was changed.');
    return password;
  } finally {
    reader.close();
  }
}
