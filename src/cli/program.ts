import { Command, InvalidArgumentError, Option } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { DEFAULT_STACK_NAME } from '../app/outputs.js';
import { ban, unban } from './bans/commands.js';
import { catalogOf, type Deployment, findDeployment, type TargetFlags } from './common/deployment.js';
import { lockoutOf } from './common/limiters.js';
import type { Answer, Terminal } from './common/terminal.js';
import { doctor } from './health/doctor.js';
import { listLocks } from './locks/list.js';
import { status, unlock } from './locks/status-and-unlock.js';
import { contentsOf } from './policy/change.js';
import {
  applyPolicy,
  getPolicy,
  policyHistory,
  rollBackPolicy,
  type SetFlags,
  setPolicy,
  unsetPolicy,
} from './policy/commands.js';
import { readCurrent } from './policy/store.js';
import { resetQuota, showQuota } from './quotas/commands.js';
import { replay } from './replay/command.js';
import type { Layout } from './replay/history.js';
import { rotate } from './secret/commands.js';
import { addUser, changeUser } from './users/commands.js';

export type Flags = TargetFlags & { readonly json?: boolean };
type Run = (command: (deployment: Deployment, flags: Flags) => Promise<Answer>) => Promise<void>;

const EXIT_CODES = `
Exit codes:
  0  done
  1  the deployment could not be reached, refused, or failed a check
  2  bad arguments or an invalid policy
  3  someone else changed the policy first`;

const examples = (...lines: string[]): string =>
  `\nExamples:\n${lines.map((line) => `  lambda-limiter ${line}`).join('\n')}`;

function whole(text: string): number {
  if (/^\d{1,13}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number.');
}

function limitOfPlan(text: string): number {
  if (/^(\d{1,13}|infinity)$/i.test(text)) return /^\d/.test(text) ? Number(text) : Number.POSITIVE_INFINITY;
  throw new InvalidArgumentError('Give a whole number, or Infinity.');
}

/** For a flag that takes a list with commas, and may be given more than once. */
function joined(text: string, earlier: string | undefined): string {
  return earlier === undefined ? text : `${earlier},${text}`;
}

/** Declares every command. Each hands its answer to `print`. */
export function createProgram(terminal: Terminal, print: (answer: Answer) => void): Command {
  const run: Run = async (command) =>
    print(await command(await findDeployment(program.opts(), terminal), program.opts()));
  const program: Command = new Command('lambda-limiter')
    .description('Operates a lambda-limiter deployment.')
    .version(manifest.version)
    .addOption(
      new Option('--local', "the 'npm start' running from this folder").conflicts(['stack', 'table', 'secret']),
    )
    .addOption(
      new Option('--stack <name>', `a deployed stack (default: ${DEFAULT_STACK_NAME})`).conflicts(['table', 'secret']),
    )
    .addOption(new Option('--table <name>', "a limiter's table, for deployments of the middleware alone"))
    .addOption(
      new Option(
        '--secret <id>',
        "with --table: the key's Secrets Manager ARN or name (or put the key in LIMITER_SECRET)",
      ),
    )
    .option(
      '--attributes <names>',
      "the table's two keys and TTL attribute, such as PK,SK,TTL (default: asks the table)",
    )
    .option('--limiters <file>', "your limiters' names and options, as JSON or YAML")
    .option('--limiter <name>', 'the limiter to use, if there are several')
    .option('--profile <name>', 'AWS profile')
    .option('--region <name>', 'AWS region')
    .option('--json', 'answer in JSON')
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      writeOut: (text) => terminal.stdout.write(text),
      writeErr: (text) => terminal.stderr.write(text),
      // It is thrown too, and printed in the same way as any other error.
      outputError: () => {},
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

  addLockCommands(program, terminal, run);
  addBanCommands(program, run);
  addQuotaCommands(program.command('quota').description("Shows or resets one key's rate limit, or its slots"), run);
  addPolicyCommands(program.command('policy').description('Changes limits without a deploy'), terminal, run);
  addUserCommands(program.command('user').description("Manages the login stack's accounts"), terminal, run);
  program
    .command('secret')
    .description("Manages the limiter's secret")
    .addHelpText('after', examples('secret rotate'))
    .command('rotate')
    .description('Replaces the signing key, and keeps every count, lock and ban. Upgrade every function first')
    .option('--revoke', 'after a leak: also void every device token, session and link')
    .addHelpText('after', examples('secret rotate', 'secret rotate --revoke'))
    .action(({ revoke = false }) => run((deployment) => rotate(deployment, revoke)));
  program
    .command('doctor')
    .description('Checks the table, its TTL, the secret and the policy')
    .addHelpText('after', examples('doctor --profile production'))
    .action(() => run(doctor));
  program
    .command('replay <file>')
    .description('Runs a sign-in history through the lockout, to see whom it would refuse. It needs no AWS')
    .option('--policy <file>', 'a candidate policy, to compare with the current rules')
    .option(
      '--columns <places>',
      'where the fields are, by column or dotted path: time=published,ip=client.ipAddress. Name a field again for a place to fall back on',
      joined,
    )
    .option('--failure <values>', 'the outcomes that mean a wrong password, such as fp,fu', joined)
    .option('--success <values>', 'the outcomes that mean a sign-in. Other rows are skipped', joined)
    .addHelpText(
      'after',
      "\nWith --stack, --local or --table, the current rules are that deployment's, with its live policy.",
    )
    .addHelpText('after', examples('replay sign-ins.csv --limiters limiters.yaml --policy tighter.yaml'))
    .action(async (file: string, { policy: candidateFile, ...layout }: Layout & { policy?: string }) => {
      const flags = program.opts<Flags>();
      const deployment = flags.stack || flags.local || flags.table ? await findDeployment(flags, terminal) : undefined;
      const currentPolicy = deployment ? contentsOf(await readCurrent(deployment.store)).document : {};
      const catalog = deployment?.catalog ?? catalogOf(flags, terminal);
      const source = deployment
        ? "the deployment's rules and live policy"
        : (flags.limiters ?? "the library's default rule");
      print(
        await replay({ file, catalog, limiter: flags.limiter, source, currentPolicy, candidateFile, layout }, terminal),
      );
    });
  return program;
}

function addLockCommands(program: Command, terminal: Terminal, run: Run): void {
  const targeted = (name: string, description: string): Command =>
    program
      .command(`${name} [resource]`)
      .description(description)
      .option('--ip <address>', "the client's address")
      .option('--key <hash>', 'the account, by its hash in the logs')
      .option('--client <hash>', 'the address, by its hash in the logs')
      .option('--site', "the counter of the rule by 'site'")
      .addHelpText('after', examples(`${name} alice@example.com`, `${name} --ip 203.0.113.7`, `${name} --key 'v1#…'`));

  targeted('status', 'Says why a customer is refused, and shows the counters and the hashes in the logs').action(
    (resource, target) => run((deployment, { limiter }) => status(deployment, limiter, { resource, ...target })),
  );
  targeted('unlock', 'Frees an account everywhere, an address, one account at one address, or the site')
    .option(
      '--revoke-devices',
      "also void the account's device tokens and familiar addresses, as after a password change",
    )
    .action((resource, { revokeDevices, ...target }) =>
      run((deployment, { limiter }) => unlock(deployment, limiter, { resource, ...target }, revokeDevices)),
    );
  program
    .command('locks')
    .description('Lists what is locked now. It scans the whole table')
    .option('--limit <count>', 'stop after this many locks', whole)
    .addHelpText('after', examples('locks', 'locks --limit 20'))
    .action(({ limit = Number.POSITIVE_INFINITY }) =>
      run(async (deployment, { limiter, json = false }) =>
        listLocks(await lockoutOf(deployment, limiter), limit, json, terminal),
      ),
    );
}

function addBanCommands(program: Command, run: Run): void {
  const targeted = (name: string, description: string): Command =>
    program
      .command(`${name} [range]`)
      .description(description)
      .option('--client <hash>', 'the client, by its hash in the logs')
      .addHelpText('after', examples(`${name} 203.0.113.0/24`, `${name} --client 'v1#…'`));

  targeted('ban', 'Refuses an address, a range or a client for a time')
    .option('--for <duration>', 'how long', '1h')
    .action((range, { client, for: length }) => run((deployment) => ban(deployment, { range, client }, length)));
  targeted('unban', 'Ends a ban early').action((range, { client }) =>
    run((deployment) => unban(deployment, { range, client })),
  );
}

function addQuotaCommands(quota: Command, run: Run): void {
  const targeted = (name: string, description: string): Command =>
    quota
      .command(`${name} [key]`)
      .description(description)
      .option('--ip <address>', 'for a limit by address')
      .addHelpText('after', examples(`quota ${name} alice@example.com --limiter me`));

  targeted('show', 'Shows what a key has used')
    .option('--limit <units>', "this caller's own limit, if your code gives one", limitOfPlan)
    .action((key, { ip, limit }) =>
      run((deployment, { limiter }) => showQuota(deployment, { limiter, key, ip }, limit)),
    );
  targeted('reset', 'Forgets what a key has spent').action((key, { ip }) =>
    run((deployment, { limiter }) => resetQuota(deployment, { limiter, key, ip })),
  );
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
    .command('set <path> [value...]')
    .description('Overrides one value')
    .option('--add', 'add to the allow or deny list, in place of replacing it')
    .option('--file <file>', 'take the ranges from a text file, one a line, with # for comments')
    .addHelpText(
      'after',
      examples(
        'policy set login.pair.lockFor 5m,15m,1h',
        'policy set me.limit 30',
        'policy set deny 203.0.113.0/24 --add',
        'policy set deny --file blocklist.txt',
      ),
    )
    .action((path: string, words: string[], flags: SetFlags) =>
      run((deployment) => setPolicy(deployment, path, words, flags, terminal.typedIn)),
    );
  policy
    .command('unset <path> [ranges...]')
    .description('Goes back to the value in the code, or takes ranges off a list')
    .addHelpText('after', examples('policy unset login.pair.maxFailures', 'policy unset deny 203.0.113.0/24'))
    .action((path: string, ranges: string[]) => run((deployment) => unsetPolicy(deployment, path, ranges)));
  policy
    .command('apply <file>')
    .description('Replaces the whole policy, but not its bans, with a JSON or YAML file')
    .addHelpText('after', examples('policy apply policy.yaml'))
    .action((file: string) => run((deployment) => applyPolicy(deployment, file, terminal.typedIn)));
  policy
    .command('history')
    .description('Lists the last twenty versions, and what each changed')
    .action(() => run(policyHistory));
  policy
    .command('rollback')
    .argument('[version]', 'default: the one before the current', whole)
    .description('Saves an earlier version as the newest')
    .addHelpText('after', examples('policy rollback', 'policy rollback 4'))
    .action((version?: number) => run((deployment) => rollBackPolicy(deployment, version)));
}

function addUserCommands(user: Command, terminal: Terminal, run: Run): void {
  user.addHelpText('after', examples('user add alice@example.com', 'user disable alice@example.com'));
  user
    .command('add <username>')
    .description('Adds an account, with a password from a hidden prompt or standard input')
    .option('--replace', 'give an existing account this password, enable and unlock it, and revoke its devices')
    .option('--email <address>', 'where its unlock links go (default: the username, if that is an address)')
    .addHelpText('after', examples('user add alice@example.com', 'user add alice@example.com --replace < password.txt'))
    .action((username: string, options: { replace?: boolean; email?: string }) =>
      run((deployment) => addUser(deployment, username, options, terminal)),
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
