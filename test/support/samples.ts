import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { codeSamples } from './docs.js';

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
