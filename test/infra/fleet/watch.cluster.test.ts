import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { request as httpsRequest } from "node:https";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream";
import { validator } from "postern";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { Mirror } from "../../../infra/fleet/sync/mirror.ts";
import { watchFeeds } from "../../../infra/fleet/sync/watch.ts";
import { createApi } from "../../../infra/kube/api.ts";
import { watchKind } from "../../../infra/kube/watch.ts";
import { startDaemon } from "../../../infra/tools/sandbox/daemon.ts";
import { freePort } from "../../../infra/tools/sandbox/ports.ts";
import { resolveKind } from "../../../shared/kubernetes/kinds.ts";
import { startCluster } from "../../support/cluster.ts";
import { describeCluster } from "../../support/describe.ts";
import { appWithStore } from "../../support/facts.ts";
import { startFunction } from "../../support/function.ts";
import { namespace, object } from "../../support/objects.ts";
import { CLI, createProject, execute, SECRET } from "../../support/project.ts";

const map = (name) => object("v1", "ConfigMap", name, { metadata: { namespace: "default" } });
const until = (check) => vi.waitFor(check, { timeout: 30_000, interval: 50 });

describeCluster("sync --watch", () => {
  let cluster, kubeconfig;
  beforeAll(async () => {
    // So that bookmarks move on even with an etcd that the API server does not ask for its progress.
    vi.stubEnv("ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL", "500ms");
    cluster = await startCluster().finally(() => vi.unstubAllEnvs());
    kubeconfig = JSON.parse(readFileSync(cluster.kubeconfig, "utf8"));
  });
  afterAll(() => cluster?.stop());

  function forward(path, response, relay = (answer) => pipeline(answer, response, () => {})) {
    const headers = { authorization: `Bearer ${kubeconfig.users[0].user.token}` };
    httpsRequest(
      cluster.plane.url + path,
      { ca: readFileSync(cluster.plane.tls.cert), headers },
      (answer) => {
        response.writeHead(answer.statusCode).flushHeaders();
        response.on("close", () => answer.destroy());
        relay(answer);
      },
    )
      .on("error", () => response.destroy())
      .end();
  }

  /** As from a cache that has stopped: bookmarks and the end come on time, and nothing else does. */
  function lag(path, response) {
    const resourceVersion = new URL(path, "http://proxy").searchParams.get("resourceVersion");
    const bookmark = JSON.stringify({ type: "BOOKMARK", object: { metadata: { resourceVersion } } });
    forward(path, response, (answer) =>
      createInterface({ input: answer })
        .on("line", () => response.write(`${bookmark}\n`))
        .on("close", () => response.end())
        .on("error", () => {}),
    );
  }

  /** Syncs one ConfigMap through a proxy that passes lists and gives watches to `onWatch`. */
  async function startSync(name, maxAgeSeconds, onWatch) {
    const seen = { logs: [], pushes: [], lists: 0, watches: 0 };
    const proxy = createServer(({ url }, response) => {
      if (url.includes("limit=500")) seen.lists++;
      if (!url.includes("watch=true")) return forward(url, response);
      seen.watches++;
      return onWatch(url, response);
    });
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    const needs = { kinds: [{ kind: "ConfigMap", names: [name], maxAgeSeconds }] };
    const app = appWithStore([validator({ name, match: { kinds: ["Pod"] }, needs, validate: () => [] })]);
    const { put } = app.store;
    app.store.put = (key, value) => {
      const { syncedAt, chunks } = JSON.parse(value);
      if (chunks) seen.pushes.push({ syncedAt, hasIt: chunks.length > 0 });
      return put(key, value);
    };
    const stop = new AbortController();
    void watchFeeds({
      source: createApi(`http://127.0.0.1:${proxy.address().port}`, () => ({})),
      target: app.target(),
      feeds: async () => app.feeds(),
      log: (message) => seen.logs.push(message),
      signal: stop.signal,
      pushIntervalMs: 50,
    });
    await until(() => expect(seen.watches * seen.pushes.length).toBeGreaterThan(0));
    return Object.assign(seen, {
      [Symbol.dispose]() {
        stop.abort();
        proxy.close().closeAllConnections();
      },
    });
  }

  describe.concurrent("side by side", () => {
    test("two replicas outlast bad credentials, serve one kubectl apply, and mend the store", async () => {
      const port = await freePort();
      const apiVersion = "client.authentication.k8s.io/v1";
      const login = (token) =>
        `echo '${JSON.stringify({ apiVersion, kind: "ExecCredential", status: { token } })}'`;
      const exec = { apiVersion, command: "sh", args: ["login.sh"], interactiveMode: "Never" };
      using project = await createProject({
        "postern.config.ts": `import { validator } from "postern";
          export default {
            url: "https://127.0.0.1:${port}",
            clusters: {
              test: { kubeconfig: "${cluster.kubeconfig}", caFile: "tls.crt" },
              flaky: { kubeconfig: "flaky.json", caFile: "tls.crt" },
            },
            handlers: [validator({
              name: "team",
              match: { kinds: ["Service"] },
              timeoutSeconds: 15,
              needs: { kinds: [{ kind: "Namespace", fields: ["metadata.labels"], maxAgeSeconds: 12 }] },
              validate: async (_, { facts, namespace }) =>
                (await facts.get("Namespace", namespace))?.metadata.labels?.team ? [] : [{ message: "no team" }],
            })],
          };`,
        "login.sh": "echo logged out >&2; exit 1",
      });
      await project.must(["build"]);
      await using _ = await startFunction("node", project, { port });
      const replicas = ["one", "two"].map((name) => {
        const logFile = project.path(`${name}.log`);
        const options = { cwd: project.root, env: { POSTERN_SECRET: SECRET }, logFile };
        return { daemon: startDaemon(process.execPath, [CLI, "sync", "--watch"], options), logFile };
      });
      await using running = new AsyncDisposableStack();
      for (const { daemon } of replicas) running.defer(() => daemon.stop());
      const logged = (text) =>
        until(() => {
          for (const { logFile } of replicas) expect(readFileSync(logFile, "utf8")).toMatch(text);
        });

      async function outlastCredentials() {
        await logged(/flaky: .*flaky\.json/);
        project.write({
          "flaky.json": { ...kubeconfig, users: [{ ...kubeconfig.users[0], user: { exec } }] },
        });
        await logged(/flaky: Namespace: .*no credentials: logged out/);
        project.write({ "login.sh": login("revoked") });
        await logged("flaky: Namespace: Unauthorized");
        project.write({ "login.sh": login(kubeconfig.users[0].user.token) });
        await logged("flaky: Namespace: synced");
      }

      async function applyAndMend() {
        await project.must(["apply", "--cluster=test", "--yes"]);
        await cluster.settle();
        await logged("test: Namespace: synced");
        const apply = (name, labels) => {
          const metadata = { namespace: name };
          const service = object("v1", "Service", "web", { metadata, spec: { ports: [{ port: 80 }] } });
          const stdin = JSON.stringify({
            apiVersion: "v1",
            kind: "List",
            items: [namespace(name, labels), service],
          });
          return execute(
            "kubectl",
            ["--kubeconfig", cluster.kubeconfig, "apply", "--validate=false", "-f", "-"],
            { stdin },
          );
        };
        const [owned, unowned] = await Promise.all([apply("owned", { team: "shop" }), apply("unowned", {})]);
        expect(owned).toMatchObject({ code: 0, stdout: expect.stringContaining("service/web created") });
        expect(unowned.stderr).toContain("no team");

        const [feed] = readdirSync(project.path(".postern/facts/facts/v1/test"));
        const pathOf = (name) => project.path(`.postern/facts/facts/v1/test/${feed}/${name}`);
        const chunk = () => pathOf(JSON.parse(readFileSync(pathOf("index"), "utf8")).chunks[0].hash);
        for (const { daemon } of replicas) process.kill(daemon.pid, "SIGSTOP");
        try {
          const whole = readFileSync(chunk(), "utf8");
          rmSync(chunk());
          const { code, stdout, stderr } = await project.run(["status", "--cluster=test"]);
          expect([code, stdout + stderr]).toEqual([1, expect.stringContaining("lost or damaged: 1 of")]);
          process.kill(replicas[0].daemon.pid, "SIGCONT");
          await until(() => expect(readFileSync(chunk(), "utf8")).toBe(whole));
        } finally {
          for (const { daemon } of replicas) process.kill(daemon.pid, "SIGCONT");
        }
      }

      await Promise.all([outlastCredentials(), applyAndMend()]);
    });

    test("while the watch keeps up, one list is enough for changes and for heartbeats", async () => {
      using seen = await startSync("healthy", 12, forward);
      await cluster.given(map("healthy"));
      await until(() => expect(seen.pushes.at(-1).hasIt).toBe(true));
      await cluster.delete(map("healthy"));
      await until(() => expect(seen.pushes.at(-1).hasIt).toBe(false));
      const changedAt = Date.now();
      await until(async () => {
        // A change to any ConfigMap moves the watch on, without the wait for a bookmark.
        await cluster.given(map(randomUUID()));
        expect(seen.pushes.at(-1).syncedAt).toBeGreaterThan(changedAt);
      });
      expect(seen.lists).toBe(1);
    });

    test("a bookmark shows that a copy is current only if it has reached the cluster's version", async () => {
      const feed = { kind: resolveKind("LimitRange") };
      const mirror = await Mirror.list(cluster.api, feed, 1000);
      const bookmark = (resourceVersion) => ({ type: "BOOKMARK", object: { metadata: { resourceVersion } } });
      await cluster.given(namespace("elsewhere"));
      await mirror.setCheckpoint(cluster.api, 2000);
      mirror.apply(bookmark(mirror.stamp.resourceVersion));
      expect(mirror.stamp.syncedAt).toBe(1000);
      for await (const event of watchKind(cluster.api, feed.kind, { ...mirror.stamp, seconds: 3 })) {
        expect(event.type).toBe("BOOKMARK");
        mirror.apply(event);
        if (!mirror.awaitsCheckpoint) break;
      }
      expect(mirror.stamp.syncedAt).toBe(2000);
      mirror.apply(bookmark("1000000"));
      await expect(mirror.setCheckpoint(cluster.api, 3000)).rejects.toThrow("went back");
    });

    const BEHIND = "the watch has not shown that it is current";
    test.each([
      ["never-answers", () => {}, BEHIND],
      ["answers-and-hangs", (_, response) => response.flushHeaders(), BEHIND],
      ["goes-half-open", (path, response) => forward(path, response, (answer) => answer.resume()), BEHIND],
      ["lags", lag, BEHIND],
      ["ends-at-once", (_, response) => response.end(), "the watch ended early"],
    ])("with a watch that %s, no stamp covers a change that the facts lack", async (name, fault, message) => {
      using seen = await startSync(name, 5, fault);
      await cluster.given(map(name));
      const createdAt = Date.now();
      await until(() => expect(seen.pushes.at(-1).syncedAt).toBeGreaterThan(createdAt));
      expect(seen.pushes.filter(({ syncedAt, hasIt }) => syncedAt > createdAt && !hasIt)).toEqual([]);
      expect(seen.logs.join("\n")).toContain(message);
    });
  });

  test("a resource version that has expired leads to a new list", async () => {
    await cluster.plane.restartApiServer();
    expect(await cluster.plane.becomesReady(60_000)).toBe(true);
    using seen = await startSync("expired", 300, (path, response) =>
      forward(path.replace(/resourceVersion=\d+/, "resourceVersion=1"), response),
    );
    await cluster.given(map("expired"));
    await until(() => expect(seen.pushes.at(-1).hasIt).toBe(true));
    expect(seen.logs.join("\n")).toContain("too old resource version");
  });
});
