import type { APIGatewayProxyEvent } from 'aws-lambda';
import * as v from 'valibot';
import { detailOf } from '../../base/errors.js';
import { problem } from '../../http/problem.js';
import { headersIn } from '../../http/sources/event.js';
import { isLongerThan, MAX_RESOURCE_LENGTH, normalizeResource } from '../../identity/resource.js';
import { Rejection } from '../../middy/rejection.js';

const MAX_BODY_BYTES = 16_000;

const refuse = (detail: string): Rejection => new Rejection({ problem: problem(400, detail) });

export function boundedText(name: string, max: number): v.GenericSchema<string> {
  const remedy = `The ${name} must be a string of 1 to ${max} characters.`;
  return v.pipe(
    v.string(remedy),
    v.check((value) => value !== '' && !isLongerThan(value, max), remedy),
  );
}

/** Accounts are stored under the normalised name, so every spelling of it is the same account. */
export const username: v.GenericSchema<string> = v.pipe(
  boundedText('username', MAX_RESOURCE_LENGTH),
  v.transform((name) => {
    try {
      return normalizeResource(name);
    } catch (error) {
      throw refuse(`Refused: ${detailOf(error)}`);
    }
  }),
);

/** `shape` says what to send. A 400 never repeats what was sent, as that may be a password. */
export function parseBody<Entries extends v.ObjectEntries>(
  event: APIGatewayProxyEvent,
  entries: Entries,
  shape: string,
): v.InferOutput<v.ObjectSchema<Entries, string>> {
  const bytes = Buffer.from(event.body ?? '', event.isBase64Encoded ? 'base64' : 'utf8');
  if (bytes.length > MAX_BODY_BYTES) throw refuse('The body is too large; send at most 16 kB.');
  // Any other type can be posted by a foreign page, which could then lock its visitors out from their own address.
  if (!/^application\/json\s*(;|$)/i.test(headersIn(event).get('content-type')?.[0] ?? '')) {
    throw refuse('Send the header Content-Type: application/json.');
  }
  const remedy = `Send a JSON object with ${shape}.`;
  const json = v.safeParse(v.pipe(v.string(), v.parseJson(undefined, remedy)), bytes.toString());
  const result = v.safeParse(v.object(entries, remedy), json.success ? json.output : undefined);
  if (!result.success) throw refuse(result.issues[0].message);
  return result.output;
}
