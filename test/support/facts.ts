import { pushFeed } from "../../infra/fleet/sync/push.ts";
import { ApiError } from "../../infra/kube/api.ts";
import { findCluster } from "../../shared/admission/config.ts";
import { deriveToken } from "../../shared/http/credentials.ts";
import { belongsIn, feedsOf, project } from "../../shared/lookups/feeds.ts";
import { stringifyJson } from "../../shared/values/json-text.ts";
import { testApp } from "./app.ts";
import { SECRET } from "./project.ts";

export function memoryStore() {
  const values = new Map();
  const reads = [];
  return {
    values,
    reads,
    get: async (key) => (reads.push(key), values.get(key)),
    put: async (key, value) => void values.set(key, value),
    delete: async (key) => void values.delete(key),
  };
}

/** The function in this process, with a `sync` that pushes objects through its routes. */
export function appWithStore(handlers, store = memoryStore()) {
  const clusters = { test: { trustUrlToken: true }, other: { trustUrlToken: true } };
  const app = testApp(handlers, { clusters }, { factStore: () => store });

  /** The facts routes, as far as `sync` uses an `Api`. With `http`, those of a function that runs elsewhere. */
  function target({ cluster: name = "test", purpose = "facts", http }: any = {}) {
    async function call({ method, path, body }) {
      const token = await deriveToken(SECRET, purpose, findCluster(app.config, name));
      const headers = { authorization: `Bearer ${token}` };
      if (http) return http.call({ method, path: `/v1/${name}${path}`, headers, body });
      const request = new Request(`${app.config.url}/v1/${name}${path}`, {
        method,
        headers,
        body: body && stringifyJson(body),
      });
      const response = await app.app.fetch(request, { POSTERN_SECRET: SECRET });
      if (!response.ok) throw new ApiError({ status: response.status, body: undefined, warnings: [] });
      return response.status === 204 ? undefined : response.json();
    }
    return { call };
  }
  const feeds = (name = "test") => [...feedsOf(handlers.flat(), findCluster(app.config, name)).values()];

  async function sync(objects, { cluster = "test", purpose = "facts", http, ...options }: any = {}) {
    let uploaded = 0;
    for (const feed of feeds(cluster)) {
      const namespace = feed.kind.scope === "Namespaced" ? "default" : undefined;
      const own = objects
        .filter((one) => one.kind === feed.kind.kind && belongsIn(feed, one))
        .map((one) => project({ ...one, metadata: { namespace, ...one.metadata } }, feed));
      uploaded += (await pushFeed(target({ cluster, purpose, http }), feed, own, options)).sent;
    }
    return uploaded;
  }
  return { ...app, store, sync, target, feeds };
}

export async function appWithFacts(handlers, objects) {
  const app = appWithStore(handlers);
  await app.sync(objects);
  return app;
}
