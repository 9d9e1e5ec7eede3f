import { Duration, Stack } from 'aws-cdk-lib';
import {
  CfnGatewayResponse,
  IdentitySource,
  RequestAuthorizer,
  ResponseType,
  type RestApi,
} from 'aws-cdk-lib/aws-apigateway';
import type { Function as LambdaFunction } from 'aws-cdk-lib/aws-lambda';
import { Construct } from 'constructs';
import * as v from 'valibot';
import { toWaitSeconds } from '../src/base/duration.js';
import { check, fields, label, must, text, withMethod } from '../src/base/validate.js';
import { longestWaitMs } from '../src/counters/units/slices.js';
import { type AddressSetting, checkAddressSource } from '../src/http/client-address.js';
import { refusalProblem } from '../src/http/problem.js';
import { type QuotaOptions, quotaFields, toQuota } from '../src/rate/quota.js';
import type { LimiterTable } from './limiter-table.js';
import { checkEnvironmentSize, nodeFunction, prebuilt } from './node-function.js';
import { ProblemResponse } from './problem-response.js';
import { objectionsTo } from './resource-policy.js';

export interface RateLimitAuthorizerProps extends QuotaOptions {
  /** Its ACCESS_DENIED response becomes a 429, for every method and every kind of denial. */
  readonly api: RestApi;
  readonly table: LimiterTable;
  /** The limiter's name, in counters, metrics and the live policy. */
  readonly name: string;
  /** @default whoever connected to API Gateway */
  readonly address?: AddressSetting;
  /**
   * The origin whose scripts may read the 429.
   * @default '*'
   */
  readonly corsOrigin?: string;
}

const RESPONSE_ID = 'RateLimitDenied';

const propsSchema = v.pipe(
  fields({
    ...quotaFields,
    api: must(
      (api) => Construct.isConstruct(api) && 'restApiId' in api,
      "give a RestApi. An HTTP API cannot turn an authorizer's denial into a 429, so use rateLimitGuard in its handler",
    ),
    table: withMethod('connect', 'give a LimiterTable'),
    name: label,
    address: must((value) => typeof value !== 'function', 'a prebuilt function cannot run yours, so give a setting'),
    corsOrigin: v.optional(text("give an origin, such as 'https://app.example.com'")),
  }),
  v.check(({ limit, lease = 1 }) => lease <= limit, 'give a lease of at most the limit'),
);

/**
 * Puts an exact limit by client address in front of any REST integration.
 *
 * @example
 * const authorizer = new RateLimitAuthorizer(stack, 'Limit', { api, table, name: 'search', limit: 100, window: '1m' });
 * api.root.addMethod('GET', integration, { authorizer });
 */
export class RateLimitAuthorizer extends RequestAuthorizer {
  readonly function: LambdaFunction;
  readonly #api: RestApi;
  readonly #longestWaitMs: number;

  constructor(scope: Construct, id: string, props: RateLimitAuthorizerProps) {
    check(propsSchema, { address: undefined, ...props }, 'INVALID_OPTIONS');
    // Throws on a bad setting now, and not in the deployed function.
    checkAddressSource(props.address);
    const { api, table, corsOrigin, ...settings } = props;
    const handler = nodeFunction(scope, `${id}Function`, {
      directory: prebuilt('authorizer'),
      memorySize: 512,
      environment: { AUTHORIZER_SETTINGS: JSON.stringify({ ...settings, attributes: table.attributes }) },
    });
    table.connect(handler);
    checkEnvironmentSize(handler, 'give fewer trustedProxies');
    super(scope, id, {
      handler,
      identitySources: [IdentitySource.context('identity.sourceIp')],
      // A cached Allow would let requests through uncounted.
      resultsCacheTtl: Duration.seconds(0),
    });
    this.function = handler;
    this.#api = api;
    this.#longestWaitMs = longestWaitMs(toQuota(props));
    this.#answerDenialsWith429(corsOrigin);
    // At synth, because statements may still be added.
    this.node.addValidation({ validate: () => [...objectionsTo(api), ...rivalResponses(api)] });
  }

  // AWS documents static values in a gateway response's headers, and the authorizer's context only in its body.
  // So the header has the longest wait that any of the API's limits can ask for, and the body the exact one.
  #answerDenialsWith429(corsOrigin: string | undefined): void {
    const waitsMs = this.#api.node.root.node
      .findAll()
      .flatMap((other) => (#api in other && other.#api === this.#api ? other.#longestWaitMs : []));
    const fixed = refusalProblem({ reason: 'rate', retryAfterSeconds: toWaitSeconds(Math.max(...waitsMs)) });
    const body = fixed.body.replace(/(?<="retryAfterSeconds":)\d+/, () => '0$context.authorizer.waitAfterZero');
    // An API has one ACCESS_DENIED response, which all of its authorizers share.
    const shared = this.#api.node.tryFindChild(RESPONSE_ID)?.node.defaultChild as CfnGatewayResponse | undefined;
    if (shared) {
      const retryAfter = { 'gatewayresponse.header.Retry-After': `'${fixed.headers['Retry-After']}'` };
      shared.responseParameters = { ...shared.responseParameters, ...retryAfter };
      this.#api.latestDeployment?.addToLogicalId(retryAfter);
    } else {
      const type = ResponseType.ACCESS_DENIED;
      new ProblemResponse(this.#api, RESPONSE_ID, {
        restApi: this.#api,
        type,
        problem: { ...fixed, body },
        corsOrigin,
      });
    }
  }
}

/** Whichever response is deployed last would replace the other. */
function rivalResponses(api: RestApi): string[] {
  const idOf = (restApiId: string): string => JSON.stringify(Stack.of(api).resolve(restApiId));
  const ours = api.node.tryFindChild(RESPONSE_ID)?.node.defaultChild;
  return api.node.root.node
    .findAll()
    .filter((one): one is CfnGatewayResponse => one instanceof CfnGatewayResponse && one !== ours)
    .filter(
      ({ responseType, restApiId }) => responseType === 'ACCESS_DENIED' && idOf(restApiId) === idOf(api.restApiId),
    )
    .map(
      ({ node }) =>
        `${node.path} is the API's ACCESS_DENIED response, which RateLimitAuthorizer needs for its 429. ` +
        'Remove it, or use rateLimitGuard in the handler instead.',
    );
}
