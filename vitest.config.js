import { defineConfig } from 'vitest/config';

const MINUTE = 60_000;

export default defineConfig({
  test: {
    // Each lab file boots a guest, and a guest keeps at least one core busy.
    maxWorkers: 2,
    reporters: ['default', './test/support/skipped-reporter.js'],
    includeTaskLocation: true,
    projects: [
      {
        test: {
          name: 'main',
          include: ['test/**/*.test.js'],
          exclude: [
            'test/apps/**',
            'test/lab/**',
            'test/node/real-gpu.test.js',
            'test/release/**',
            'test/promises/live/**',
          ],
          testTimeout: 4 * MINUTE,
          hookTimeout: MINUTE,
          expect: { requireAssertions: true, poll: { timeout: 15_000 } },
        },
      },
      {
        test: {
          name: 'promises',
          include: ['test/promises/live/**/*.test.js'],
          globalSetup: 'test/promises/live/first-release.js',
          testTimeout: MINUTE,
          hookTimeout: MINUTE,
          expect: { requireAssertions: true, poll: { timeout: 15_000 } },
        },
      },
      {
        test: {
          name: 'apps',
          include: ['test/apps/*.test.js'],
          // Each job has both of its cores to itself.
          fileParallelism: false,
          testTimeout: 2 * MINUTE,
          expect: { requireAssertions: true },
        },
      },
      { test: { name: 'gpu', include: ['test/node/real-gpu.test.js'], testTimeout: MINUTE } },
      {
        test: {
          name: 'release',
          include: ['test/release/**/*.test.js'],
          testTimeout: 5 * MINUTE,
          hookTimeout: 5 * MINUTE,
          expect: { requireAssertions: true, poll: { timeout: MINUTE, interval: 250 } },
        },
      },
      {
        test: {
          name: 'lab',
          include: ['test/lab/**/*.test.js'],
          globalSetup: 'test/lab/images.js',
          testTimeout: 4 * MINUTE,
          hookTimeout: 6 * MINUTE,
          expect: { requireAssertions: true, poll: { timeout: MINUTE, interval: 500 } },
        },
      },
    ],
  },
});
