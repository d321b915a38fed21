import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const fromRoot = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

export default defineConfig({
  root: fromRoot(""),
  resolve: {
    alias: [
      { find: /^postern$/, replacement: fromRoot("shared/index.ts") },
      { find: /^postern\/handlers$/, replacement: fromRoot("functions/index.ts") },
    ],
  },
  test: {
    include: ["test/**/*.test.ts"],
    exclude: ["**/node_modules/**"],
    globalSetup: "test/support/setup.ts",
    maxWorkers: 2,
    testTimeout: 60_000,
    hookTimeout: 120_000,
    // The default of one second is too short for another process on a busy machine.
    expect: { poll: { timeout: 15_000 } },
  },
});
