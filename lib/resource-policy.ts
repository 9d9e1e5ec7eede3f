// Once a method has an authorizer, its Allow is enough for every caller whom the resource policy does not deny.
import { Stack } from 'aws-cdk-lib';
import { CfnRestApi, type RestApi } from 'aws-cdk-lib/aws-apigateway';
import { isRecord } from '../src/base/validate.js';
import { at } from '../src/http/sources/lookup.js';

interface Statement {
  readonly Effect?: string;
  readonly Principal?: unknown;
  readonly Action?: unknown;
  readonly Resource?: unknown;
  readonly Condition?: object;
}

const WOULD_OPEN =
  "The API's resource policy allows only some callers, and RateLimitAuthorizer's Allow would let in the rest. " +
  "Allow everyone ('*') on 'execute-api:/*' and add an explicit Deny for the others, " +
  'or use rateLimitGuard in the handler instead.';

const CANNOT_BE_READ =
  "The API's resource policy cannot be read at synth, so RateLimitAuthorizer's Allow might let in callers whom it " +
  'keeps out. Define the API in this app, with a plain policy or none, or use rateLimitGuard in the handler instead.';

/** Why an authorizer is not safe on this API. Empty if it is safe. */
export function objectionsTo(api: RestApi): string[] {
  const statements = statementsOf(api);
  if (!statements) return [CANNOT_BE_READ];
  return reliesOnSilence(statements.filter(isAboutCalls)) ? [WOULD_OPEN] : [];
}

/** Returns undefined if the policy is known only at deploy. */
function statementsOf(api: RestApi): Statement[] | undefined {
  const resource = api.node.defaultChild;
  if (!(resource instanceof CfnRestApi) || resource.bodyS3Location) return undefined;
  // Only the resource as it goes into the template has the property overrides.
  const rendered = Stack.of(api).resolve(Reflect.get(resource, '_toCloudFormation').call(resource));
  const properties = at(Object.values(rendered.Resources)[0], 'Properties');
  const given = at(properties, 'Policy') ?? at(properties, 'Body', 'x-amazon-apigateway-policy');
  if (given === undefined) return [];
  const policy: unknown = typeof given === 'string' ? JSON.parse(given) : given;
  const statements = [at(policy, 'Statement')].flat();
  // A condition or a reference stands where a statement would.
  return statements.every((one) => isRecord(one) && 'Effect' in one) ? (statements as Statement[]) : undefined;
}

/** Whether the policy keeps some callers out only by not allowing them. */
function reliesOnSilence(statements: readonly Statement[]): boolean {
  const allows = statements.filter(({ Effect }) => Effect === 'Allow');
  const denies = statements.filter(({ Effect }) => Effect === 'Deny');
  const leavesNobodyOut = (allow: Statement): boolean =>
    isForAll(allow) && (!allow.Condition || denies.some((deny) => isForAll(deny) && areOpposites(allow, deny)));
  return allows.length > 0 && !allows.some(leavesNobodyOut);
}

const CALL_ACTION = /^(\*|execute-api:(\*|invoke\*?))$/i;

function isAboutCalls({ Action = '*' }: Statement): boolean {
  return [Action].flat().some((action) => CALL_ACTION.test(textOf(action)));
}

/** A resource with only wildcards after the API: `*`, `execute-api:/*`, or an ARN that ends in them. */
const WHOLE_API = /(^|:|execute-api:\/)\*(\/\*)*$|:\w+\/\*(\/\*)*$/;

/** Every principal, on every method. */
function isForAll({ Principal, Resource }: Statement): boolean {
  const isEveryone = ['"*"', '{"AWS":"*"}'].includes(JSON.stringify(Principal));
  return isEveryone && [Resource].flat().some((arn) => WHOLE_API.test(textOf(arn)));
}

/** A part that is known only at deploy, such as the region, becomes a plain word. */
function textOf(value: unknown): string {
  const join = at(value, 'Fn::Join');
  if (Array.isArray(join) && Array.isArray(join[1])) return join[1].map(textOf).join(join[0]);
  return typeof value === 'string' ? value : 'unknown';
}

/** As `IpAddress` and `NotIpAddress` are, with the same values. */
function areOpposites(allow: Statement, deny: Statement): boolean {
  const [allowed, denied] = [allow, deny].map(({ Condition = {} }) => JSON.stringify(Condition));
  return (
    denied !== allowed && denied?.replace('Not', '') === allowed && Object.keys(allow.Condition ?? {}).length === 1
  );
}
