import { type App, Validations } from 'aws-cdk-lib';
import { AwsSolutionsChecks } from 'cdk-nag';
import type { IConstruct } from 'constructs';
import { SETTING_NAMES, toSettings } from '../../src/app/api/settings.js';
import { DEFAULT_STACK_NAME } from '../../src/app/outputs.js';
import { warnOfUnknown } from '../unknown-props.js';
import { LoginStack } from './login-stack.js';

const TESTED_RUNTIME = { L1: 'Node 24 is the newest runtime that the tests run these bundles on.' };

/** By construct path, so that a finding anywhere else still fails the synth. */
const ACKNOWLEDGED: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  Api: {
    APIG1: 'Access logs need the account-wide CloudWatch role, and would keep plain addresses.',
    APIG2: 'The handlers validate bodies themselves, so that every 400 is a problem document with its remedy.',
    APIG4: 'The page and /login are public by nature, /me verifies its own JWT, and the internal route needs a key.',
    APIG6: 'Execution logs need the account-wide CloudWatch role. The functions log for themselves.',
    COG4: 'Accounts live in DynamoDB, so there is no Cognito user pool.',
  },
  'Limiter/Table': { DDB3: 'Counters expire by themselves, and a backup would only keep personal data for longer.' },
  'Limiter/Secret': { SMG4: 'Rotation is off until rotateSecretEvery is set, since older releases cannot follow it.' },
  'Limiter/Rotation/Function': TESTED_RUNTIME,
  Page: TESTED_RUNTIME,
  Me: TESTED_RUNTIME,
  Whoami: TESTED_RUNTIME,
  Login: TESTED_RUNTIME,
  Unlock: TESTED_RUNTIME,
  UnlockLink: TESTED_RUNTIME,
  UnlockLinkRole: {
    'IAM5[Resource::arn:<AWS::Partition>:ses:<AWS::Region>:<AWS::AccountId>:identity/*]':
      "A condition fixes the sender's address. In the sandbox, SES also checks the recipient's identity.",
    'IAM5[Resource::arn:<AWS::Partition>:ses:<AWS::Region>:<AWS::AccountId>:configuration-set/*]':
      "The sender's identity may have any configuration set as its default.",
  },
};

/** Adds the reference stack, configured from the app's context and checked by cdk-nag. */
export function addLoginStack(app: App): LoginStack {
  const given = SETTING_NAMES.map((name) => [name, fromContext(name, app.node.tryGetContext(name))]);
  const settings = toSettings(Object.fromEntries(given.filter(([, value]) => value !== undefined)));
  const stack = new LoginStack(app, app.node.tryGetContext('stackName') ?? DEFAULT_STACK_NAME, { settings });
  warnOfUnknownSettings(stack);

  Validations.of(app).addPlugins(new AwsSolutionsChecks(app));
  for (const [path, findings] of Object.entries(ACKNOWLEDGED)) {
    const construct = path
      .split('/')
      .reduce<IConstruct | undefined>((parent, id) => parent?.node.tryFindChild(id), stack);
    if (!construct) continue;
    for (const [rule, reason] of Object.entries(findings)) {
      Validations.of(construct).acknowledge({ id: `AwsSolutions-${rule}`, reason });
    }
  }
  return stack;
}

// Not an error, as context also comes from the user's ~/.cdk.json. The CDK's own keys all have punctuation.
function warnOfUnknownSettings(stack: LoginStack): void {
  const given = Object.keys(stack.node.getAllContext()).filter((name) => /^\w+$/.test(name));
  warnOfUnknown(stack, 'a setting', given, ['stackName', ...SETTING_NAMES]);
}

// cdk.json gives typed values, but `-c name=value` gives only strings.
function fromContext(name: string, value: unknown): unknown {
  if (typeof value !== 'string') return value;
  try {
    return JSON.parse(value);
  } catch {
    return name === 'lockFor' && value.includes(',') ? value.split(',') : value;
  }
}
