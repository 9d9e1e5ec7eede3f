import { chmodSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { LAMBDA_BUNDLE, PROJECT_ROOT } from './bundle.js';

/** Writes `<directory>/cli.js`. It holds the CLI's own dependencies, so users of the middleware do not install them. */
export function bundleCli(directory: string): void {
  const outfile = join(directory, 'cli.js');
  const { metafile } = buildSync({
    ...LAMBDA_BUNDLE,
    absWorkingDir: PROJECT_ROOT,
    entryPoints: ['bin/cli.ts'],
    outfile,
    metafile: true,
  });
  chmodSync(outfile, 0o755);
  writeFileSync(join(directory, 'LICENSES.txt'), licensesOf(Object.keys(metafile.inputs)));
}

/** Each text once, under the names of the bundled packages that have it. */
function licensesOf(files: readonly string[]): string {
  const packagesByText = new Map<string, string[]>();
  for (const folder of new Set(files.flatMap((file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []))) {
    const path = join(PROJECT_ROOT, folder);
    const file = readdirSync(path).find((name) => /^licen[sc]e/i.test(name));
    const { name, license } = JSON.parse(readFileSync(join(path, 'package.json'), 'utf8'));
    const text = file ? readFileSync(join(path, file), 'utf8') : license;
    packagesByText.set(text, [...(packagesByText.get(text) ?? []), name]);
  }
  return [...packagesByText].map(([text, names]) => `${names.join('\n')}\n\n${text}`).join('\n\n-----\n\n');
}
