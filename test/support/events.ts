// The Lambda events that the guards read, cut down to the fields that tell them apart.
const CLIENT = '203.0.113.7';

const toLists = (headers) => Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, [value].flat()]));

export function restEvent({ ip = CLIENT, method = 'POST', path = '/login', headers = {}, body, ...rest } = {}) {
  const allHeaders = { Host: 'api.example.com', 'Content-Type': 'application/json', ...headers };
  return {
    resource: rest.resource ?? path,
    path,
    httpMethod: method,
    headers: allHeaders,
    multiValueHeaders: toLists(allHeaders),
    requestContext: {
      requestId: 'request-1',
      stage: 'prod',
      resourceId: 'resource-1',
      identity: { sourceIp: ip, ...rest.identity },
      authorizer: rest.authorizer,
    },
    body: typeof body === 'string' ? body : (JSON.stringify(body) ?? null),
    isBase64Encoded: false,
  };
}

export function httpApiEvent({ ip = CLIENT, method = 'POST', path = '/login', headers = {}, body, ...rest } = {}) {
  const { routeKey = '$default', domainName = 'id.execute-api.us-east-1.amazonaws.com', cookies, authorizer } = rest;
  return {
    version: '2.0',
    routeKey,
    rawPath: path,
    cookies,
    headers: { 'content-type': 'application/json', ...headers },
    requestContext: { stage: rest.stage ?? '$default', domainName, authorizer, http: { method, path, sourceIp: ip } },
    body: JSON.stringify(body),
  };
}

export const functionUrlEvent = (options) => httpApiEvent({ ...options, domainName: 'id.lambda-url.us-east-1.on.aws' });

export function albEvent({ ip = CLIENT, method = 'POST', path = '/login', headers = {}, body, multiValue } = {}) {
  const forwarded = [headers['x-forwarded-for'] ?? [], ip].flat().join(', ');
  const allHeaders = {
    host: 'alb.example.com',
    'content-type': 'application/json',
    ...headers,
    'x-forwarded-for': forwarded,
  };
  return {
    httpMethod: method,
    path,
    requestContext: { elb: { targetGroupArn: 'arn:aws:elasticloadbalancing:us-east-1:1:targetgroup/t/1' } },
    ...(multiValue ? { multiValueHeaders: toLists(allHeaders) } : { headers: allHeaders }),
    body: JSON.stringify(body),
  };
}

export function latticeEvent({ ip = CLIENT, method = 'POST', path = '/login', body } = {}) {
  return {
    version: '2.0',
    method,
    path,
    headers: toLists({ host: 'svc.example.com', 'content-type': 'application/json', 'x-forwarded-for': ip }),
    requestContext: { serviceNetworkArn: 'arn:network', serviceArn: 'arn:service', identity: {} },
    body: JSON.stringify(body),
  };
}

export function authorizerEvent(options) {
  const { body: _, ...event } = restEvent(options);
  return { ...event, type: 'REQUEST', methodArn: `arn:aws:execute-api:us-east-1:1:api/prod/POST${event.path}` };
}

export const lambdaContext = (remainingMs = 100_000) => ({
  functionName: 'test',
  awsRequestId: 'request-1',
  getRemainingTimeInMillis: () => remainingMs,
});

/** A response as the client would see it. */
export function received(response) {
  const headers = new Headers(response.headers);
  for (const [name, values] of Object.entries(response.multiValueHeaders ?? {})) {
    if (!headers.has(name) || /cookie/i.test(name)) for (const value of values) headers.append(name, value);
  }
  for (const cookie of response.cookies ?? []) headers.append('Set-Cookie', cookie);
  const isJson = /json/.test(headers.get('Content-Type'));
  return {
    status: response.statusCode,
    headers,
    body: isJson && response.body ? JSON.parse(response.body) : response.body,
  };
}
