// The store under several writers and under damage, through the function's own routes.

import { readFileSync } from "node:fs";
import { validator } from "postern";
import { afterEach, expect, test, vi } from "vitest";
import { damageWarnings } from "../../../infra/fleet/damaged-facts.ts";
import { pushFeed } from "../../../infra/fleet/sync/push.ts";
import { fnv1a } from "../../../shared/values/hash.ts";
import { appWithStore, memoryStore } from "../../support/facts.ts";
import { object, pod } from "../../support/objects.ts";

afterEach(() => vi.useRealTimers());

const service = (name) => object("v1", "Service", name, { metadata: { namespace: "default" } });
const services = (...names) => names.map(service);
/** Each of these names starts a chunk. */
const many = Array.from({ length: 20_000 }, (_, index) => `s${index}`)
  .filter((name) => (fnv1a(`default ${name}`) >>> 8) % 256 === 0)
  .slice(0, 20)
  .map(service);
const later = (seconds) => vi.setSystemTime(Date.now() + seconds * 1000);
const stamp = (resourceVersion, age = 0) => ({ resourceVersion, syncedAt: Date.now() - age * 1000 });

const lister = validator({
  name: "list",
  match: { kinds: ["Pod"] },
  needs: { kinds: [{ kind: "Service", fields: ["spec.selector"] }] },
  async validate(_, { facts }) {
    const names = (await facts.list("Service")).map(({ metadata }) => metadata.name);
    return [{ message: names.length > 5 ? `${names.length} names` : names.join() }];
  },
});

function setUp(store = memoryStore()) {
  const app = appWithStore([lister], store);
  const [feed] = app.feeds();
  const keyOf = (name) => `facts/v1/test/${feed.id}/${name}`;
  return {
    ...app,
    feed,
    keyOf,
    index: () => JSON.parse(store.values.get(keyOf("index"))),
    /** From an instance that has nothing in memory. */
    read: async () => (await appWithStore([lister], store).validate(pod())).message.replace("list: ", ""),
    /** Starts a push whose first `method` request for `name` is held up until `release` is called. */
    async held(method, name, objects, options) {
      const [arrived, released] = [Promise.withResolvers(), Promise.withResolvers()];
      async function call(request) {
        if (request.method === method && request.path.endsWith(name)) {
          arrived.resolve();
          await released.promise;
        }
        return app.target().call(request);
      }
      const pushing = pushFeed({ call }, feed, objects, options);
      await arrived.promise;
      return { release: () => (released.resolve(), pushing) };
    },
  };
}

test("facts are as old as their proof, however late they arrive", async () => {
  const app = setUp();
  const push = await app.held("PUT", "index", services("a"), { stamp: stamp("5") });
  later(301);
  await push.release();
  expect(await app.read()).toContain("stale: 301 s old");
});

test("a replica that is behind does not replace newer facts, even if it read the index first", async () => {
  const app = setUp();
  const slow = await app.held("PUT", "index", services("a"), { stamp: stamp("9", 1) });
  await app.sync(services("a", "b"), { stamp: stamp("10", 30) });
  await slow.release();
  expect(await app.sync(services("a"), { stamp: stamp("9", 1) })).toBe(0);
  expect(await app.read()).toBe("a,b");
});

test("where KV's delay hides the newer facts, the older keep their own age, and are soon replaced", async () => {
  const app = setUp();
  const [newer, older] = [stamp("10"), stamp("9", 400)];
  await app.sync(services("a", "b"), { stamp: newer });
  const elsewhere = appWithStore([lister], { ...app.store, get: async () => undefined });
  await elsewhere.sync(services("a"), { stamp: older });
  expect(await app.read()).toContain("stale");
  await app.sync(services("a", "b"), { stamp: newer });
  expect(await app.read()).toBe("a,b");
});

test("a cluster that was restored to a lower resource version is taken at its word", async () => {
  const app = setUp();
  await app.sync(services("a", "b"), { stamp: stamp("1000") });
  later(1);
  await app.sync(services("a"), { stamp: stamp("7") });
  expect(await app.read()).toBe("a");
});

test("a deletion that arrives late misses content that is in use again", async () => {
  const app = setUp();
  await app.sync(services("a"));
  const [{ hash }] = app.index().chunks;
  await app.sync(services("b"));
  later(601);
  const slow = await app.held("DELETE", hash, services("b"));
  await app.sync(services("a"));
  await slow.release();
  expect(app.store.values.has(app.keyOf(hash))).toBe(false);
  expect(await app.read()).toBe("a");
});

test("a chunk that the index lists cannot be deleted", async () => {
  const app = setUp();
  await app.sync(services("a"));
  const path = `/facts/${app.feed.id}/${app.index().chunks[0].hash}`;
  await expect(app.target().call({ method: "DELETE", path })).rejects.toThrow("409");
});

test.each([-24, 24])("a replica whose clock is %d hours off changes no time in the store", async (hours) => {
  const app = setUp();
  await app.sync(services("a"));
  await app.sync(services("b"));
  const { size } = app.store.values;
  const now = Date.now();
  async function call(request) {
    vi.setSystemTime(now);
    return app
      .target()
      .call(request)
      .finally(() => later(hours * 3600));
  }
  later(hours * 3600);
  await pushFeed({ call }, app.feed, services("c"));
  expect(app.store.values.size).toBe(size + 1);
  expect(app.index()).toMatchObject({
    syncedAt: now,
    chunks: [{ storedAt: now }],
    retired: [{}, { at: now }],
  });
});

test("two replicas both succeed where a key takes one write a second", async () => {
  const store = memoryStore();
  const writtenAt = new Map();
  async function put(key, value) {
    if (performance.now() - (writtenAt.get(key) ?? -Infinity) < 1000)
      throw new Error("429 Too Many Requests");
    writtenAt.set(key, performance.now());
    return store.put(key, value);
  }
  const app = setUp({ ...store, put });
  const same = { stamp: stamp("5") };
  expect(await Promise.all([app.sync(services("a"), same), app.sync(services("a"), same)])).toContain(1);
  expect([await app.read(), store.values.size]).toEqual(["a", 2]);
});

test.each([
  ["lost", () => undefined],
  ["cut short", (text) => text.slice(0, -10)],
  ["emptied", () => "[]"],
  ["edited", (text) => text.replace('"name":"s', '"name":"t')],
])("a chunk that is %s fails lookups, is reported, and alone is sent again", async (_, damage) => {
  const app = setUp();
  await app.sync(many);
  const { chunks } = app.index();
  expect(chunks.length).toBeGreaterThan(16);
  const key = app.keyOf(chunks.at(-1).hash);
  app.store.values.set(key, damage(app.store.values.get(key)));
  expect(await app.read()).toMatch(/incomplete|damaged/);
  expect(await damageWarnings(app.target(), [app.feed])).toEqual([
    expect.stringContaining(`1 of ${chunks.length}`),
  ]);
  expect([await app.sync(many, { checkFrom: 0 }), await app.sync(many, { checkFrom: 16 })]).toEqual([0, 1]);
  expect(await app.read()).toBe("20 names");
  expect(await damageWarnings(app.target(), [app.feed])).toEqual([]);
});

test.each([
  ["is null", () => null],
  ["has lost its chunks", (index) => ({ ...index, chunks: [] })],
  ["retires nonsense", (index) => ({ ...index, retired: 3 })],
  ["is stamped in the future", (index) => ({ ...index, syncedAt: index.syncedAt + 86_400_000 })],
])("an index that %s fails lookups, and the next push replaces it", async (_, damage) => {
  const app = setUp();
  const same = { stamp: stamp("5") };
  await app.sync(services("a"), same);
  app.store.values.set(app.keyOf("index"), JSON.stringify(damage(app.index())));
  expect(await app.read()).toContain("the index is damaged");
  await app.sync(services("a"), same);
  expect(await app.read()).toBe("a");
});

test("a store without digests and resource versions opens whole, passes the check and can be synced over", async () => {
  const written = JSON.parse(readFileSync(new URL("stored-v1.json", import.meta.url), "utf8"));
  const app = setUp();
  for (const [key, value] of Object.entries(written)) app.store.values.set(key, value);
  const { syncedAt, chunks } = app.index();
  vi.setSystemTime(syncedAt + 1000);
  expect(chunks.length).toBeGreaterThan(1);
  expect(await app.read()).toBe("12 names");
  expect(await damageWarnings(app.target(), [app.feed])).toEqual([]);
  await app.sync(services("a"), { stamp: stamp("5") });
  expect(await app.read()).toBe("a");
  expect(Object.keys(written).filter((key) => !app.store.values.has(key))).toEqual([]);
});
