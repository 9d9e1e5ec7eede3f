import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { type BuildOptions, buildSync } from 'esbuild';
import type { HandlerName } from '../api/routes.js';
import type { PageAssets } from '../page/render.js';

export const PROJECT_ROOT: string = fileURLToPath(new URL('../../..', import.meta.url));

export const LAMBDA_BUNDLE: BuildOptions = {
  bundle: true,
  minify: true,
  platform: 'node',
  format: 'esm',
  target: 'node20',
  // The SDK's ES modules can be tree-shaken, which its default CommonJS build cannot.
  mainFields: ['module', 'main'],
  // Otherwise esbuild rewrites such literals as calls, which it then cannot drop.
  supported: { 'regexp-unicode-property-escapes': true },
  banner: {
    js: "import{createRequire as _createRequire}from'node:module';const require=_createRequire(import.meta.url);",
  },
};

/** Writes `<directory>/index.mjs`. The stack deploys it and `npm start` runs it, so the two cannot drift. */
export function bundleHandler(name: HandlerName | 'authorizer' | 'rotation' | 'replica', directory: string): string {
  const outfile = join(directory, 'index.mjs');
  const define = name === 'page' ? { PAGE_ASSETS: JSON.stringify(pageAssets()) } : undefined;
  const entryPoints = [join(PROJECT_ROOT, 'bin/lambda', `${name}.ts`)];
  const alias = { 'node:http': join(PROJECT_ROOT, 'src/app/build/node-http.cjs') };
  buildSync({ ...LAMBDA_BUNDLE, entryPoints, outfile, define, alias });
  return outfile;
}

function pageAssets(): PageAssets {
  const pathOf = (file: string): string => join(PROJECT_ROOT, 'src/app/page/browser', file);
  const compile = (file: string): string => {
    const options = { bundle: true, minify: true, format: 'esm', target: 'es2022', write: false } as const;
    return buildSync({ ...options, entryPoints: [pathOf(file)] }).outputFiles[0]?.text ?? '';
  };
  return { html: readFileSync(pathOf('index.html'), 'utf8'), css: compile('style.css'), script: compile('main.ts') };
}
