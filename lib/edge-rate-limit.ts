import { Names, Stack } from 'aws-cdk-lib';
import type { Stage } from 'aws-cdk-lib/aws-apigateway';
import { Metric, type MetricOptions } from 'aws-cdk-lib/aws-cloudwatch';
import { CfnWebACL, CfnWebACLAssociation } from 'aws-cdk-lib/aws-wafv2';
import { Construct } from 'constructs';
import * as v from 'valibot';
import { isDuration, toMs } from '../src/base/duration.js';
import { check, fields, must, text, wholeNumber } from '../src/base/validate.js';
import { refusalProblem } from '../src/http/problem.js';
import { corsHeaders } from './problem-response.js';

export interface EdgeRateLimitProps {
  /** A REST API's stage. WAF does not attach to HTTP APIs, and a stage takes only one web ACL. */
  readonly stage: Stage;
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
}

const BODY_KEY = 'TooManyRequests';

const wafLimit = wholeNumber(10, 2_000_000_000);
const propsSchema = fields({
  stage: must(Construct.isConstruct, "give a REST API's deploymentStage"),
  limit: v.optional(wafLimit),
  window: v.optional(
    must(
      (window) => isDuration(window) && [1, 2, 5, 10].includes(toMs(window) / 60_000),
      "WAF counts only over '1m', '2m', '5m' or '10m'",
    ),
  ),
  paths: v.optional(
    v.record(v.pipe(v.string(), v.regex(/^\/[^{}]+$/, "give a literal path, such as '/login'")), wafLimit),
  ),
  corsOrigin: v.optional(text("give an origin, such as 'https://app.example.com'")),
});

/** WAF per-address rate rules: approximate and late, but they stop a flood before it costs an invocation. */
export class EdgeRateLimit extends Construct {
  readonly webAcl: CfnWebACL;
  readonly #name: string;

  constructor(scope: Construct, id: string, props: EdgeRateLimitProps) {
    super(scope, id);
    check(propsSchema, props, 'INVALID_OPTIONS');
    const { stage, limit = 2000, window = '1m', paths = {}, corsOrigin } = props;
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

    this.#name = Names.uniqueResourceName(this, { maxLength: 128 });
    this.webAcl = new CfnWebACL(this, 'WebAcl', {
      name: this.#name,
      scope: 'REGIONAL',
      defaultAction: { allow: {} },
      visibilityConfig: visibility(this.#name),
      customResponseBodies: { [BODY_KEY]: { contentType: 'APPLICATION_JSON', content: problem.body } },
      rules: rules.map(({ name, rate }, priority) => ({
        name,
        priority,
        // Not FORWARDED_IP, which reads an address that the client chooses.
        statement: { rateBasedStatement: { ...rate, aggregateKeyType: 'IP', evaluationWindowSec: windowSeconds } },
        action: { block: { customResponse: { responseCode: 429, customResponseBodyKey: BODY_KEY, responseHeaders } } },
        visibilityConfig: visibility(name),
      })),
    });
    new CfnWebACLAssociation(this, 'Association', { resourceArn: stage.stageArn, webAclArn: this.webAcl.attrArn });
  }

  metricBlockedRequests(options?: MetricOptions): Metric {
    return new Metric({
      namespace: 'AWS/WAFV2',
      metricName: 'BlockedRequests',
      dimensionsMap: { WebACL: this.#name, Rule: 'ALL', Region: Stack.of(this).region },
      statistic: 'Sum',
      ...options,
    });
  }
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
