import { Command, InvalidArgumentError } from 'commander';
import { OFFLINE_ENVIRONMENT } from '../src/app/local/aws.js';
import { announceLocalRun } from '../src/app/local/local-run.js';
import { startLocalStack } from '../src/app/local/stack.js';
import { showMail, summarize, welcome } from '../src/app/local/terminal.js';
import { messageOf } from '../src/base/errors.js';

const between =
  (min: number, max: number) =>
  (text: string): number => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${min} to ${max}.`);
  };

const { port, replicas, verbose } = new Command('npm start --')
  .description('Runs the whole stack on 127.0.0.1, with no AWS account.')
  .option('--port <number>', 'the port, or 0 for any free one', between(0, 65_535), 3000)
  .option('--replicas <number>', 'processes that stand in for Lambda instances', between(1, 32), 3)
  .option('--verbose', "print the functions' logs and metrics as CloudWatch would get them")
  .parse()
  .opts<{ port: number; replicas: number; verbose?: boolean }>();

Object.assign(process.env, OFFLINE_ENVIRONMENT);

function onOutput(line: string, replica: number): void {
  const summary = summarize(line);
  if (verbose) console.log(line);
  else if (summary) console.log(`     replica ${replica}  ${summary}`);
}

const interrupted = new Promise((resolve) => {
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, resolve);
  // A signal sent to npm alone ends the shell between us, and never arrives here.
  const parent = process.ppid;
  if (process.env.npm_lifecycle_event === 'start') setInterval(() => process.ppid !== parent && resolve(null), 200);
});

try {
  const stack = await startLocalStack({
    port,
    replicas,
    settings: { mailFrom: 'login@example.com' },
    log: console.log,
    onOutput,
    onMail: (mail) => console.log(showMail(mail)),
  });
  process.on('exit', announceLocalRun(process.cwd(), stack));
  console.log(welcome(stack));
  await interrupted;
  await stack.stop();
} catch (error) {
  const isBusy = (error as NodeJS.ErrnoException).code === 'EADDRINUSE';
  const remedy = `stop what is using it, or choose another: npm start -- --port ${port + 1}`;
  console.error(isBusy ? `Port ${port} is already in use; ${remedy}` : messageOf(error));
  process.exitCode = 1;
}
process.exit();
