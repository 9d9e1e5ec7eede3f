import { Command } from 'commander';
import { printable } from '../src/base/text.js';
import { findDeployment, flagsForUrl, type TargetFlags } from '../src/cli/common/deployment.js';
import { SmokeTest } from '../src/cli/health/smoke.js';

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';

const command = new Command('npm run smoke --')
  .description('Checks a running login API: its limit under parallel guesses, its table, an unlock and the TTL.')
  .argument('<url>', "the stack's Url output, or that of npm start")
  .option('--stack <name>', 'the stack behind that URL, if it has another name than the default')
  .option('--profile <name>', 'AWS profile')
  .option('--region <name>', "AWS region (default: the URL's, or your profile's)")
  .addHelpText('after', '\nExit codes:\n  0  all passed\n  1  a check failed\n  2  a check could not be made')
  .showHelpAfterError()
  .parse();
const [url = ''] = command.args;
if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
  command.error(`${printable(url)} is not a URL; give one that begins with https:// or http://.`, { exitCode: 2 });
}

const { stdin, stdout, stderr } = process;
const terminal = { stdin, stdout, stderr, secret: undefined, cwd: process.cwd(), typedIn: process.cwd() };
const test = new SmokeTest(url, async () => findDeployment(flagsForUrl(url, command.opts<TargetFlags>()), terminal));

const results = new Set<string>();
for await (const { name, result, detail } of test.run()) {
  console.log(`${result.padEnd(11)}  ${name.padEnd(6)}  ${printable(detail)}`);
  results.add(result);
}
if (results.has('FAILED')) {
  console.error(`The check of ${url} failed.`);
  process.exitCode = 1;
} else if (results.has('not checked')) {
  console.error('Nothing failed, but not everything could be checked.');
  process.exitCode = 2;
} else {
  console.log('The lockout works.');
}
