import { GatewayResponse, type IRestApi, type ResponseType } from 'aws-cdk-lib/aws-apigateway';
import type { Construct } from 'constructs';
import type { Problem } from '../src/http/problem.js';

/** For replies made before any function runs. They hold nothing private, so by default any origin may read them. */
export function corsHeaders(origin: string = '*'): Record<string, string> {
  return {
    'Access-Control-Allow-Origin': origin,
    'Access-Control-Expose-Headers': 'Retry-After',
    ...(origin !== '*' && { 'Access-Control-Allow-Credentials': 'true' }),
  };
}

export interface ProblemResponseProps {
  readonly restApi: IRestApi;
  readonly type: ResponseType;
  readonly problem: Problem;
  readonly corsOrigin: string | undefined;
}

/** One of API Gateway's own replies, in the same form as the functions'. */
export class ProblemResponse extends GatewayResponse {
  constructor(scope: Construct, id: string, { restApi, type, problem, corsOrigin }: ProblemResponseProps) {
    const headers = Object.entries({ ...problem.headers, ...corsHeaders(corsOrigin) });
    super(scope, id, {
      restApi,
      type,
      statusCode: String(problem.statusCode),
      responseHeaders: Object.fromEntries(headers.map(([name, value]) => [name, `'${value}'`])),
      templates: { 'application/json': problem.body },
    });
  }
}
