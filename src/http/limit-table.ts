import * as v from 'valibot';
import { LimiterError } from '../base/errors.js';
import type { WarningCode } from '../base/events.js';
import { callback, check, fields, isRecord, must, show } from '../base/validate.js';
import { parseAddress, parseRange, rangesAround } from '../identity/address.js';
import { internalsOf } from '../limiter/internals.js';
import { limiterSchema, type RateInternals, type TakeOptions } from '../rate/pending-take.js';
import type { Take } from '../rate/take-all.js';
import { CALLER_KEYS, type CallerKey, toRoleArn } from './caller.js';
import type { Reply } from './outcome.js';
import { hasUnknownSyntax, parseRoute, Router, SYNTAX_REMEDY } from './routes.js';

type Limiter = Take['limiter'];

export interface Metering<Event> {
  /** Default `'ip'`. */
  readonly key?: CallerKey<Event>;
  /** Units that a request uses, rounded up. One that can never fit is a 400. Default 1. */
  readonly cost?: (event: Event) => number | Promise<number>;
  /** This caller's own limit for the limiter of that name. Default, and if it gives nothing: the limiter's. */
  readonly limit?: (event: Event, limiter: string) => number | undefined | Promise<number | undefined>;
  /** The true cost, in place of `cost`. It is settled once the body is over. Undefined keeps the estimate. */
  readonly finalCost?: (reply: Reply, event: Event) => number | undefined | Promise<number | undefined>;
  /** For a calendar window: the end of this caller's own period. Default, and if it gives nothing: the calendar's. */
  readonly resetsAt?: (event: Event, limiter: string) => PeriodEnd | Promise<PeriodEnd>;
}

type PeriodEnd = TakeOptions['resetsAt'];

/** A limiter with options of its own, in place of the guard's. */
export interface Metered<Event> extends Metering<Event> {
  readonly limiter: Limiter;
}

export type Limits<Event = unknown> =
  | Limiter
  | Metered<Event>
  /** All must agree, and a refusal by one charges none. An empty list limits nothing. */
  | readonly (Limiter | Metered<Event>)[]
  /** By `'GET /users/{id}'`, `'ANY /files/{path+}'` and the like. The first match wins. */
  | { readonly routes: Readonly<Record<string, Limits<Event>>>; readonly default: Limits<Event> }
  /** By the value of the guard's `key`. For a request that counts by address, by that address or a CIDR range. */
  | { readonly callers: Readonly<Record<string, Limits<Event>>>; readonly default: Limits<Event> };

export interface Facts {
  readonly method: string;
  readonly paths: readonly string[];
  readonly caller: string | undefined;
  readonly ip: string | undefined;
}

export interface LimitTable<Event> {
  choose(facts: Facts): readonly Metered<Event>[];
  /** Every limiter in the table. */
  readonly limiters: readonly Limiter[];
  readonly warnings: readonly (readonly [WarningCode, string])[];
}

export const meteringFields = {
  key: v.optional(
    must(
      (key) => typeof key === 'function' || CALLER_KEYS.some((name) => name === key),
      `use one of '${CALLER_KEYS.join("', '")}', or a function`,
    ),
  ),
  cost: v.optional(callback('give a function from the request to a number')),
  limit: v.optional(callback("give a function from the request to that caller's limit")),
  finalCost: v.optional(callback('give a function from the reply and the request to a number')),
  resetsAt: v.optional(callback("give a function from the request to the end of that caller's period")),
};

const REMEDY = 'give a result of createRateLimiter(), a list of them, { routes, default } or { callers, default }';

export function compileLimits<Event>(limits: Limits<Event>, path: readonly string[] = ['limits']): LimitTable<Event> {
  check(
    must((value) => isRecord(value) || Array.isArray(value), REMEDY),
    limits,
    'INVALID_OPTIONS',
    path,
  );
  if ('take' in limits || 'limiter' in limits || isList(limits)) return compileList([limits].flat(), path);

  const [kind, named] = 'callers' in limits ? ['callers', limits.callers] : ['routes', limits.routes];
  const schema = fields({ [kind]: must(isRecord, 'give an object of limits'), default: must(Boolean, REMEDY) });
  check(schema, limits, 'INVALID_OPTIONS', path);
  const fallback = compileLimits(limits.default, [...path, 'default']);
  const names = Object.keys(named);
  const tables = Object.entries(named).map(([name, inner]) => compileLimits(inner, [...path, kind, name]));
  const limiters = [fallback, ...tables].flatMap((table) => table.limiters);
  const warnings = [fallback, ...tables].flatMap((table) => table.warnings);

  if (kind === 'callers') {
    const byCaller = new Map(names.map((name, index) => [toRoleArn(name), tables[index]]));
    const byRange = new Map(names.map((name, index) => [parseRange(name), tables[index]]));
    const tableFor = ({ caller, ip }: Facts): LimitTable<Event> | undefined => {
      if (caller !== undefined) return byCaller.get(caller);
      const narrowest = rangesAround(parseAddress(ip)).findLast((range) => byRange.has(range));
      return narrowest === undefined ? undefined : byRange.get(narrowest);
    };
    return { limiters, warnings, choose: (facts) => (tableFor(facts) ?? fallback).choose(facts) };
  }

  const router = new Router();
  for (const name of names) {
    const route = parseRoute(name);
    if (!route) throw invalid([...path, kind], `has ${show(name)}; give a method and a path, such as 'POST /login'`);
    const hider = names[router.add(route) ?? -1];
    if (hider)
      warnings.push(['ROUTE_HIDDEN', `${show(hider)} always hides the route ${show(name)}; put that one first.`]);
    if (hasUnknownSyntax(route)) {
      warnings.push(['ROUTE_NEVER_MATCHES', `the route ${show(name)} is taken as plain text; ${SYNTAX_REMEDY}.`]);
    }
  }

  // If routers can read the path in several ways, each reading's limits apply. The default is left out only where
  // a route that did match is at least as tight.
  function choose(facts: Facts): readonly Metered<Event>[] {
    const found = router.match(facts.method, facts.paths);
    const matched = found.flatMap((index) => tables[index ?? -1]?.choose(facts) ?? []);
    const unmatched = found.includes(undefined) ? fallback.choose(facts) : [];
    return matched.length === 0 || paceOf(unmatched) < paceOf(matched) ? [...matched, ...unmatched] : matched;
  }
  return { limiters, warnings, choose };
}

function isList(value: unknown): value is readonly unknown[] {
  return Array.isArray(value);
}

function compileList<Event>(given: readonly (Limiter | Metered<Event>)[], path: readonly string[]): LimitTable<Event> {
  const isMetered = (one: Limiter | Metered<Event>): one is Metered<Event> => isRecord(one) && 'limiter' in one;
  const list = given.map((one) => (isMetered(one) ? one : { limiter: one }));
  const schema = fields({ limiter: limiterSchema, ...meteringFields });
  for (const one of list) check(schema, one, 'INVALID_OPTIONS', path);
  for (const one of list) {
    const useless = (['cost', 'finalCost', 'resetsAt'] as const).find((name) => one[name] && !uses(one.limiter, name));
    const needed = useless === 'resetsAt' ? 'a calendar window' : 'a rate limiter';
    if (useless) throw invalid(path, `gives ${show(one.limiter.name)} ${useless}, which needs ${needed}; leave it out`);
  }
  const limiters = list.map((one) => one.limiter);
  const twice = limiters.find((one, index) => limiters.findIndex(({ name }) => name === one.name) !== index);
  if (twice) throw invalid(path, `has two limiters named ${show(twice.name)}; give each its own name`);
  return { limiters, warnings: [], choose: () => list };
}

/** Units a millisecond that the tightest of them allows. */
function paceOf(list: readonly Pick<Metered<never>, 'limiter'>[]): number {
  const quotas = list.flatMap(({ limiter }) => internalsOf<RateInternals>(limiter).quota?.() ?? []);
  return Math.min(...quotas.map(({ limit, windowMs }) => limit / windowMs));
}

/** Whether this option of a guard means anything to the limiter. */
export function uses(limiter: Limiter, option: 'cost' | 'finalCost' | 'resetsAt'): boolean {
  return internalsOf<RateInternals>(limiter).understands.includes(option === 'finalCost' ? 'cost' : option);
}

function invalid(path: readonly string[], problem: string): LimiterError {
  return new LimiterError('INVALID_OPTIONS', `${path.join('.')} ${problem}.`, path);
}
