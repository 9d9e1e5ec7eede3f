import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

// These limits only catch a hang. No test measures speed.
const shared = { setupFiles: ['test/support/offline.ts'], testTimeout: 120_000, hookTimeout: 180_000 };

export default defineConfig({
  test: {
    // One more than the cores, because many tests wait for another process.
    maxWorkers: availableParallelism() + 1,
    projects: [
      {
        test: {
          ...shared,
          name: 'node',
          include: ['test/**/*.test.ts', 'docs/examples/*.test.ts'],
          exclude: ['test/browser/**', 'test/upgrade/**'],
          // Loading the AWS SDK and the CDK again for each file would add a fifth to the run.
          isolate: false,
          globalSetup: ['test/support/build.ts'],
        },
      },
      // The one project that may leave loopback, and only for the engine that DYNAMODB_TEST_URL names.
      { test: { ...shared, name: 'own-engine', setupFiles: [], include: ['test/store/own-engine.ts'] } },
      { test: { ...shared, name: 'upgrade', include: ['test/upgrade/*.test.ts'] } },
      { test: { ...shared, name: 'browser', include: ['test/browser/*.test.ts'] } },
    ],
  },
});
