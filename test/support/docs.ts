import { readdirSync, readFileSync } from 'node:fs';

export const PAGES = [
  'README.md',
  'CHANGELOG.md',
  ...readdirSync('docs', { recursive: true })
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

/** Each TypeScript block, under the file name in its first line if it has one. */
export function codeSamples() {
  return PAGES.flatMap((page) =>
    (readFileSync(page, 'utf8').match(/(?<=^```ts\n).*?(?=^```)/gms) ?? []).map((code, index) => ({
      file: /^\/\/ ([\w-]+\.ts)/.exec(code)?.[1] ?? `${page.replace(/\W/g, '-')}-${index}.ts`,
      code,
    })),
  );
}
