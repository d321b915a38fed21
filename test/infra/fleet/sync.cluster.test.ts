import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { TargetGroupBinding } from "../../../functions/aws/kinds.ts";
import { parseDocuments } from "../../../infra/base/yaml/read.ts";
import { startDaemon } from "../../../infra/tools/sandbox/daemon.ts";
import { freePort } from "../../../infra/tools/sandbox/ports.ts";
import { startCluster } from "../../support/cluster.ts";
import { describeCluster } from "../../support/describe.ts";
import { RUNTIMES, startFunction } from "../../support/function.ts";
import { namespace, object, pod } from "../../support/objects.ts";
import { CLI, createProject, SECRET } from "../../support/project.ts";

const metadata = { namespace: "shop" };
const web = pod({ metadata: { ...metadata, labels: { app: "web" } } });
const binding = (name, spec = {}) =>
  object("elbv2.k8s.aws/v1beta1", "TargetGroupBinding", name, {
    metadata,
    spec: { targetGroupARN: `arn:${name}`, targetType: "ip", serviceRef: { name: "web", port: 80 }, ...spec },
  });
const SYNC_USER = "system:serviceaccount:kube-system:postern-sync-default";
const SOON = { timeout: 30_000, interval: 250 };

describeCluster("awsLoadBalancer with sync --watch", () => {
  let cluster, project, port;

  beforeAll(async () => {
    [cluster, project, port] = await Promise.all([
      startCluster({ users: { [SYNC_USER]: [] } }),
      createProject(),
      freePort(),
    ]);
    project.write({
      "postern.config.ts": `import { awsLoadBalancer } from "postern/handlers";
        export default {
          url: "https://127.0.0.1:${port}",
          clusters: { test: { kubeconfig: "${cluster.kubeconfig}", caFile: "tls.crt" } },
          handlers: [awsLoadBalancer()],
        };`,
    });
    await Promise.all([project.must(["build"]), cluster.define(TargetGroupBinding)]);
    await cluster.given(
      namespace("shop", { "elbv2.k8s.aws/pod-readiness-gate-inject": "enabled" }),
      object("v1", "Service", "web", { metadata, spec: { selector: { app: "web" }, ports: [{ port: 80 }] } }),
      binding("first"),
    );
    await cluster.install(await project.manifests());
  });
  afterAll(async () => {
    await cluster?.stop();
    project?.remove();
  });

  const gates = async () =>
    (await cluster.dryRun(web)).body.spec.readinessGates?.map(
      ({ conditionType }) => conditionType.split("/")[1],
    );

  async function expectDegraded(warning) {
    await expect.poll(gates, SOON).toBeUndefined();
    const { admitted, warnings } = await cluster.dryRun(web);
    expect({ admitted, warnings }).toEqual({
      admitted: true,
      warnings: warning ? [expect.stringContaining(warning)] : [],
    });
    const { message } = await cluster.dryRun(binding("invalid", { nodeSelector: {} }));
    expect(message).toContain(warning ? "remove nodeSelector" : "failed calling webhook");
  }

  /** On workerd as the in-cluster Deployment would run it, under the printed role; on Node from the project. */
  async function startSync(runtime) {
    const options = { cwd: project.root, logFile: project.path(`sync-${runtime}.log`) };
    if (runtime === "node")
      return startDaemon(process.execPath, [CLI, "sync", "--watch"], {
        ...options,
        env: { POSTERN_SECRET: SECRET },
      });
    const printed = await project.must(["sync", "--rbac"]);
    expect(printed).not.toContain(SECRET);
    const objects = parseDocuments(printed, "-").map(({ value }) => value);
    await cluster.given(...objects);
    expect(objects.at(-1).spec.replicas).toBe(2);
    const [, ...args] = objects.at(-1).spec.template.spec.containers[0].command;
    const env = {
      ...objects.find(({ kind }) => kind === "Secret").stringData,
      KUBECONFIG: cluster.plane.kubeconfigOf(SYNC_USER),
    };
    return startDaemon(process.execPath, [CLI, ...args], { ...options, cwd: "/", env });
  }

  describe.each(RUNTIMES)("on %s", (runtime) => {
    let running, sync;
    beforeAll(async () => {
      running = await startFunction(runtime, project, {
        port,
        workerOptions: { kvNamespaces: ["POSTERN_FACTS"] },
      });
    });
    afterAll(() => Promise.all([running?.stop(), sync?.stop()]));

    test("with the store empty, a pod is admitted without its gate and an invalid binding is refused", () =>
      expectDegraded("have not been synced"));

    test("a pod gets its gates as bindings come and go", async () => {
      sync = await startSync(runtime);
      await expect.poll(gates, SOON).toEqual(["first"]);
      expect((await cluster.dryRun(binding("twin", { targetGroupARN: "arn:first" }))).message).toContain(
        "bound by shop/first",
      );
      await cluster.given(binding("second"));
      await expect.poll(gates, SOON).toEqual(["first", "second"]);
      await cluster.delete(binding("second"));
      await expect.poll(gates, SOON).toEqual(["first"]);
    });

    test.runIf(runtime === "node")(
      "sync outlasts a restart of the API server, after which its resource versions have expired",
      async () => {
        process.kill(sync.pid, "SIGSTOP");
        await cluster.given(binding("missed"));
        await cluster.plane.restartApiServer();
        expect(await cluster.plane.becomesReady(60_000)).toBe(true);
        process.kill(sync.pid, "SIGCONT");
        await expect.poll(gates, SOON).toEqual(["first", "missed"]);
        expect(sync.running).toBe(true);
      },
    );

    test("with the store failing, likewise; a one-shot sync mends it", async () => {
      await sync.stop("SIGTERM");
      expect(await sync.exited, readFileSync(project.path(`sync-${runtime}.log`), "utf8")).toBe(0);
      const directory = project.path(".postern/facts");
      const kv = await running.miniflare?.getKVNamespace("POSTERN_FACTS");
      if (kv) for (const { name } of (await kv.list()).keys) await kv.put(name, "garbage");
      else {
        rmSync(directory, { recursive: true });
        writeFileSync(directory, "not a directory");
      }
      await expectDegraded("cannot be read from the store");

      rmSync(directory, { force: true });
      expect(await project.must(["sync"])).toMatch(
        /test: synced \d TargetGroupBinding, \d Service, 0 IngressClass/,
      );
      await expect.poll(gates, SOON).toContain("first");
    });

    test("with the function stopped, likewise", async () => {
      await running.stop();
      running = undefined;
      await expectDegraded();
    });
  });

  test("sync does not run where its own webhooks could stop it", async () => {
    expect((await project.run(["sync", "--rbac", "-n", "shop"])).stderr).toContain(
      "sync must not depend on itself",
    );
  });
});
