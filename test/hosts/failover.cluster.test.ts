// Each test starts from the state that the one before it left.

import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { readInstalled } from "../../infra/fleet/configurations.ts";
import { basesIn } from "../../infra/manifests/addresses.ts";
import { settle, startCluster } from "../support/cluster.ts";
import { describeCluster } from "../support/describe.ts";
import { startFunction } from "../support/function.ts";
import { startGate } from "../support/gate.ts";
import { startHost } from "../support/host.ts";
import { startMinio } from "../support/minio.ts";
import { object, pod } from "../support/objects.ts";
import { createProject, execute } from "../support/project.ts";
import { underLoad } from "../support/traffic.ts";

const labelled = (labels) => pod({ metadata: { labels } });
const VIOLATORS = [labelled({ debug: "yes" }), labelled({ team: "nobody" })];

describeCluster("two clusters on Node, with a standby on Lambda", { timeout: 120_000 }, () => {
  let project, minio, main, spare, clusters;

  function configure(banned = ["debug"]) {
    const endpoint = ({ url, command }, host) => ({ url, command, host, caFile: "tls.crt" });
    const common = { endpoint: "main", standby: "spare" };
    project.write({
      "postern.config.ts": `
        import { defineConfig, mutator, validator } from "postern";
        const unless = (isFine) => (isFine ? [] : [{ message: "not allowed" }]);
        export default defineConfig({
          endpoints: ${JSON.stringify({ spare: endpoint(spare, "lambda"), main: endpoint(main, "node") })},
          clusters: ${JSON.stringify({
            east: { ...common, kubeconfig: clusters?.[0].kubeconfig, probeNamespace: "default" },
            west: { ...common, kubeconfig: clusters?.[1].kubeconfig, auth: "bearer" },
          })},
          handlers: [
            mutator({ name: "stamp", match: { kinds: ["Pod"] }, mutate({ metadata }) { (metadata.labels ??= {}).stamp = "yes"; } }),
            mutator({ name: "maps", match: { kinds: ["ConfigMap"] }, screen: false, mutate() {} }),
            ${JSON.stringify(banned)}.map((label) =>
              validator({ name: "no-" + label, match: { kinds: ["Pod"] }, validate: ({ metadata }) => unless(!metadata.labels?.[label]) })),
            validator({ name: "known-team", match: { kinds: ["Pod"] }, needs: { kinds: ["ServiceAccount"] },
              validate: async ({ metadata }, { facts }) => unless(await facts.get("ServiceAccount", metadata.labels?.team ?? "shop")) }),
          ],
        });`,
    });
  }
  const deploy = (...flags) => project.run(["deploy", "--yes", "--settle=0.5", "--watch=0.2", ...flags]);
  const called = () =>
    Promise.all(clusters.map(async ({ api }) => basesIn(await readInstalled(api, "default")).join()));
  const statuses = async () => JSON.parse((await project.run(["status", "-o", "json"])).stdout);
  const load = (more) => ({ good: pod(), violators: VIOLATORS, ...more });

  async function onLambda(build, env) {
    const running = await startFunction("lambda", build, { env: { ...env, ...minio.env } });
    return { ...running, send: (request) => running.http.send(request) };
  }

  beforeAll(async () => {
    [project, minio] = await Promise.all([createProject(), startMinio()]);
    [main, spare] = await Promise.all([startHost(project), startHost(project, { runtime: onLambda })]);
    configure();
    await project.must(["manifests", "--cluster=west", "--admission-config=bearer"]);
    const flags = [`--admission-control-config-file=${project.path("bearer/admission.yaml")}`];
    clusters = await Promise.all([startCluster(), startCluster({ flags })]);
    for (const cluster of clusters) await cluster.given(object("v1", "ServiceAccount", "shop"));
  });
  afterAll(async () => {
    await Promise.all([...(clusters ?? []), main, spare, minio].map((one) => one?.stop()));
    project?.remove();
  });

  test("deploy brings both to one release, the standby last, and status probes both", async () => {
    configure();
    const { code, stderr } = await deploy();
    expect([code, stderr]).toEqual([0, expect.stringMatching(/to main\n.*to spare, which stands by/s)]);
    await settle();
    expect(await called()).toEqual([main.url, main.url]);
    for (const { state, version, standby, warnings } of await statuses()) {
      expect([state, standby]).toMatchObject(["in sync", { endpoint: "spare", version }]);
      expect(warnings.filter((one) => !one.includes("times out"))).toEqual([]);
    }
  });

  test("sync feeds both, and its Deployment has a container for each", async () => {
    expect(await project.must(["sync", "--cluster=east"])).toMatch(
      /^east at main: synced .*\neast at spare: synced /,
    );
    const manifests = await project.must(["sync", "--rbac", "--cluster=east"]);
    expect(manifests.match(/(?<=--url=).*/g)).toEqual([main.url, spare.url]);
  });

  test("with the main endpoint killed under load, failover moves both and no violator gets in", async () => {
    await underLoad(clusters, load({ mayRefuse: clusters }), async () => {
      await sleep(300);
      await main.crash();
      expect((await clusters[0].dryRun(pod())).message).toContain("failed calling webhook");
      const startedAt = performance.now();
      expect(await project.must(["failover"])).toBe("east: now calls spare\nwest: now calls spare\n");
      for (const cluster of clusters)
        await expect
          .poll(async () => (await cluster.dryRun(pod())).body.metadata?.labels, { timeout: 20_000 })
          .toEqual({ stamp: "yes" });
      // Printed, and not asserted: a busy machine would fail it.
      const seconds = (performance.now() - startedAt) / 1000;
      console.log(`failover took ${seconds.toFixed(1)} s`);
    });
    expect(await called()).toEqual([spare.url, spare.url]);
    expect(await project.must(["failover"])).toContain("east: already calls spare");
  });

  test("there is no way back while it is down, and status says so", async () => {
    const { code, stderr } = await project.run(["failover", "--back", "--force"]);
    expect([code, stderr]).toEqual([
      2,
      expect.stringContaining("east: connection: the API server gets no answer"),
    ]);
    expect((await statuses())[0]).toMatchObject({ state: "failed over", standby: { endpoint: "main" } });
    expect((await project.run(["sync"])).stdout).toContain("east at spare: synced");
  });

  test("apply, deploy and rollback leave the failover in place, and enforce throughout", async () => {
    main.isBroken = true;
    await underLoad(clusters, load(), async () => {
      expect(await project.must(["apply"])).toContain("east: in sync\n  warning: it is failed over to spare");
      configure(["debug", "legacy"]);
      const { code, stdout, stderr } = await deploy();
      expect([code, stdout, stderr]).toEqual([
        2,
        expect.stringContaining("east: updated"),
        expect.stringContaining("main: the command for main failed"),
      ]);
      await settle();
      expect((await clusters[1].dryRun(labelled({ legacy: "yes" }))).admitted).toBe(false);
      const back = await project.run(["rollback", "--yes", "--settle=0.5", "--drop=no-legacy"]);
      expect(back.stdout).toContain("west: updated");
      expect(await deploy("--endpoint=spare")).toMatchObject({ code: 0 });
    });
    expect(await called()).toEqual([spare.url, spare.url]);
  });

  test("an endpoint at an older release is not gone back to, until it is deployed", async () => {
    main.isBroken = false;
    await main.switchTo(main.builds[0]);
    const { stderr } = await project.run(["failover", "--back"]);
    expect(stderr).toMatch(/east: it was not moved to main: it is at .*; it does not run no-legacy/);
    await underLoad(clusters, load(), async () => {
      expect(await deploy()).toMatchObject({ code: 0 });
      expect(await called()).toEqual([spare.url, spare.url]);
      expect(await project.must(["failover", "--back"])).toContain("west: now calls main");
    });
    expect(await called()).toEqual([main.url, main.url]);
  });

  test("rollback takes the standby back too", async () => {
    await project.must(["rollback", "--yes", "--settle=0.5", "--drop=no-legacy"]);
    configure();
    for (const { state, version, standby } of await statuses())
      expect([state, standby.version]).toEqual(["in sync", version]);
  });

  test("a failover in the middle of a deploy is not undone by it", async () => {
    configure(["debug", "legacy"]);
    main.afterPublishing = () => project.must(["failover", "--cluster=east", "--force"]);
    const { code, stderr } = await deploy();
    main.afterPublishing = undefined;
    expect([code, stderr]).toEqual([2, expect.stringContaining("east: its webhooks have been moved")]);
    expect(await called()).toEqual([spare.url, main.url]);
  });

  test("a suspension outlasts a failover", async () => {
    await project.must(["suspend", "--cluster=west", "--reason=drill"]);
    expect(await project.must(["failover", "--cluster=west", "--force"])).toContain("still suspended");
    await settle();
    expect((await clusters[1].dryRun(VIOLATORS[0])).admitted).toBe(true);
  });

  test("a chart calls the standby while its value failover is true", async () => {
    await project.must(["manifests", "--helm=charts", "--cluster=west"]);
    const render = async (...flags) =>
      (await execute("helm", ["template", project.path("charts/west"), ...flags])).stdout;
    expect(await render()).toSatisfy((text) => text.includes(main.url) && !text.includes(spare.url));
    expect(await render("--set=failover=true")).toSatisfy(
      (text) => text.includes(spare.url) && !text.includes(main.url),
    );
  });

  test("an instance that cannot serve makes the API server connect again", async () => {
    const gate = await startGate();
    using single = await createProject({
      "postern.config.ts": `
        import { validator } from "postern";
        export default { name: "single", url: "${gate.url}", clusters: { test: { caFile: "tls.crt" } },
          handlers: [validator({ name: "any", match: { kinds: ["LimitRange"] }, screen: false, validate: () => [] })] };`,
    });
    await single.must(["build"]);
    await using good = await startFunction("node", single);
    await using bad = await startFunction("node", single, {
      env: { POSTERN_SECRET: "the-secret-of-another-project" },
    });
    await clusters[0].install(await single.manifests());
    const isAdmitted = async () => (await clusters[0].dryRun(object("v1", "LimitRange", "a"))).admitted;
    await gate.route(() => bad.port);
    expect(await isAdmitted()).toBe(false);
    // As when a name moves: only a new connection gets there.
    await gate.route(() => good.port, { keepConnections: true });
    expect(await isAdmitted()).toBe(true);
    await gate.close();
  });
});
