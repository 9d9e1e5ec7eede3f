import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { onTestFinished, vi } from 'vitest';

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

/** Imports the named samples as they are printed. `modules` has the exports of the files that they expect, such as `yours`. */
export async function importSamples(names, modules) {
  // Inside the project, so that the samples find its packages.
  mkdirSync('.samples', { recursive: true });
  const folder = resolve(mkdtempSync('.samples/'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const { file, code } of codeSamples()) writeFileSync(join(folder, file), code);
  for (const [name, exported] of Object.entries(modules)) {
    writeFileSync(join(folder, `${name}.ts`), '');
    vi.doMock(join(folder, `${name}.ts`), () => exported);
  }
  const loaded = {};
  for (const name of names) Object.assign(loaded, await import(join(folder, `${name}.ts`)));
  return loaded;
}
