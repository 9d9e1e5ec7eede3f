import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Annotations, CfnOutput, RemovalPolicy, SecretValue, Stack, type StackProps } from 'aws-cdk-lib';
import {
  ApiKey,
  EndpointType,
  LambdaIntegration,
  ResponseType,
  RestApi,
  SecurityPolicy,
} from 'aws-cdk-lib/aws-apigateway';
import { Certificate } from 'aws-cdk-lib/aws-certificatemanager';
import { AttributeType, BillingMode, Table } from 'aws-cdk-lib/aws-dynamodb';
import { PolicyStatement } from 'aws-cdk-lib/aws-iam';
import type { Function as LambdaFunction } from 'aws-cdk-lib/aws-lambda';
import type { Construct } from 'constructs';
import { ACCOUNT_KEY } from '../../src/app/api/accounts.js';
import { GATEWAY_RESPONSES } from '../../src/app/api/gateway-responses.js';
import {
  describeLimiters,
  type HandlerName,
  MAIL_ROUTES,
  perSecond,
  type Route,
  routeTable,
  STAGE_NAME,
  STAGE_THROTTLE,
  throttleAbove,
} from '../../src/app/api/routes.js';
import type { Settings } from '../../src/app/api/settings.js';
import { bundleHandler } from '../../src/app/build/bundle.js';
import type { StackOutputs } from '../../src/app/outputs.js';
import { LimiterError } from '../../src/base/errors.js';
import { EdgeRateLimit } from '../edge-rate-limit.js';
import { LimiterMonitoring } from '../limiter-monitoring.js';
import { LimiterTable } from '../limiter-table.js';
import { checkEnvironmentSize, nodeFunction } from '../node-function.js';
import { ProblemResponse } from '../problem-response.js';

export interface LoginStackProps extends StackProps {
  readonly settings: Settings;
}

/** The reference deployment. Renaming 'Limiter' or 'Accounts' would replace the tables and the secret. */
export class LoginStack extends Stack {
  readonly #settings: Settings;
  readonly #limiter: LimiterTable;
  readonly #api: RestApi;
  readonly #functions: LambdaFunction[] = [];

  constructor(scope: Construct, id: string, { settings, ...props }: LoginStackProps) {
    super(scope, id, props);
    this.#settings = settings;
    const routes = routeTable(settings);
    requireProxySecret(settings);
    requireProxyHost(settings);

    this.#limiter = new LimiterTable(this, 'Limiter', { rotateEvery: settings.rotateSecretEvery });
    const accounts = new Table(this, 'Accounts', {
      partitionKey: { name: ACCOUNT_KEY, type: AttributeType.STRING },
      billingMode: BillingMode.PAY_PER_REQUEST,
      pointInTimeRecoverySpecification: { pointInTimeRecoveryEnabled: true },
      removalPolicy: RemovalPolicy.RETAIN,
    });
    this.#api = this.#createApi(Object.values(routes));

    this.#addRoute('page', routes.page, 256);
    const me = this.#addRoute('me', routes.me, 512);
    this.#addServices(routes.whoami, this.#addRoute('whoami', routes.whoami, 512));
    // 1769 MB is one whole vCPU, and scrypt is what a sign-in waits for.
    const login = this.#addRoute('login', routes.login, 1769);
    const { hostname, url } = this.#addDomain();
    for (const fn of [login, me, ...this.#addMail(settings.pageUrl ?? url)]) {
      accounts.grant(fn, 'dynamodb:GetItem');
      fn.addEnvironment('ACCOUNTS_TABLE_NAME', accounts.tableName);
    }
    if (settings.captcha) {
      const resources = [settings.captcha.secretArn];
      login.addToRolePolicy(new PolicyStatement({ actions: ['secretsmanager:GetSecretValue'], resources }));
      login.addEnvironment('API_HOSTNAME', hostname);
    }

    const edge = new EdgeRateLimit(this, 'Edge', {
      stage: this.#api.deploymentStage,
      limit: settings.wafLimit,
      paths: Object.fromEntries(
        Object.values(routes).flatMap(({ path, wafLimit }) => (wafLimit ? [[path, wafLimit]] : [])),
      ),
      corsOrigin: settings.corsOrigin,
      proxySecret: settings.proxySecretArn ? SecretValue.secretsManager(settings.proxySecretArn) : undefined,
    });
    const { alarmEmail } = settings;
    const monitoring = new LimiterMonitoring(this, 'Monitoring', {
      table: this.#limiter,
      api: this.#api,
      edge,
      logGroups: [login.logGroup],
      alarmEmail,
    });

    if (settings.address) {
      const message =
        "With address set, WAF counts your proxy's addresses and not the clients'; raise wafLimit to suit.";
      Annotations.of(edge).addWarningV2('lambda-limiter:address', message);
    }
    for (const fn of this.#functions)
      checkEnvironmentSize(fn, 'give fewer services or shorter names, or fewer trustedProxies');

    const forTheCli: StackOutputs = {
      Url: settings.domainName ? url : this.#api.url,
      LimiterTableName: this.#limiter.table.tableName,
      LimiterSecretArn: this.#limiter.secret.secretArn,
      AccountsTableName: accounts.tableName,
      Limiters: JSON.stringify(describeLimiters(settings)),
    };
    const outputs = {
      ...forTheCli,
      DashboardName: monitoring.dashboard.dashboardName,
      AlarmTopicArn: monitoring.topic.topicArn,
    };
    for (const [name, value] of Object.entries(outputs)) new CfnOutput(this, name, { value });
  }

  #createApi(routes: readonly Route[]): RestApi {
    const { corsOrigin } = this.#settings;
    const throttling = ({ rateLimit, burstLimit }: Route['throttle']): object => ({
      throttlingRateLimit: rateLimit,
      throttlingBurstLimit: burstLimit,
    });
    const restApi = new RestApi(this, 'Api', {
      restApiName: this.stackName,
      endpointTypes: [EndpointType.REGIONAL],
      // That role is account-wide, so it is not this stack's to set.
      cloudWatchRole: false,
      deployOptions: {
        stageName: STAGE_NAME,
        ...throttling(STAGE_THROTTLE),
        methodOptions: Object.fromEntries(routes.map((r) => [`${r.path}/${r.method}`, throttling(r.throttle)])),
      },
      defaultCorsPreflightOptions: corsOrigin ? { allowOrigins: [corsOrigin], allowCredentials: true } : undefined,
    });
    restApi.node.tryRemoveChild('Endpoint');
    for (const [type, problem] of Object.entries(GATEWAY_RESPONSES)) {
      new ProblemResponse(restApi, type, { restApi, type: ResponseType.of(type), problem, corsOrigin });
    }
    return restApi;
  }

  /** Returns where browsers find the API. The URL does not refer to the stage, which depends on the functions. */
  #addDomain(): { hostname: string; url: string } {
    const { domainName, certificateArn } = this.#settings;
    if (!domainName || !certificateArn) {
      const hostname = `${this.#api.restApiId}.execute-api.${this.region}.${this.urlSuffix}`;
      return { hostname, url: `https://${hostname}/${STAGE_NAME}/` };
    }
    const domain = this.#api.addDomainName('Domain', {
      domainName,
      certificate: Certificate.fromCertificateArn(this, 'Certificate', certificateArn),
      endpointType: EndpointType.REGIONAL,
      securityPolicy: SecurityPolicy.TLS_1_2,
    });
    new CfnOutput(this, 'DomainTarget', { value: domain.domainNameAliasDomainName });
    return { hostname: domainName, url: `https://${domainName}/` };
  }

  #addRoute(name: HandlerName, route: Route, wantedMemory: number): LambdaFunction {
    const memorySize = Math.min(wantedMemory, this.#settings.memorySize ?? wantedMemory);
    const directory = mkdtempSync(join(tmpdir(), 'lambda-limiter-'));
    bundleHandler(name, directory);
    const services = route.services ? this.#settings.services : {};
    const environment = { API_SETTINGS: JSON.stringify({ ...this.#settings, services, alarmEmail: undefined }) };
    const fn = nodeFunction(this, capitalize(name), { directory, memorySize, environment });
    // The CDK has copied the bundle into its assembly by now.
    rmSync(directory, { recursive: true });

    this.#functions.push(fn);
    if (route.quota) this.#limiter.connect(fn);
    const integration = new LambdaIntegration(fn, { allowTestInvoke: false });
    this.#api.root
      .resourceForPath(route.path)
      .addMethod(route.method, integration, { apiKeyRequired: !!route.services });
    return fn;
  }

  /** Returns the functions that send and open links, if there is mail. */
  #addMail(pageUrl: string): LambdaFunction[] {
    const { mailFrom } = this.#settings;
    if (!mailFrom) return [];
    const opener = this.#addRoute('unlock', MAIL_ROUTES.unlock, 512);
    // Enough CPU for a cold instance to send its mail before the reply is due.
    const sender = this.#addRoute('unlockLink', MAIL_ROUTES.unlockLink, 1769);
    sender.addEnvironment('PAGE_URL', pageUrl);
    sender.addToRolePolicy(
      new PolicyStatement({
        actions: ['ses:SendEmail'],
        // The verified identity may be the address or its domain, and in the sandbox the recipient's counts too.
        // If it has a default configuration set, SES checks that as well.
        resources: ['identity', 'configuration-set'].map((resource) =>
          this.formatArn({ service: 'ses', resource, resourceName: '*' }),
        ),
        conditions: { StringEquals: { 'ses:FromAddress': mailFrom } },
      }),
    );
    return [sender, opener];
  }

  #addServices({ services = {}, throttle }: Route, fn: LambdaFunction): void {
    if (throttle.rateLimit === this.#settings.accountRate) {
      const message = `The services' throttles are capped at ${throttle.rateLimit} a second; if API Gateway's quota for your account is higher, set accountRate.`;
      Annotations.of(fn).addWarningV2('lambda-limiter:throttle', message);
    }
    const keyIds = Object.entries(services).map(([name, quota]) => {
      const key = new ApiKey(this, `Key-${name}`, { description: `${this.stackName}: the ${name} service` });
      const plan = this.#api.addUsagePlan(`Plan-${name}`, {
        name: `${this.stackName}-${name}`,
        throttle: throttleAbove([quota], this.#settings),
        apiStages: [{ api: this.#api, stage: this.#api.deploymentStage }],
      });
      plan.addApiKey(key);
      new CfnOutput(this, `ApiKeyId${capitalize(name)}`, { value: key.keyId });
      if (perSecond(quota) * 60 > this.#settings.wafLimit) {
        const remedy = 'raise wafLimit, or WAF will refuse the service first when it calls from one address';
        Annotations.of(key).addWarningV2('lambda-limiter:quota', `The quota of ${name} is above wafLimit; ${remedy}.`);
      }
      return `"${name}":"${key.keyId}"`;
    });
    fn.addEnvironment('SERVICE_KEY_IDS', `{${keyIds.join(',')}}`);
  }
}

/** A header that is trusted by its position can be forged by anyone who calls the API directly. */
function requireProxySecret({ address, proxySecretArn }: Settings): void {
  const trustsPosition = address === 'cloudfront' || (address && 'trustedHops' in address && address.trustedHops > 0);
  if (!trustsPosition || proxySecretArn) return;
  const problem = 'address trusts a forwarded header, which a client could forge by going round your proxy';
  const remedy =
    'store a random string in Secrets Manager, have the proxy send it as the header x-proxy-secret, ' +
    'and set proxySecretArn to its ARN';
  throw new LimiterError('INVALID_OPTIONS', `${problem}; ${remedy}.`);
}

/** WAF closes the API's own host, so a link or a CAPTCHA that named it would lock the owner out. */
function requireProxyHost({ proxySecretArn, domainName, mailFrom, pageUrl, captcha }: Settings): void {
  if (!proxySecretArn || domainName) return;
  const problem = "proxySecretArn closes the API's own host";
  if (mailFrom && !pageUrl) {
    throw new LimiterError('INVALID_OPTIONS', `${problem}, where mailed links lead; set pageUrl to the proxy's URL.`);
  }
  if (captcha && !captcha.hostname) {
    const remedy = "set captcha.hostname to the proxy's host";
    throw new LimiterError('INVALID_OPTIONS', `${problem}, which the CAPTCHA expects; ${remedy}.`);
  }
}

function capitalize(name: string): string {
  return name.charAt(0).toUpperCase() + name.slice(1);
}
