import { LimiterError } from '../base/errors.js';
import { check, fields, isRecord, must, show } from '../base/validate.js';
import type { RateLimiter } from '../rate/rate-limiter.js';
import { toRoleArn } from './caller.js';
import { textAt } from './event.js';

export type Limits =
  | RateLimiter
  /** All must agree, and a refusal by one charges none. An empty list limits nothing. */
  | readonly RateLimiter[]
  /** By `'GET /users/{id}'`, `'ANY /files/{path+}'` and the like. The first match wins. */
  | { readonly routes: Readonly<Record<string, Limits>>; readonly default: Limits }
  /** By the value of the guard's `key`. */
  | { readonly callers: Readonly<Record<string, Limits>>; readonly default: Limits };

export type ChooseLimiters = (event: unknown, caller: string | undefined) => readonly RateLimiter[];

const REMEDY = 'give a result of createRateLimiter(), a list of them, { routes, default } or { callers, default }';

const isLimiter = (value: unknown): value is RateLimiter => isRecord(value) && typeof value.take === 'function';

export function compileLimits(limits: Limits, path: readonly string[] = ['limits']): ChooseLimiters {
  const given: unknown = limits;
  const list = [given].flat();
  if (list.every(isLimiter)) {
    const twice = list.find((limiter, index) => list.findIndex(({ name }) => name === limiter.name) !== index);
    if (twice) throw invalid(path, `has two limiters named ${show(twice.name)}; give each its own name`);
    return () => list;
  }

  const kind = isRecord(given) && 'callers' in given ? 'callers' : 'routes';
  check(must(isRecord, REMEDY), given, 'INVALID_OPTIONS', path);
  const schema = fields({ [kind]: must(isRecord, 'give an object of limits'), default: must(Boolean, REMEDY) });
  const table = check(schema, given, 'INVALID_OPTIONS', path);
  const fallback = compileLimits(table.default as Limits, [...path, 'default']);
  const entries = Object.entries(table[kind] as Record<string, Limits>).map(
    ([name, inner]) => [name, compileLimits(inner, [...path, kind, name])] as const,
  );

  if (kind === 'callers') {
    const byCaller = new Map<string | undefined, ChooseLimiters>(entries.map(([name, to]) => [toRoleArn(name), to]));
    return (event, caller) => (byCaller.get(caller) ?? fallback)(event, caller);
  }
  const routes = entries.map(([route, choose]) => ({ pattern: toPattern(route, [...path, kind]), choose }));
  return (event, caller) => {
    const matches = routesOf(event).map((route) => routes.find(({ pattern }) => pattern.test(route)));
    return (matches.find(Boolean)?.choose ?? fallback)(event, caller);
  };
}

function toPattern(route: string, path: readonly string[]): RegExp {
  const [, method, template] = /^([A-Z]+) (\/\S*)$/.exec(route) ?? [];
  if (!method || !template) throw invalid(path, `has ${show(route)}; give a method and a path, such as 'POST /login'`);
  const segments = segmentsOf(template).map((segment) => {
    if (/^\{.+\+\}$/.test(segment)) return '.+';
    return /^\{.+\}$/.test(segment) ? '[^/]+' : segment.replace(/[^\w-]/g, '\\$&');
  });
  return new RegExp(`^${method === 'ANY' ? '\\S+' : method} /${segments.join('/')}$`, 'is');
}

/** The route that the gateway matched, then the path as sent, for catch-all routes, Function URLs and ALBs. */
function routesOf(event: unknown): string[] {
  const method = textAt(event, 'httpMethod') ?? textAt(event, 'requestContext', 'http', 'method');
  const template = textAt(event, 'resource') ?? textAt(event, 'routeKey')?.split(' ')[1];
  const stage = textAt(event, 'requestContext', 'stage');
  const rawPath = textAt(event, 'rawPath');
  const path =
    textAt(event, 'path') ?? (rawPath?.startsWith(`/${stage}/`) ? rawPath.replace(`/${stage}`, '') : rawPath);
  const candidates = template?.endsWith('+}') ? [path, template] : [template, path];
  return candidates.flatMap((candidate) => (candidate ? `${method} /${segmentsOf(candidate).join('/')}` : []));
}

// Routers forgive case, escapes and spare slashes, so none of them may lead to a looser limit.
function segmentsOf(path: string): string[] {
  const segments: string[] = [];
  for (const segment of path.replace(/%([\da-f]{2})/gi, (_, hex) => String.fromCharCode(+`0x${hex}`)).split('/')) {
    if (segment === '..') segments.pop();
    else if (segment !== '' && segment !== '.') segments.push(segment);
  }
  return segments;
}

function invalid(path: readonly string[], problem: string): LimiterError {
  return new LimiterError('INVALID_OPTIONS', `${path.join('.')} ${problem}.`, path);
}
