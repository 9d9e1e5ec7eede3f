import { Command, CommanderError, Option } from 'commander';
import { DEFAULT_STACK_NAME } from '../app/outputs.js';
import { type Deployment, findDeployment, type TargetFlags } from './deployment.js';
import { doctor } from './doctor.js';
import { EXIT, toCliError } from './failures.js';
import { status, unlock } from './lock-commands.js';
import { applyPolicy, getPolicy, setPolicy, unsetPolicy } from './policy-commands.js';
import type { Answer, Terminal } from './terminal.js';
import { addUser, changeUser } from './user-commands.js';

type Flags = TargetFlags & { readonly json?: boolean };
type Run = (command: (deployment: Deployment) => Promise<Answer>) => Promise<void>;

const EXIT_CODES = `
Exit codes:
  0  done
  1  the deployment could not be reached, refused, or failed a check
  2  bad arguments or an invalid policy
  3  someone else changed the policy first`;

const examples = (...lines: string[]): string =>
  `\nExamples:\n${lines.map((line) => `  lambda-limiter ${line}`).join('\n')}`;

/** Returns the exit code. */
export async function runCli(args: readonly string[], terminal: Terminal): Promise<number> {
  let exitCode: number = EXIT.ok;
  const program = createProgram(terminal, async (command) => {
    const flags = program.opts<Flags>();
    const answer = await command(await findDeployment(flags, terminal));
    terminal.stdout.write(`${flags.json ? JSON.stringify(answer.json, null, 2) : answer.lines.join('\n')}\n`);
    exitCode = answer.exitCode ?? EXIT.ok;
  });
  try {
    await program.parseAsync(args, { from: 'user' });
    return exitCode;
  } catch (error) {
    // Commander has printed its own.
    if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.ok : EXIT.badInput;
    const failure = toCliError(error);
    terminal.stderr.write(`${failure.message}\n`);
    return failure.exitCode;
  }
}

export function createProgram(terminal: Terminal, run: Run): Command {
  const program = new Command('lambda-limiter')
    .description('Operates a lambda-limiter deployment.')
    .addOption(
      new Option('--local', "the 'npm start' running from this folder").conflicts(['stack', 'table', 'secret']),
    )
    .addOption(
      new Option('--stack <name>', `a deployed stack (default: ${DEFAULT_STACK_NAME})`).conflicts(['table', 'secret']),
    )
    .addOption(new Option('--table <name>', "a limiter's table, for deployments of the middleware alone"))
    .addOption(new Option('--secret <id>', "with --table: the key's Secrets Manager ARN or name"))
    .option('--limiters <file>', "your limiters' names and options, as JSON or YAML")
    .option('--limiter <name>', 'the lockout to use, if there are several')
    .option('--profile <name>', 'AWS profile')
    .option('--region <name>', 'AWS region')
    .option('--json', 'answer in JSON')
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      writeOut: (text) => terminal.stdout.write(text),
      writeErr: (text) => terminal.stderr.write(text),
    })
    .exitOverride()
    .addHelpText(
      'after',
      examples(
        'status alice@example.com',
        'unlock demo@example.com --local',
        'policy set login.pair.maxFailures 3',
        'doctor --table my-limiter --secret my-limiter-key',
      ),
    )
    .addHelpText('after', EXIT_CODES);

  const lockCommands = [
    ['status', status, "Shows failures and locks, and the hashes that this customer's log lines carry"],
    ['unlock', unlock, 'Frees an account everywhere, an address, or one account at one address'],
  ] as const;
  for (const [name, command, description] of lockCommands) {
    program
      .command(`${name} [resource]`)
      .description(description)
      .option('--ip <address>', "the client's address")
      .addHelpText('after', examples(`${name} alice@example.com`, `${name} --ip 203.0.113.7`))
      .action((resource: string | undefined, { ip }: { ip?: string }) =>
        run((deployment) => command(deployment, program.opts<Flags>().limiter, { resource, ip })),
      );
  }
  addPolicyCommands(program.command('policy').description('Changes limits without a deploy'), terminal, run);
  addUserCommands(program.command('user').description("Manages the login stack's accounts"), terminal, run);
  program
    .command('doctor')
    .description('Checks the table, its TTL, the secret and the policy')
    .addHelpText('after', examples('doctor --profile production'))
    .action(() => run(doctor));
  return program;
}

function addPolicyCommands(policy: Command, terminal: Terminal, run: Run): void {
  policy.addHelpText(
    'after',
    examples('policy get', 'policy set login.pair.maxFailures 3', 'policy apply policy.yaml'),
  );
  policy
    .command('get')
    .description('Shows the policy, and every value in force')
    .addHelpText('after', examples('policy get > policy.yaml'))
    .action(() => run(getPolicy));
  policy
    .command('set <path> <value...>')
    .description('Overrides one value')
    .option('--add', 'add to the allow or deny list, in place of replacing it')
    .addHelpText(
      'after',
      examples(
        'policy set login.pair.lockFor 5m,15m,1h',
        'policy set me.limit 30',
        'policy set deny 203.0.113.0/24 --add',
      ),
    )
    .action((path: string, words: string[], { add = false }: { add?: boolean }) =>
      run((deployment) => setPolicy(deployment, path, words, add)),
    );
  policy
    .command('unset <path> [ranges...]')
    .description('Goes back to the value in the code, or takes ranges off a list')
    .addHelpText('after', examples('policy unset login.pair.maxFailures', 'policy unset deny 203.0.113.0/24'))
    .action((path: string, ranges: string[]) => run((deployment) => unsetPolicy(deployment, path, ranges)));
  policy
    .command('apply <file>')
    .description('Replaces the whole policy with a JSON or YAML file')
    .addHelpText('after', examples('policy apply policy.yaml'))
    .action((file: string) => run((deployment) => applyPolicy(deployment, file, terminal.typedIn)));
}

function addUserCommands(user: Command, terminal: Terminal, run: Run): void {
  user.addHelpText('after', examples('user add alice@example.com', 'user disable alice@example.com'));
  user
    .command('add <username>')
    .description('Adds an account, with a password from a hidden prompt or standard input')
    .option('--replace', 'give an existing account this password, and enable it')
    .addHelpText('after', examples('user add alice@example.com', 'user add alice@example.com --replace < password.txt'))
    .action((username: string, { replace = false }: { replace?: boolean }) =>
      run((deployment) => addUser(deployment, username, replace, terminal)),
    );
  const changes = {
    disable: 'Refuses sign-ins and keeps the account',
    enable: 'Accepts sign-ins again',
    remove: 'Deletes the account',
  } as const;
  for (const change of ['disable', 'enable', 'remove'] as const) {
    user
      .command(`${change} <username>`)
      .description(changes[change])
      .addHelpText('after', examples(`user ${change} alice@example.com`))
      .action((username: string) => run((deployment) => changeUser(deployment, username, change)));
  }
}
