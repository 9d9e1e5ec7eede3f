// Matches requests to routes such as 'GET /users/{id}'. Routes share a tree of segments, so the time that a match
// takes follows the length of the path and not the number of routes.
import { unescape as percentDecode } from 'node:querystring';
import { LimiterError } from '../base/errors.js';
import { show } from '../base/validate.js';
import type { ClientRequest } from './request.js';

/** These stand for a parameter among a route's segments. No path's segment equals them, as paths are lower-cased. */
const [ONE, REST] = ['ONE', 'REST'];

interface Node {
  readonly next: Map<string, Node>;
  /** The index of the first route that ends here, by method. */
  readonly routes: Map<string, number>;
  /** The same for routes that go on with `/*`. Hono takes the path without it for such a route too. */
  readonly bareRoutes: Map<string, number>;
  /** Reached by `{path+}`, so it takes any further segments too. */
  readonly repeats: boolean;
}

export interface Route {
  readonly method: string;
  readonly segments: readonly string[];
  readonly endsInStar: boolean;
}

/** Nothing for text that is not a method and a path. */
export function parseRoute(text: string): Route | undefined {
  const [, method, template] = /^([A-Z]+) (\/\S*)$/.exec(text) ?? [];
  if (!method || !template) return undefined;
  const segments = withoutDots(split(template)).map((segment) => {
    if (/^(\{.+\+\}|\*)$/.test(segment)) return REST;
    return /^(\{[^{}]+\}|:\w+)$/.test(segment) ? ONE : segment;
  });
  return { method, segments, endsInStar: template.endsWith('/*') };
}

export const SYNTAX_REMEDY = 'use ANY for every method, and {id} or {path+} as a whole segment';

/** Whether the route looks like a pattern of some router, and would be taken here as plain text. */
export function hasUnknownSyntax({ method, segments }: Route): boolean {
  return method === 'ALL' || segments.some((segment) => /^:|[*{}?]/.test(segment));
}

export class Router {
  readonly #root: Node = newNode(false);
  #count = 0;

  /** Routes are numbered in the order added. Returns the number of an earlier one that always hides this one. */
  add({ method, segments, endsInStar }: Route): number | undefined {
    // To hide a `{path+}`, a route has to take both one segment and very many in its place.
    const [short, long] = [1, 64].map((count) =>
      segments.flatMap((one) => (one === REST ? Array(count).fill(ONE) : one)),
    );
    const hiders = (path: string[] = []): number[] =>
      this.#reached(path).flatMap(({ routes }) => indexesIn(routes, method === 'HEAD' ? [method] : [method, 'ANY']));
    const hider = hiders(short).find((index) => hiders(long).includes(index));

    let node = this.#root;
    let parent = node;
    for (const segment of segments) {
      parent = node;
      const child = node.next.get(segment) ?? newNode(segment === REST);
      node.next.set(segment, child);
      node = child;
    }
    if (!node.routes.has(method)) node.routes.set(method, this.#count);
    if (endsInStar && !parent.bareRoutes.has(method)) parent.bareRoutes.set(method, this.#count);
    this.#count += 1;
    return hider;
  }

  /**
   * The routes that apply, for each way in which routers read a path: with an escaped slash as text or as a slash,
   * and with dot segments resolved or not. `undefined` is a reading that matches none.
   */
  match(method: string, paths: readonly string[]): (number | undefined)[] {
    const isPlain = !paths.some((path) => /%2[ef]|\/\./i.test(path));
    const unescaped = (path: string): string[] => split(path.replace(/%2f/gi, '/'));
    const readings = [split, unescaped].flatMap((read) => [(path: string) => withoutDots(read(path)), read]);
    const found = (isPlain ? [split] : readings).flatMap((read) => {
      const lists = paths.map((path) => this.#inOrder(method, read(path)));
      // Each path's first route, unless that is only a catch-all behind another path's first.
      const firsts = lists.flatMap(([first]) =>
        first === undefined || lists.some((list) => list.indexOf(first) > 0) ? [] : first,
      );
      return firsts.length > 0 ? firsts : [undefined];
    });
    return [...new Set(found)];
  }

  #inOrder(method: string, segments: readonly string[]): number[] {
    const of = (...methods: string[]): number[] => this.#matches(segments, methods).sort((a, b) => a - b);
    return method === 'HEAD' ? [...of('HEAD'), ...of('GET', 'ANY')] : of(method, 'ANY');
  }

  #matches(segments: readonly string[], methods: readonly string[]): number[] {
    return this.#reached(segments).flatMap(({ routes, bareRoutes }) => {
      const own = indexesIn(routes, methods);
      return own.length > 0 ? own : indexesIn(bareRoutes, methods);
    });
  }

  #reached(segments: readonly string[]): Node[] {
    let nodes = [this.#root];
    for (const segment of segments) {
      const reached = new Set(nodes.filter(({ repeats }) => repeats));
      for (const { next } of nodes) {
        for (const child of [next.get(segment), next.get(ONE), next.get(REST)]) if (child) reached.add(child);
      }
      nodes = [...reached];
    }
    return nodes;
  }
}

function newNode(repeats: boolean): Node {
  return { next: new Map(), routes: new Map(), bareRoutes: new Map(), repeats };
}

function indexesIn(routes: Node['routes'], methods: readonly string[]): number[] {
  return methods.flatMap((method) => routes.get(method) ?? []);
}

/** For the lockout guard. A route that could never match is an error, since it would leave a login unguarded. */
export function routeMatcher(given: unknown): (request: ClientRequest) => boolean {
  const router = new Router();
  const names = Array.isArray(given) && given.length > 0 ? given : [given];
  for (const name of names) {
    const route = typeof name === 'string' ? parseRoute(name) : undefined;
    if (!route || hasUnknownSyntax(route)) {
      const remedy = `give a method and a path, such as 'POST /login', or a list of them; ${SYNTAX_REMEDY}`;
      throw new LimiterError('INVALID_OPTIONS', `route is ${show(name)}; ${remedy}.`, ['route']);
    }
    router.add(route);
  }
  // An event with no path may be for any route.
  return ({ method, paths }) => paths.length === 0 || router.match(method, paths).some((index) => index !== undefined);
}

function split(path: string): string[] {
  return path.split('/').flatMap((segment) => (segment === '' ? [] : percentDecode(segment).normalize().toLowerCase()));
}

function withoutDots(segments: readonly string[]): string[] {
  const kept: string[] = [];
  for (const segment of segments) {
    if (segment === '..') kept.pop();
    else if (segment !== '.') kept.push(segment);
  }
  return kept;
}
