import type { Config } from "../admission/config.ts";
import { kvStore, type KvNamespace } from "../lookups/store.ts";
import { createAnalytics } from "./analytics.ts";
import { createApp, type App } from "./app.ts";
import type { Build } from "./host.ts";

/** The default export of the Worker that `postern build` writes. */
export function createWorker(config: Config, build: Build): Pick<App, "fetch"> {
  const { fetch } = createApp(config, {
    ...build,
    log: (line) => console.log(line),
    factStore: ({ POSTERN_FACTS }) => (POSTERN_FACTS ? kvStore(POSTERN_FACTS as KvNamespace) : undefined),
    measure: createAnalytics(),
    // Cloudflare sets this itself, whatever the caller sent.
    sourceAddress: ({ headers }) => headers.get("cf-connecting-ip") ?? undefined,
  });
  return { fetch };
}
