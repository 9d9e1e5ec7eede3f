import { CommanderError } from 'commander';
import { printable } from '../base/text.js';
import { badInput, EXIT, toCliError } from './common/failures.js';
import type { Terminal } from './common/terminal.js';
import { createProgram } from './program.js';

/** Runs one command line, and returns the exit code. */
export async function runCli(args: readonly string[], terminal: Terminal): Promise<number> {
  // Not from the parsed options, because parsing may be what fails.
  const asJson = args.includes('--json');
  let exitCode: number = EXIT.ok;
  const program = createProgram(terminal, ({ json, lines, exitCode: code = EXIT.ok }) => {
    if (!asJson) terminal.stdout.write(`${lines.join('\n')}\n`);
    else if (json !== undefined) terminal.stdout.write(`${toJson(json)}\n`);
    exitCode = code;
  });
  try {
    await program.parseAsync(args, { from: 'user' });
    return exitCode;
  } catch (error) {
    const isUsage = error instanceof CommanderError;
    // Commander has printed the help or the version.
    if (isUsage && /^commander\.(help|version)/.test(error.code)) return error.exitCode === 0 ? EXIT.ok : EXIT.badInput;
    const { code, message, exitCode } = isUsage ? badInput(error.message.replace('\n', ' ')) : toCliError(error);
    terminal.stderr.write(`${asJson ? toJson({ error: { code, message } }) : printable(message)}\n`);
    return exitCode;
  }
}

/** JSON leaves some characters as they are that a terminal would act on. */
function toJson(value: unknown): string {
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(value, null, 2).replace(/[\u007f-\u009f\u202a-\u202e\u2066-\u2069]/g, escaped);
}
