// Who is at the other end, with one reader for each source. `context` is the request context that AWS wrote.
import { isRecord } from '../../base/validate.js';
import { parseAddress } from '../../identity/address.js';
import { NOBODY, toCaller, toRoleArn } from '../caller.js';
import type { Callers, Connection, HeaderLines, Source } from '../request.js';
import { forwardedIn } from './headers.js';
import { at, textAt } from './lookup.js';

export const MAX_HOPS = 20;

/** Picks the reader by the context alone. `isRestApi` is false for an HTTP API that sends payload 1.0. */
export function connectionIn(context: unknown, headers: HeaderLines, isRestApi: boolean): Connection {
  if (at(context, 'elb')) return throughBalancer('alb', headers);
  if (at(context, 'serviceNetworkArn')) return throughBalancer('lattice', headers, context);
  if (isRecord(at(context, 'http'))) return throughHttpApi(context, headers);
  return throughRestApi(context, headers, isRestApi);
}

/** An ALB and VPC Lattice name whoever connected only in the nearest forwarded entry. */
export function throughBalancer(source: Source, headers: HeaderLines, context?: unknown): Connection {
  const hops = forwardedIn(headers);
  return { source, client: hops[0], hops: () => hops, callers: callersIn(context) };
}

/** For a socket, or an address that the app gives. */
export function directly(peer: string | undefined, headers: HeaderLines): Connection {
  return { source: 'server', client: peer, hops: () => hopsFrom(peer, forwardedIn(headers)), callers: {} };
}

function throughHttpApi(context: unknown, headers: HeaderLines): Connection {
  const client = textAt(context, 'http', 'sourceIp');
  // A Function URL keeps only the leftmost entry, so whoever is behind the peer cannot be read.
  const isFunctionUrl = textAt(context, 'domainName')?.includes('.lambda-url.');
  const hops = (): string[] => hopsFrom(client, isFunctionUrl ? Array(MAX_HOPS).fill('') : forwardedIn(headers));
  return { source: 'http-api', client, hops, callers: callersIn(context) };
}

function throughRestApi(context: unknown, headers: HeaderLines, mayBeEdgeOptimised: boolean): Connection {
  const client = textAt(context, 'identity', 'sourceIp');
  function hops(): string[] {
    const forwarded = forwardedIn(headers);
    // An edge-optimised API lists its own CloudFront after the peer.
    const hasEdge = mayBeEdgeOptimised && !isSameAddress(forwarded[0], client) && isSameAddress(forwarded[1], client);
    return hopsFrom(client, hasEdge ? forwarded.slice(1) : forwarded);
  }
  return { source: 'rest-api', client, hops, callers: callersIn(context) };
}

function hopsFrom(peer: string | undefined, forwarded: string[]): string[] {
  if (peer === undefined) return [];
  return isSameAddress(forwarded[0], peer) ? forwarded : [peer, ...forwarded];
}

function isSameAddress(one: string | undefined, other: string | undefined): boolean {
  return (parseAddress(one)?.text ?? one) === (parseAddress(other)?.text ?? other);
}

function callersIn(context: unknown): Callers {
  const authorizer = at(context, 'authorizer');
  const places = [['claims', 'sub'], ['jwt', 'claims', 'sub'], ['lambda', 'sub'], ['principalId']];
  const user = places.map((path) => toCaller(at(authorizer, ...path))).find(Boolean);
  const arn =
    textAt(context, 'identity', 'userArn') ??
    textAt(authorizer, 'iam', 'userArn') ??
    textAt(context, 'identity', 'principal');
  return {
    hasAuthorizer: Boolean(authorizer),
    user: user === NOBODY ? undefined : user,
    apiKey: textAt(context, 'identity', 'apiKeyId'),
    iamRole: arn && toRoleArn(arn),
  };
}
