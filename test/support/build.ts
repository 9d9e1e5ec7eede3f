import { execFileSync } from 'node:child_process';

/** The examples, the authorizer construct and the consumer test all use the built package. */
export default function build() {
  execFileSync(process.execPath, ['--import', 'tsx', 'bin/build.ts'], { stdio: 'inherit' });
}
