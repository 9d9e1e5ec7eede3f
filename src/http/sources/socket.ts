// Reads who is at the other end of a server's socket. Under the Lambda Web Adapter, that is only the adapter.
import { existsSync } from 'node:fs';
import { inRanges, parseAddress, parseRanges } from '../../identity/address.js';
import type { Connection, HeaderLines } from '../request.js';
import { connectionIn, directly } from './connections.js';
import { textAt } from './lookup.js';

const CONTEXT_HEADER = 'x-amzn-request-context';
const PROXY_HEADERS = ['x-forwarded-for', 'forwarded', 'x-real-ip', CONTEXT_HEADER];
const LOOPBACK = parseRanges(['127.0.0.0/8', '::1']);

/** The adapter overwrites its header. Anywhere else a client can forge it, so this returns undefined there. */
export function throughWebAdapter(peer: string | undefined, headers: HeaderLines): Connection | undefined {
  const json = headers.get(CONTEXT_HEADER)?.at(-1);
  if (!json || !hasWebAdapter() || !inRanges(parseAddress(peer), LOOPBACK)) return undefined;
  try {
    const context: unknown = JSON.parse(json);
    // An HTTP API has its route where a REST API has an id.
    return connectionIn(context, headers, /^\w+$/.test(textAt(context, 'resourceId') ?? ''));
  } catch {
    return undefined;
  }
}

/** `remedy` says how this framework can be told of a proxy. */
export function throughSocket(peer: string | undefined, headers: HeaderLines, remedy: string): Connection {
  const connection = directly(peer, headers);
  if (!PROXY_HEADERS.some((name) => headers.has(name))) return connection;
  const problem = 'a request says that it came through a proxy. If it did, all clients count as that one address';
  return { ...connection, doubt: ['SHARED_ADDRESS', `${problem}; ${remedy}.`] };
}

/** Other bridges on Lambda connect from loopback too, and pass the client's own headers on. */
function hasWebAdapter(): boolean {
  const { AWS_LAMBDA_EXEC_WRAPPER: wrapper, AWS_LAMBDA_RUNTIME_API: runtime } = process.env;
  // A zip names the adapter's wrapper. An image has the adapter as an extension, which runs only on Lambda.
  return wrapper === '/opt/bootstrap' || (runtime !== undefined && existsSync('/opt/extensions/lambda-adapter'));
}
