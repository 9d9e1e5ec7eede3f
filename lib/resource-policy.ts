// Once a method has an authorizer, its Allow is enough for every caller whom the resource policy does not deny.
import { Stack } from 'aws-cdk-lib';
import type { CfnRestApi, RestApi } from 'aws-cdk-lib/aws-apigateway';

interface Statement {
  readonly Effect?: string;
  readonly Principal?: unknown;
  readonly Resource?: string | readonly string[];
  readonly Condition?: object;
}

/** Whether the policy keeps some callers out only by not allowing them. */
export function reliesOnSilence(api: RestApi): boolean {
  const policy = Stack.of(api).resolve((api.node.defaultChild as CfnRestApi).policy);
  const statements: Statement[] = [(typeof policy === 'string' ? JSON.parse(policy) : policy)?.Statement ?? []].flat();
  const allows = statements.filter(({ Effect }) => Effect === 'Allow');
  const denies = statements.filter(({ Effect }) => Effect === 'Deny');
  const leavesNobodyOut = (allow: Statement): boolean =>
    isForAll(allow) && (!allow.Condition || denies.some((deny) => isForAll(deny) && areOpposites(allow, deny)));
  return allows.length > 0 && !allows.some(leavesNobodyOut);
}

/** A resource with only wildcards after the API: `*`, `execute-api:/*`, or an ARN that ends in them. */
const WHOLE_API = /(^|:|execute-api:\/)\*(\/\*)*$|:\w+\/\*(\/\*)*$/;

/** Every principal, on every method. */
function isForAll({ Principal, Resource }: Statement): boolean {
  const isEveryone = ['"*"', '{"AWS":"*"}'].includes(JSON.stringify(Principal));
  return isEveryone && [Resource].flat().some((arn) => WHOLE_API.test(`${arn}`));
}

/** As `IpAddress` and `NotIpAddress` are, with the same values. */
function areOpposites(allow: Statement, deny: Statement): boolean {
  const [allowed, denied] = [allow, deny].map(({ Condition = {} }) => JSON.stringify(Condition));
  return (
    denied !== allowed && denied?.replace('Not', '') === allowed && Object.keys(allow.Condition ?? {}).length === 1
  );
}
