import type { APIGatewayProxyEvent } from 'aws-lambda';
import * as v from 'valibot';
import { headerValues } from '../../http/event.js';
import { problem } from '../../http/problem.js';
import { isLongerThan, MAX_RESOURCE_LENGTH } from '../../identity/resource.js';
import { Rejection } from '../../middy/rejection.js';
import { MAX_PASSWORD_LENGTH } from './passwords.js';

const MAX_BODY_BYTES = 16_000;
const SHAPE = 'Send a JSON object with a username and a password.';

export interface LoginBody {
  readonly username: string;
  readonly password: string;
  readonly captcha?: string;
}

function boundedText(name: string, max: number): v.GenericSchema<string> {
  const remedy = `The ${name} must be a string of 1 to ${max} characters.`;
  return v.pipe(
    v.string(remedy),
    v.check((value) => value !== '' && !isLongerThan(value, max), remedy),
  );
}

const bodySchema = v.object(
  {
    username: boundedText('username', MAX_RESOURCE_LENGTH),
    password: boundedText('password', MAX_PASSWORD_LENGTH),
    captcha: v.optional(v.string('The captcha must be a string.')),
  },
  SHAPE,
);

/** Throws a 400 that never repeats what was sent, as that may be a password. */
export function parseLoginBody(event: APIGatewayProxyEvent): LoginBody {
  const refuse = (detail: string): Rejection => new Rejection({ problem: problem(400, detail) });
  const bytes = Buffer.from(event.body ?? '', event.isBase64Encoded ? 'base64' : 'utf8');
  if (bytes.length > MAX_BODY_BYTES) throw refuse('The body is too large; send at most 16 kB.');
  // Any other type can be posted by a foreign page, which could then lock its visitors out from their own address.
  if (!/^application\/json\s*(;|$)/i.test(headerValues(event, 'content-type')[0] ?? '')) {
    throw refuse('Send the header Content-Type: application/json.');
  }
  const result = v.safeParse(v.pipe(v.string(), v.parseJson(undefined, SHAPE), bodySchema), bytes.toString());
  if (!result.success) throw refuse(result.issues[0].message);
  return result.output;
}
