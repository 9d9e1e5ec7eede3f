#!/usr/bin/env node
import { runCli } from '../src/cli/program.js';

// An operator can do nothing about the SDK's plans, and the notice would bury the answer.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';

process.exitCode = await runCli(process.argv.slice(2), {
  stdin: process.stdin,
  stdout: process.stdout,
  stderr: process.stderr,
  cwd: process.cwd(),
  // npm runs a script from the package's root, but a file argument means the folder it was typed in.
  typedIn: (process.env.npm_lifecycle_event === 'cli' && process.env.INIT_CWD) || process.cwd(),
});
