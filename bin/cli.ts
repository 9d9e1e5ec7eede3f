#!/usr/bin/env node
import { setFlagsFromString } from 'node:v8';
import { runCli } from '../src/cli/run.js';

// An operator can do nothing about the SDK's plans, and the notice would bury the answer.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';

// V8 would let a long replay's garbage grow to three times its data before collecting it.
setFlagsFromString('--heap-growing-percent=40');

// As when the output goes to `head`.
process.stdout.on('error', () => process.exit());

process.exitCode = await runCli(process.argv.slice(2), {
  stdin: process.stdin,
  stdout: process.stdout,
  stderr: process.stderr,
  secret: process.env.LIMITER_SECRET,
  cwd: process.cwd(),
  // npm runs a script from the package's root, but a file argument means the folder it was typed in.
  typedIn: (process.env.npm_lifecycle_event === 'cli' && process.env.INIT_CWD) || process.cwd(),
});
