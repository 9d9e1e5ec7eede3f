// Once a method has an authorizer, its Allow is enough for every caller whom the resource policy does not deny. This
// does not interpret IAM. It accepts a few plain forms in which that changes nothing, and refuses the rest.
import { isDeepStrictEqual } from 'node:util';
import { CfnRestApi, type RestApi } from 'aws-cdk-lib/aws-apigateway';
import { isRecord } from '../src/base/validate.js';
import { at } from '../src/http/sources/lookup.js';
import { renderedProperties } from './rendered.js';

interface Statement {
  readonly Effect?: string;
  readonly Principal?: unknown;
  readonly Action?: unknown;
  readonly Resource?: unknown;
  readonly Condition?: object;
}

const WOULD_OPEN =
  "The API's resource policy allows only some callers, and RateLimitAuthorizer's Allow would let in the rest. " +
  "Allow everyone ('*') 'execute-api:Invoke' on 'execute-api:/*' and add an explicit Deny for the others, " +
  'or use rateLimitGuard in the handler instead.';

const CANNOT_BE_READ =
  "The API's resource policy cannot be read at synth, so RateLimitAuthorizer's Allow might let in callers whom it " +
  'keeps out. Define the API in this app, with a plain policy or none, or use rateLimitGuard in the handler instead.';

const CALL_ACTIONS: readonly unknown[] = ['*', 'execute-api:*', 'execute-api:Invoke'];

/** A resource with only wildcards after the API: `*`, `execute-api:/*`, or an ARN that ends in them. */
const WHOLE_API = /(^|:|execute-api:\/)\*(\/\*)*$|:\w+\/\*(\/\*)*$/;

const OPPOSITES = [
  ['IpAddress', 'NotIpAddress'],
  ['StringEquals', 'StringNotEquals'],
] as const;

/** Why an authorizer is not safe under this API's policy. Empty if it is safe. */
export function objectionsTo(api: RestApi): string[] {
  const statements = statementsOf(api);
  if (!statements) return [CANNOT_BE_READ];
  const denies = statements.filter(({ Effect }) => Effect === 'Deny');
  const allows = statements.filter(({ Effect }) => Effect !== 'Deny');
  const leavesNobodyOut = (allow: Statement): boolean =>
    coversEveryCall(allow) && (!allow.Condition || denies.some((deny) => deniesTheRest(allow, deny)));
  return allows.length === 0 || allows.some(leavesNobodyOut) ? [] : [WOULD_OPEN];
}

/** Returns undefined if the policy is known only at deploy. */
function statementsOf(api: RestApi): Statement[] | undefined {
  const resource = api.node.defaultChild;
  if (!(resource instanceof CfnRestApi) || resource.bodyS3Location) return undefined;
  const properties = renderedProperties(resource);
  const given = at(properties, 'Policy') ?? at(properties, 'Body', 'x-amazon-apigateway-policy');
  if (given === undefined) return [];
  const policy: unknown = typeof given === 'string' ? JSON.parse(given) : given;
  const statements = [at(policy, 'Statement')].flat();
  // A condition or a reference stands where a statement would.
  return statements.every((one) => isRecord(one) && 'Effect' in one) ? (statements as Statement[]) : undefined;
}

/** Every principal, on every method. */
function coversEveryCall({ Principal, Action, Resource }: Statement): boolean {
  const isEveryone = Principal === '*' || isDeepStrictEqual(Principal, { AWS: '*' });
  const isAboutCalls = [Action].flat().some((action) => CALL_ACTIONS.includes(action));
  return isEveryone && isAboutCalls && [Resource].flat().some((arn) => WHOLE_API.test(textOf(arn)));
}

/** Whether both test one key for the same values, with opposite operators. */
function deniesTheRest(allow: Statement, deny: Statement): boolean {
  const areOpposite = OPPOSITES.some(([is, isNot]) => {
    const test = at(allow.Condition, is);
    const hasOneKey = Object.keys(Object(test)).length === 1;
    return hasOneKey && isDeepStrictEqual([allow.Condition, deny.Condition], [{ [is]: test }, { [isNot]: test }]);
  });
  return areOpposite && coversEveryCall(deny);
}

/** A part that is known only at deploy, such as the region, becomes a plain word. */
function textOf(value: unknown): string {
  const join = at(value, 'Fn::Join');
  if (Array.isArray(join) && Array.isArray(join[1])) return join[1].map(textOf).join(join[0]);
  return typeof value === 'string' ? value : 'unknown';
}
