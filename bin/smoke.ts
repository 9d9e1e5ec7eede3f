import { Command } from 'commander';
import { messageOf } from '../src/base/errors.js';
import { smokeTest } from '../src/cli/health/smoke.js';

const [url = ''] = new Command('npm run smoke --')
  .description('Checks a running login API: wrong passwords for a random name until it locks, then the 429.')
  .argument('<url>', "the stack's Url output, or that of npm start")
  .showHelpAfterError()
  .parse().args;

try {
  await smokeTest(url, console.log);
  console.log('The lockout works.');
} catch (error) {
  console.error(`The check of ${url} failed: ${messageOf((error as Error).cause ?? error)}`);
  process.exitCode = 1;
}
