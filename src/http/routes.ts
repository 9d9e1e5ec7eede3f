// Matches requests to routes such as 'GET /users/{id}'. Routes share a tree of segments, so the time that a match
// takes follows the length of the path and not the number of routes.
import { unescape as percentDecode } from 'node:querystring';
import { at, textAt } from './event.js';

/** These stand for a parameter among a route's segments. No path's segment equals them, as paths are lower-cased. */
const [ONE, REST] = ['ONE', 'REST'];

interface Node {
  readonly next: Map<string, Node>;
  /** The index of the first route that ends here, by method. */
  readonly routes: Map<string, number>;
  /** Reached by `{path+}`, so it takes any further segments too. */
  readonly repeats: boolean;
}

export interface Route {
  readonly method: string;
  readonly segments: readonly string[];
}

/** Nothing for text that is not a method and a path. */
export function parseRoute(text: string): Route | undefined {
  const [, method, template] = /^([A-Z]+) (\/\S*)$/.exec(text) ?? [];
  if (!method || !template) return undefined;
  const segments = withoutDots(split(template)).map((segment) => {
    if (/^(\{.+\+\}|\*)$/.test(segment)) return REST;
    return /^(\{[^{}]+\}|:\w+)$/.test(segment) ? ONE : segment;
  });
  return { method, segments };
}

/** Whether the route looks like a pattern of some router, and would be taken here as plain text. */
export function hasUnknownSyntax({ method, segments }: Route): boolean {
  return method === 'ALL' || segments.some((segment) => /^:|[*{}?]/.test(segment));
}

export class Router {
  readonly #root: Node = { next: new Map(), routes: new Map(), repeats: false };
  #count = 0;

  /** Routes are numbered in the order added. Returns the number of an earlier one that always hides this one. */
  add({ method, segments }: Route): number | undefined {
    // To hide a `{path+}`, a route has to take both one segment and very many in its place.
    const [short, long] = [1, 64].map((count) =>
      segments.flatMap((one) => (one === REST ? Array(count).fill(ONE) : one)),
    );
    const hiders = (path: string[] = []): number[] =>
      this.#matches(path, method === 'HEAD' ? [method] : [method, 'ANY']);
    const hider = hiders(short).find((index) => hiders(long).includes(index));

    let node = this.#root;
    for (const segment of segments) {
      const child = node.next.get(segment) ?? { next: new Map(), routes: new Map(), repeats: segment === REST };
      node.next.set(segment, child);
      node = child;
    }
    if (!node.routes.has(method)) node.routes.set(method, this.#count);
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
    let nodes = [this.#root];
    for (const segment of segments) {
      const reached = new Set(nodes.filter(({ repeats }) => repeats));
      for (const { next } of nodes) {
        for (const child of [next.get(segment), next.get(ONE), next.get(REST)]) if (child) reached.add(child);
      }
      nodes = [...reached];
    }
    return nodes.flatMap(({ routes }) => methods.flatMap((method) => routes.get(method) ?? []));
  }
}

/** The path as sent, then without a stage, then the gateway's route filled in, which has no base path either. */
export function pathsOf(event: unknown): string[] {
  const sent = textAt(event, 'path') ?? textAt(event, 'rawPath') ?? textAt(event, 'raw_path');
  const stage = `/${textAt(event, 'requestContext', 'stage')}/`;
  const template = textAt(event, 'resource') ?? textAt(event, 'routeKey')?.split(' ')[1];
  const filled = template?.replace(/\{([^}+]+)(\+?)\}/g, (_, name: string, isRest: string) => {
    const value = at(event, 'pathParameters', name);
    return isRest ? String(value ?? sent) : '{}';
  });
  const unstaged = textAt(event, 'rawPath')?.startsWith(stage) ? sent?.slice(stage.length - 1) : undefined;
  return [sent, unstaged, filled].flatMap((path) => path?.replace(/\?.*/s, '') ?? []);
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
