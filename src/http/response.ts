/** A reply as API Gateway, a Function URL, an ALB or VPC Lattice takes it from a function. */
export interface HttpResponse {
  statusCode: number;
  headers?: Record<string, string>;
  multiValueHeaders?: Record<string, string[]>;
  cookies?: string[];
  body?: string;
}
