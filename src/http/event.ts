// Reads REST, HTTP API, Function URL, ALB and REQUEST authorizer events alike.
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
  return at(event, 'version') === '2.0';
}

export function isAlb(event: unknown): boolean {
  return at(event, 'requestContext', 'elb') !== undefined;
}

/** Such a target group ignores `headers` in a response. */
export function needsMultiValueHeaders(event: unknown): boolean {
  return isAlb(event) && isRecord(at(event, 'multiValueHeaders'));
}
