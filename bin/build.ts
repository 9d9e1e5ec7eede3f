import { execFileSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { bundleHandler, PROJECT_ROOT } from '../src/app/build/bundle.js';
import { bundleCli } from '../src/app/build/bundle-cli.js';

const dist = join(PROJECT_ROOT, 'dist');
const tsc = join(PROJECT_ROOT, 'node_modules/typescript/bin/tsc');

rmSync(dist, { recursive: true, force: true });
execFileSync(process.execPath, [tsc, '-p', join(PROJECT_ROOT, 'tsconfig.build.json')], { stdio: 'inherit' });
bundleCli(join(dist, 'bin'));
bundleHandler('authorizer', join(dist, 'authorizer'));
bundleHandler('rotation', join(dist, 'rotation'));
