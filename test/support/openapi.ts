import { readFileSync } from 'node:fs';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { expect } from 'vitest';
import { parse } from 'yaml';

export const openapi = parse(readFileSync('docs/openapi.yaml', 'utf8'));

const ajv = new Ajv2020({ keywords: ['components'] });

function resolved(node) {
  const path = node?.$ref?.split('/').slice(1);
  return path ? path.reduce((parent, name) => parent[name], openapi) : node;
}

function expectValid(schema, value, what) {
  ajv.validate({ ...schema, components: openapi.components }, value);
  expect(ajv.errors, what).toBeNull();
}

export function expectDocumented(method, path, { status, headers, body }) {
  const what = `${method} ${path} ${status}`;
  const response = resolved(openapi.paths[path][method.toLowerCase()].responses[status]);
  expect(response, `${what} is not documented`).toBeDefined();
  if (response.content) expectValid(response.content[headers.get('Content-Type').split(';')[0]].schema, body, what);
  for (const [name, header] of Object.entries(response.headers ?? {})) {
    expectValid(resolved(header).schema, headers.get(name), `${what} ${name}`);
  }
}
