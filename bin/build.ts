import { execFileSync } from 'node:child_process';
import { chmodSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { bundleHandler, PROJECT_ROOT } from '../src/app/build/bundle.js';

const dist = join(PROJECT_ROOT, 'dist');
const tsc = join(PROJECT_ROOT, 'node_modules/typescript/bin/tsc');

rmSync(dist, { recursive: true, force: true });
execFileSync(process.execPath, [tsc, '-p', join(PROJECT_ROOT, 'tsconfig.build.json')], { stdio: 'inherit' });
chmodSync(join(dist, 'bin/cli.js'), 0o755);
bundleHandler('authorizer', join(dist, 'authorizer'));
