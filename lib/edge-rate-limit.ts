import { CfnResource, Fn, Names, type SecretValue, Stack } from 'aws-cdk-lib';
import type { Stage } from 'aws-cdk-lib/aws-apigateway';
import { Metric, type MetricOptions } from 'aws-cdk-lib/aws-cloudwatch';
import { CfnWebACL, CfnWebACLAssociation } from 'aws-cdk-lib/aws-wafv2';
import { Construct } from 'constructs';
import * as v from 'valibot';
import { isDuration, mustBeDuration, toMs } from '../src/base/duration.js';
import { LimiterError } from '../src/base/errors.js';
import { check, fields, must, text, wholeNumber, withMethod } from '../src/base/validate.js';
import { refusalProblem } from '../src/http/problem.js';
import { corsHeaders } from './problem-response.js';

export interface EdgeRateLimitProps {
  /** A REST API's stage. WAF does not attach to HTTP APIs. Leave it out if `webAcl` is already attached. */
  readonly stage?: Stage;
  /**
   * A web ACL of your own, since a stage takes only one. The rate rules go after those that it has, and the rule for
   * `proxySecret` before them.
   * @default a new one
   */
  readonly webAcl?: CfnWebACL;
  /**
   * Requests from one address in a window, to any path. At least 10.
   * @default 2000
   */
  readonly limit?: number;
  /** @default '1m' */
  readonly window?: '1m' | '2m' | '5m' | '10m';
  /**
   * Tighter limits by path, such as `{ '/login': 300 }`. Each covers every path that contains it.
   * @default none
   */
  readonly paths?: Readonly<Record<string, number>>;
  /**
   * The origin whose scripts may read the 429.
   * @default '*'
   */
  readonly corsOrigin?: string;
  /**
   * Blocks every request whose `x-proxy-secret` header is not this, so that nobody can go round your proxy.
   * @default any request may come
   */
  readonly proxySecret?: SecretValue;
}

const BODY_KEY = 'TooManyRequests';
const MAX_RATE_RULES = 10;

const wafLimit = wholeNumber(10, 2_000_000_000);
const propsSchema = fields({
  stage: v.optional(
    must(
      (stage) => Construct.isConstruct(stage) && 'restApi' in stage,
      "give a REST API's deploymentStage. WAF does not attach to an HTTP API, so put CloudFront with a web ACL in front of one, or use rateLimitGuard",
    ),
  ),
  webAcl: v.optional(must(CfnResource.isCfnResource, 'give a CfnWebACL that this app defines')),
  limit: v.optional(wafLimit),
  window: v.optional(
    mustBeDuration(
      (window) => isDuration(window) && [1, 2, 5, 10].includes(toMs(window) / 60_000),
      "WAF counts only over '1m', '2m', '5m' or '10m'",
    ),
  ),
  paths: v.optional(
    v.record(
      v.pipe(
        v.string(),
        v.regex(/^\/[^{}]+$/, "give a literal path, such as '/login'"),
        v.maxBytes(200, 'WAF matches at most 200 characters, so give a shorter part of the path'),
      ),
      wafLimit,
    ),
  ),
  corsOrigin: v.optional(text("give an origin, such as 'https://app.example.com'")),
  proxySecret: v.optional(withMethod('unsafeUnwrap', 'give a SecretValue, such as secret.secretValue')),
});

/**
 * WAF per-address rate rules: approximate and late, but they stop a flood before it costs an invocation.
 *
 * @example
 * new EdgeRateLimit(stack, 'Edge', { stage: api.deploymentStage, paths: { '/login': 300 } });
 */
export class EdgeRateLimit extends Construct {
  readonly webAcl: CfnWebACL;
  /** Whose blocks the metric counts. */
  readonly #metricRule: string;

  constructor(scope: Construct, id: string, props: EdgeRateLimitProps) {
    super(scope, id);
    check(propsSchema, props, 'INVALID_OPTIONS');
    const { stage, limit = 2000, window = '1m', paths = {}, corsOrigin } = props;
    if (!stage && !props.webAcl) {
      throw new LimiterError('INVALID_OPTIONS', "stage is missing; give a REST API's deploymentStage, or a webAcl.");
    }
    if (stage && props.webAcl?.scope === 'CLOUDFRONT') {
      const remedy = 'leave stage out and attach it to your distribution, or give a REGIONAL one';
      throw new LimiterError('INVALID_OPTIONS', `webAcl's scope is CLOUDFRONT, which no stage takes; ${remedy}.`);
    }
    const windowSeconds = toMs(window) / 1000;
    const problem = refusalProblem({ reason: 'rate', retryAfterSeconds: windowSeconds });
    // WAF's reply replaces the gateway's, so it needs headers of its own. It refuses to be given a Content-Type.
    const responseHeaders = Object.entries({ ...problem.headers, ...corsHeaders(corsOrigin) })
      .filter(([name]) => name !== 'Content-Type')
      .map(([name, value]) => ({ name, value }));

    const rules = [
      ...Object.entries(paths).map(([path, limit], index) => ({
        name: `Path${index}${path.replace(/\W/g, '-')}`.slice(0, 128),
        rate: { limit, scopeDownStatement: anySpellingOf(path) },
      })),
      { name: 'AllPaths', rate: { limit } },
    ];

    const name = Names.uniqueResourceName(this, { maxLength: 128 });
    this.webAcl =
      props.webAcl ??
      new CfnWebACL(this, 'WebAcl', {
        name,
        scope: 'REGIONAL',
        defaultAction: { allow: {} },
        visibilityConfig: visibility(name),
      });
    // In a shared web ACL, names have to differ from the owner's and from another EdgeRateLimit's.
    const unique = (base: string): string =>
      props.webAcl ? `${base.slice(0, 119)}-${this.node.addr.slice(0, 8)}` : base;
    const bodyKey = unique(BODY_KEY);
    this.#metricRule = props.webAcl ? unique('AllPaths') : 'ALL';
    this.webAcl.customResponseBodies = {
      ...this.webAcl.customResponseBodies,
      [bodyKey]: { contentType: 'APPLICATION_JSON', content: problem.body },
    };
    // First, or a rule that allows would let callers round the proxy.
    if (props.proxySecret) prependRule(this.webAcl, onlyThroughProxy(unique('OnlyThroughProxy'), props.proxySecret));
    appendRules(
      this.webAcl,
      rules.map((rule) => ({
        name: unique(rule.name),
        // Not FORWARDED_IP, which reads an address that the client chooses.
        statement: { rateBasedStatement: { ...rule.rate, aggregateKeyType: 'IP', evaluationWindowSec: windowSeconds } },
        action: { block: { customResponse: { responseCode: 429, customResponseBodyKey: bodyKey, responseHeaders } } },
        visibilityConfig: visibility(unique(rule.name)),
      })),
    );
    if (stage)
      new CfnWebACLAssociation(this, 'Association', { resourceArn: stage.stageArn, webAclArn: this.webAcl.attrArn });
  }

  /** In a web ACL of your own, it counts only the blocks of the rule for all paths. */
  metricBlockedRequests(options?: MetricOptions): Metric {
    // A web ACL's Ref is its name, id and scope.
    const WebACL = this.webAcl.name ?? Fn.select(0, Fn.split('|', this.webAcl.ref));
    // CloudFront's metrics have no such dimension.
    const inRegion = this.webAcl.scope !== 'CLOUDFRONT' && { Region: Stack.of(this.webAcl).region };
    return new Metric({
      namespace: 'AWS/WAFV2',
      metricName: 'BlockedRequests',
      dimensionsMap: { WebACL, Rule: this.#metricRule, ...inRegion },
      statistic: 'Sum',
      ...options,
    }).attachTo(this.webAcl);
  }
}

function rulesOf({ rules = [] }: CfnWebACL): CfnWebACL.RuleProperty[] {
  if (Array.isArray(rules) && rules.every((rule) => 'statement' in rule)) return rules;
  throw new LimiterError('INVALID_OPTIONS', "webAcl's rules are computed later; give them as a plain list.");
}

function prependRule(webAcl: CfnWebACL, added: Omit<CfnWebACL.RuleProperty, 'priority'>): void {
  const later = rulesOf(webAcl);
  const shift = later.some(({ priority }) => priority === 0) ? 1 : 0;
  webAcl.rules = [{ ...added, priority: 0 }, ...later.map((rule) => ({ ...rule, priority: rule.priority + shift }))];
}

function appendRules(webAcl: CfnWebACL, added: readonly Omit<CfnWebACL.RuleProperty, 'priority'>[]): void {
  const earlier = rulesOf(webAcl);
  const rateRules = [...earlier, ...added].filter(({ statement }) => 'rateBasedStatement' in statement).length;
  if (rateRules > MAX_RATE_RULES) {
    const problem = `the web ACL would have ${rateRules} rate rules, and WAF takes ${MAX_RATE_RULES}`;
    throw new LimiterError('INVALID_OPTIONS', `${problem}; give fewer paths, since the site-wide limit is a rule too.`);
  }
  const first = Math.max(-1, ...earlier.map(({ priority }) => priority)) + 1;
  webAcl.rules = [...earlier, ...added.map((rule, index) => ({ ...rule, priority: first + index }))];
}

function onlyThroughProxy(name: string, secret: SecretValue): Omit<CfnWebACL.RuleProperty, 'priority'> {
  const byteMatchStatement = {
    fieldToMatch: { singleHeader: { Name: 'x-proxy-secret' } },
    positionalConstraint: 'EXACTLY',
    // For a secret in Secrets Manager, the template holds only a reference.
    searchString: secret.unsafeUnwrap(),
    textTransformations: [{ type: 'NONE', priority: 0 }],
  };
  const statement = { notStatement: { statement: { byteMatchStatement } } };
  return { name, statement, action: { block: {} }, visibilityConfig: visibility(name) };
}

// WAF sees the path with its stage or base path in front, and with whatever the client put after it.
function anySpellingOf(path: string): CfnWebACL.StatementProperty {
  return {
    byteMatchStatement: {
      fieldToMatch: { uriPath: {} },
      positionalConstraint: 'CONTAINS',
      searchString: path.toLowerCase(),
      textTransformations: ['URL_DECODE', 'NORMALIZE_PATH', 'LOWERCASE'].map((type, priority) => ({ type, priority })),
    },
  };
}

// Sampled requests would keep addresses, cookies and tokens.
function visibility(metricName: string): CfnWebACL.VisibilityConfigProperty {
  return { metricName, cloudWatchMetricsEnabled: true, sampledRequestsEnabled: false };
}
