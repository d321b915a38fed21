import { validator } from "postern";
import { afterAll, beforeAll, expect, test } from "vitest";
import { findingsOn } from "../../../infra/tools/audit/findings.ts";
import { creationRulesOf } from "../../../infra/tools/audit/listings.ts";
import { startReplay } from "../../../infra/tools/audit/replay.ts";
import { findCluster } from "../../../shared/admission/config.ts";
import { configOf } from "../../support/app.ts";
import { startCluster } from "../../support/cluster.ts";
import { describeCluster } from "../../support/describe.ts";
import { startFunction } from "../../support/function.ts";
import { startGate } from "../../support/gate.ts";
import { configMap, deployment, namespace, object, pod } from "../../support/objects.ts";
import { createProject } from "../../support/project.ts";

const config = (url, clusters) => `
import { defineConfig, mutator, validator } from "postern";
import { noMutableTags, uniqueIngressHosts } from "postern/handlers";
export default defineConfig({
  url: "${url}",
  clusters: ${JSON.stringify(clusters)},
  handlers: [
    mutator({ name: "stamp", match: { kinds: ["Pod"], namespaces: ["outage"] },
      mutate(pod) { (pod.metadata.labels ??= {}).stamped = "yes"; } }),
    noMutableTags({ name: "tags", match: { namespaceSelector: { matchLabels: { tier: "prod" } } } }),
    validator({ name: "keys", match: { kinds: ["ConfigMap"] }, validate(map) {
      if (map.metadata.name === "throws") throw new Error("its own cause");
      return map.data?.password ? [{ message: "no passwords" }] : [];
    } }),
    uniqueIngressHosts({ mode: "audit" }),
    validator({ name: "keep", match: { kinds: ["Service"], operations: ["DELETE"] }, validate: () => [] }),
  ],
  exceptions: [
    { handler: "tags", namespace: "*", name: "legacy", reason: "moves in spring", expires: "2999-01-01" },
    { handler: "keys", namespace: "*", name: "nothing", reason: "left over" },
    { handler: "keep", namespace: "*", name: "scratch", reason: "an audit sees no deletions" },
  ],
});`;

const ownedBy = ({ apiVersion, kind, metadata: { name } }) => ({
  namespace: "shop",
  ownerReferences: [{ apiVersion, kind, name, uid: name, controller: true }],
});
const inShop = { namespace: "shop" };
const web = deployment({ image: "nginx:latest", metadata: inShop });
const replicaSet = {
  ...deployment({ name: "web-1", image: "nginx:latest", metadata: ownedBy(web) }),
  kind: "ReplicaSet",
};
const job = object("batch/v1", "Job", "nightly-1", {
  metadata: ownedBy(object("batch/v1", "CronJob", "nightly")),
  spec: { template: { spec: pod({ image: "nginx:latest", spec: { restartPolicy: "Never" } }).spec } },
});
const ingress = (name) =>
  object("networking.k8s.io/v1", "Ingress", name, {
    metadata: inShop,
    spec: { rules: [{ host: "a.example.com" }] },
  });
const OBJECTS = [
  web,
  replicaSet,
  job,
  ...["web-1-a", "web-1-b"].map((name) =>
    pod({ name, image: "nginx:latest", metadata: ownedBy(replicaSet) }),
  ),
  pod({ name: "nightly-1-a", image: "nginx:latest", metadata: ownedBy(job) }),
  pod({ name: "pinned", metadata: inShop }),
  pod({ name: "legacy", image: "nginx:latest", metadata: inShop }),
  pod({
    name: "unselected",
    image: "nginx:latest",
    metadata: { namespace: "outage", labels: { stamped: "yes" } },
  }),
  configMap("fine", { metadata: inShop }),
  configMap("z-leaky", { metadata: inShop, data: { password: "x" } }),
  configMap("exempt", { metadata: { namespace: "kube-system" }, data: { password: "x" } }),
];

describeCluster("audit", () => {
  let cluster, gate, project, server;
  const audit = async (...args) => {
    const result = await project.run(["audit", "-o", "json", ...args]);
    return { ...result, report: result.stdout && JSON.parse(result.stdout) };
  };
  const named = ({ workloads }, outcome) =>
    workloads
      .flatMap(({ findings }) => findings.filter((finding) => finding.outcome === outcome))
      .flatMap(({ kind, names }) => names.map((name) => `${kind}/${name}`))
      .sort();

  beforeAll(async () => {
    [cluster, gate] = await Promise.all([startCluster({ users: { nobody: [] } }), startGate()]);
    const access = (kubeconfig) => ({ kubeconfig, caFile: "tls.crt", trustUrlToken: true });
    const test = access(cluster.kubeconfig);
    project = await createProject({
      "postern.config.ts": config(gate.url, { test }),
      "fleet.config.ts": config(gate.url, {
        gone: access("gone.kubeconfig"),
        limited: access(cluster.plane.kubeconfigOf("nobody")),
        test,
      }),
    });
    await cluster.given(namespace("shop", { tier: "prod" }), namespace("outage"));
    for (const name of ["shop", "outage"])
      await cluster.create(object("v1", "ServiceAccount", "default", { metadata: { namespace: name } }));
    await cluster.given(...OBJECTS, ingress("one"), ingress("two"));
    // These put z-leaky on the second page.
    for (let batch = 0; batch < 10; batch++)
      await Promise.all(
        Array.from({ length: 50 }, (_, index) =>
          cluster.given(configMap(`filler-${batch}-${index}`, { metadata: inShop })),
        ),
      );
    await project.must(["build"]);
    server = await startFunction("node", project);
    await gate.route(() => server.port);
    await cluster.install(await project.manifests());
  });
  afterAll(async () => {
    await Promise.all([cluster?.stop(), gate?.close(), server?.stop()]);
    project?.remove();
  });

  test("names exactly the objects whose dry-run create the webhook refuses", async () => {
    const refused = [];
    for (const one of OBJECTS) {
      const { message } = await cluster.dryRun(one);
      if (message.includes("denied the request")) refused.push(`${one.kind}/${one.metadata.name}`);
      else expect(message).toMatch(/already exists/);
    }
    const { code, report } = await audit();
    expect(refused).toHaveLength(4);
    expect(named(report, "refused")).toEqual(refused.sort());
    expect(code).toBe(1);
  });

  test.each([
    ["kube-system", "keys", "every object is exempt"],
    ["outage", "keys", "there is no object of a kind"],
  ])("an audit of %s that judges nothing does not pass", async (name, handler, cause) => {
    const { code, report } = await audit("-n", name, "--handler", handler);
    expect(code).toBe(2);
    expect(report.clusters[0].gaps).toMatchObject([{ message: expect.stringContaining(cause) }]);
  });

  test("a message that quotes a Secret's data is printed without it", async () => {
    await cluster.given(object("v1", "Secret", "login", { stringData: { password: "correct-horse" } }));
    const test = { kubeconfig: cluster.kubeconfig, sendSecrets: true };
    project.write({
      "secrets.config.ts": `import { validator } from "postern";
        export default { url: "https://a.test", clusters: ${JSON.stringify({ test })}, handlers: [
          validator({ name: "weak", match: { kinds: ["Secret"] },
            validate: ({ data }) => [{ message: "weak: " + atob(data.password) }] })] };`,
    });
    const { report } = await audit("-c", "secrets.config.ts");
    expect(report.workloads).toMatchObject([{ findings: [{ message: "weak: (hidden)" }] }]);
  });

  test("groups by workload, reads facts from the cluster, and lists exceptions", async () => {
    const { report } = await audit();
    const rows = report.workloads.flatMap(({ kind, name, findings }) =>
      findings.map((finding) => `${kind}/${name} ${finding.outcome} ${finding.names.join()}`),
    );
    expect(rows).toEqual([
      "ConfigMap/z-leaky refused z-leaky",
      "CronJob/nightly refused nightly-1-a",
      "Deployment/web refused web-1-a,web-1-b",
      "Ingress/one audited one",
      "Ingress/two audited two",
      "Pod/legacy excused legacy",
    ]);
    expect(report.workloads[2].findings[0]).toMatchObject({
      path: "spec.template.spec.containers[0].image",
      also: [{ kind: "Deployment", names: ["web"] }],
    });
    expect(report.workloads.at(-1).findings[0].exception).toMatchObject({ expires: "2999-01-01" });
    expect(report.exceptions).toMatchObject([{ index: 1, state: "unused" }]);
    expect((await audit("-n", "shop")).report.exceptions).toEqual([]);
  });

  test("counts the objects that need no call, in every format that has totals", async () => {
    const only = ["-n", "shop", "--handler", "keys"];
    const [{ objects, withoutCall }] = (await audit(...only)).report.clusters;
    expect(objects).toBeGreaterThan(500);
    expect(withoutCall).toBe(objects - 1);
    const run = (format) => project.run(["audit", ...only, "-o", format]);
    const [table, html, reports] = await Promise.all(["table", "html", "policyreport"].map(run));
    for (const text of [table.stderr, html.stdout])
      expect(text).toContain(`${withoutCall} (99%) need no call`);
    expect(JSON.parse(reports.stdout).items[0].metadata.annotations).toEqual({
      "postern.dev/objects": String(objects),
      "postern.dev/without-call": String(withoutCall),
    });
  });

  test("every SARIF result has a file and a line", async () => {
    const { results } = JSON.parse((await project.run(["audit", "-o", "sarif"])).stdout).runs[0];
    const places = results.map(
      ({ ruleId, locations: [{ physicalLocation: place }] }) =>
        `${ruleId} ${place.artifactLocation.uri}:${place.region.startLine}`,
    );
    expect(places).toEqual(
      expect.arrayContaining(["tags postern.config.ts:10", "unique-ingress-hosts postern.config.ts:15"]),
    );
    expect(
      new Set(results.map(({ partialFingerprints }) => partialFingerprints.primaryLocationLineHash)).size,
    ).toBe(results.length);
  });

  test("finds a pod that was admitted during an outage", async () => {
    await cluster.given(pod({ name: "before", metadata: { namespace: "outage" } }));
    expect((await audit("-n", "outage")).code).toBe(0);
    await gate.close();
    await cluster.given(pod({ name: "during", metadata: { namespace: "outage" } }));
    await gate.route(() => server.port);
    const { code, report } = await audit("--handler", "stamp");
    expect(report.workloads).toMatchObject([
      { name: "during", findings: [{ outcome: "unmutated", message: "would change metadata.labels" }] },
    ]);
    expect(code).toBe(1);
  });

  test("reports a lost cluster and a forbidden kind, and still audits the rest", async () => {
    const { code, report, stderr } = await audit("-c", "fleet.config.ts");
    expect(stderr).toMatch(/^gone: cannot read/m);
    expect(stderr).toMatch(/^limited: cannot list pods: .*forbidden/m);
    expect(stderr).toMatch(/^limited: cannot list ingresses as facts/m);
    expect(named(report, "refused")).toHaveLength(4);
    expect([code, report.complete, report.exceptions]).toEqual([2, false, []]);
  });

  test.each([
    ["-n", 'no audited cluster has a namespace "typo"'],
    ["--handler", 'no handler is named "typo"'],
  ])("does not pass a misspelt %s as clean", async (flag, message) => {
    expect(await audit(flag, "typo")).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  });

  test("is incomplete when a handler breaks", async () => {
    await cluster.given(namespace("broken"), configMap("fine", { metadata: { namespace: "broken" } }));
    project.write({
      "broken.config.ts": config(gate.url, {
        test: { kubeconfig: cluster.kubeconfig, trustUrlToken: true },
      }).replace('"throws"', '"fine"'),
    });
    const { code, report } = await audit("-c", "broken.config.ts", "-n", "broken");
    expect([code, named(report, "error")]).toEqual([2, ["ConfigMap/fine"]]);
  });

  test("a Namespace that is newer than the listing is not absent from the facts", async () => {
    const handler = validator({
      name: "team",
      match: { kinds: ["ConfigMap"] },
      needs: { kinds: ["Namespace"] },
      validate: async (_, { facts, namespace: name }) => [
        { message: (await facts.get("Namespace", name))?.metadata.labels.team ?? "absent" },
      ],
    });
    const options = { config: configOf([handler]), bindings: {} };
    const target = { cluster: findCluster(options.config, "test"), connect: async () => cluster.api };
    const replay = await startReplay(target, creationRulesOf([handler], target.cluster), options);
    const names = ["late", "later"];
    await cluster.given(...names.map((name) => namespace(name, { team: name })));
    const judge = async (name) => {
      const map = object("v1", "ConfigMap", "new", { metadata: { namespace: name } });
      return findingsOn(map, await replay.admit(map, replay.listings[0]))[0].message;
    };
    expect(await Promise.all(names.map(judge))).toEqual(names);
  });
});
