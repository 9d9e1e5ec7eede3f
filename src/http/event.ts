// Reads the events of REST and HTTP APIs, Function URLs, ALBs, VPC Lattice and authorizers alike.
import { isRecord } from '../base/validate.js';

export function at(value: unknown, ...path: string[]): unknown {
  return path.reduce((parent, name) => (isRecord(parent) ? parent[name] : undefined), value);
}

export function textAt(value: unknown, ...path: string[]): string | undefined {
  const found = at(value, ...path);
  return typeof found === 'string' && found !== '' ? found : undefined;
}

/** Every line of a header, in order, whatever the case of its name. */
export function headerValues(event: unknown, lowerCaseName: string): string[] {
  const valuesIn = (headers: unknown): string[] =>
    Object.entries(isRecord(headers) ? headers : {})
      .flatMap(([name, value]) => (name.toLowerCase() === lowerCaseName ? value : []))
      .filter((value) => typeof value === 'string');
  const lines = valuesIn(at(event, 'multiValueHeaders'));
  return lines.length > 0 ? lines : valuesIn(at(event, 'headers'));
}

export function isPayloadV2(event: unknown): boolean {
  return at(event, 'version') === '2.0' && !isLattice(event);
}

export function isLattice(event: unknown): boolean {
  return (at(event, 'raw_path') ?? at(event, 'requestContext', 'serviceNetworkArn')) !== undefined;
}

export function methodOf(event: unknown): string | undefined {
  return textAt(event, 'httpMethod') ?? textAt(event, 'requestContext', 'http', 'method') ?? textAt(event, 'method');
}

/** What the event's source expects back. `'other'` is a Cognito trigger, an AppSync resolver or a direct call. */
export function kindOf(event: unknown): 'http' | 'authorizer' | 'other' {
  if (['methodArn', 'routeArn', 'authorizationToken'].some((name) => textAt(event, name))) return 'authorizer';
  const isHttp = ['requestContext', 'headers'].some((name) => isRecord(at(event, name))) || textAt(event, 'httpMethod');
  return isHttp ? 'http' : 'other';
}

export function isAlb(event: unknown): boolean {
  return at(event, 'requestContext', 'elb') !== undefined;
}

/** Such a target group ignores `headers` in a response. */
export function needsMultiValueHeaders(event: unknown): boolean {
  return isAlb(event) && isRecord(at(event, 'multiValueHeaders'));
}
