// From a shadow to a comparison and a clean audit, beside a real controller manager.

import * as builtIns from "postern/handlers";
import { afterAll, beforeAll, expect, test } from "vitest";
import { eventually, startClusterWithControllers } from "../../support/controllers.ts";
import { describeCluster } from "../../support/describe.ts";
import { startFunction } from "../../support/function.ts";
import { startGate } from "../../support/gate.ts";
import { NO_LATEST, regoPolicy } from "../../support/gatekeeper.ts";
import { kyvernoApply } from "../../support/kyverno-cli.ts";
import { configMap, deployment, namespace, object, pod } from "../../support/objects.ts";
import { clusterPolicy } from "../../support/policies.ts";
import { createProject } from "../../support/project.ts";

const stream = (documents) => documents.map((one) => JSON.stringify(one)).join("\n---\n");
const inShop = { namespace: "shop" };
const of = (...kinds) => ({ any: [{ resources: { kinds } }] });
const tags = (image) =>
  clusterPolicy(
    {
      match: of("Pod"),
      validate: {
        failureAction: "Enforce",
        message: "pin it",
        pattern: { spec: { containers: [{ image }] } },
      },
    },
    {},
    "tags",
  );
const owner = clusterPolicy(
  {
    match: of("ConfigMap"),
    validate: {
      failureAction: "Enforce",
      deny: {
        conditions: [{ key: "{{ request.object.data.owner || '' }}", operator: "Equals", value: "nobody" }],
      },
    },
  },
  {},
  "owner",
);
const stamp = clusterPolicy(
  {
    match: of("Pod", "ConfigMap"),
    mutate: { patchStrategicMerge: { metadata: { labels: { "example.com/stamp": "a-value" } } } },
  },
  {},
  "stamp",
);
const constraint = regoPolicy("NoLatest", NO_LATEST);

const REPORTS = {
  group: "wgpolicyk8s.io",
  version: "v1alpha2",
  kind: "PolicyReport",
  resource: "policyreports",
  scope: "Namespaced",
};
const CLI_REPORTS = {
  group: "openreports.io",
  version: "v1alpha1",
  kind: "ClusterReport",
  resource: "clusterreports",
  scope: "Cluster",
};
const CONSTRAINTS = {
  group: "constraints.gatekeeper.sh",
  version: "v1beta1",
  kind: "NoLatest",
  resource: "nolatest",
  scope: "Cluster",
};

describeCluster("a migration", () => {
  let cluster, gate, project;

  function configure(policies, source = {}, rest = "") {
    const clusters = { test: { kubeconfig: cluster.kubeconfig, caFile: "tls.crt" } };
    project.write({
      "policies/all.yaml": stream(policies),
      "postern.config.ts": `import * as builtIns from "postern/handlers";
        export default { url: "${gate.url}", clusters: ${JSON.stringify(clusters)}, ${rest}
          policies: ${JSON.stringify(policies.length > 0 ? [{ path: "policies", ...source }] : [])} };`,
    });
  }
  async function audit(...flags) {
    const { code, stdout, stderr } = await project.run(["audit", "-o", "json", ...flags]);
    return { code, stderr, result: stdout && JSON.parse(stdout) };
  }
  const stored = async () => {
    const lists = {
      "v1 Pod": "/api/v1/namespaces/shop/pods",
      "v1 ConfigMap": "/api/v1/namespaces/shop/configmaps",
      "apps/v1 Deployment": "/apis/apps/v1/deployments",
      "apps/v1 ReplicaSet": "/apis/apps/v1/replicasets",
    };
    const all = Object.entries(lists).map(async ([type, path]) => {
      const [apiVersion, kind] = type.split(" ");
      return (await cluster.list(path)).map((one) => ({ apiVersion, kind, ...one }));
    });
    return (await Promise.all(all)).flat();
  };
  const summaryOf = ({ disagreements }) =>
    disagreements.map(({ kind, name, rule, objector }) => `${kind}/${name} ${rule} ${objector}`);

  beforeAll(async () => {
    [cluster, gate, project] = await Promise.all([
      startClusterWithControllers(),
      startGate(),
      createProject(),
    ]);
  });
  afterAll(async () => {
    await Promise.all([cluster?.stop(), gate?.close()]);
    project?.remove();
  });

  test("a fresh cluster is clean under every built-in validator", async () => {
    const calls = {
      allowedRegistries: { registries: ["ghcr.io"] },
      awsLoadBalancer: {},
      immutableFields: { match: { kinds: ["Service"] }, fields: ["spec.type"] },
      maxResources: { container: { cpu: "1" } },
      noMutableTags: {},
      podSecurity: { level: "restricted" },
      protectFromDeletion: {},
      replicaLimits: { max: 3 },
      requiredMetadata: { labels: ["team"], match: { kinds: ["Pod", "Namespace", "Service"] } },
      requiredResources: {},
      restrictRbac: {},
      uniqueIngressHosts: {},
      verifyImages: { images: ["ghcr.io"], keyless: [{ issuer: "https://issuer.example", subject: "ci" }] },
    };
    expect(Object.keys(builtIns)).toEqual(expect.arrayContaining(Object.keys(calls)));
    const handlers = Object.entries(calls).map(
      ([name, options]) => `builtIns.${name}(${JSON.stringify(options)})`,
    );
    configure([], {}, `handlers: [${handlers.join()}],`);
    expect(await audit()).toMatchObject({ code: 0, result: { workloads: [] } });
  });

  test("but not once somebody has joined a stock binding", async () => {
    const binding = object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "cluster-admin");
    const { subjects } = await cluster.get(binding);
    await cluster.patch(binding, { subjects: [...subjects, { kind: "User", name: "guest" }] });
    expect(await audit()).toMatchObject({ code: 1, result: { workloads: [{ name: "cluster-admin" }] } });
  });

  test("a folder in audit mode changes and refuses nothing, up or down, and logs each edit by path", async () => {
    await cluster.given(namespace("shop"));
    await eventually("the account", () =>
      cluster.api.find("/api/v1/namespaces/shop/serviceaccounts/default"),
    );
    configure([stamp, tags("!*:latest"), owner, ...constraint], { mode: "audit" });
    await project.must(["build"]);
    await using running = await startFunction("node", project);
    await gate.route(() => running.port);
    const configurations = await project.manifests();
    await cluster.install(configurations);
    const writes = [
      pod({ image: "nginx:latest", metadata: inShop }),
      configMap("a", { metadata: inShop, data: { owner: "nobody" } }),
    ];
    for (const outage of [false, true]) {
      if (outage) await gate.close();
      for (const { admitted, body, warnings } of await Promise.all(writes.map((one) => cluster.dryRun(one))))
        expect([admitted, body.metadata.labels, warnings]).toEqual([true, undefined, []]);
    }
    const wouldPatch = [{ handler: "stamp/rule", paths: ["metadata.labels"] }];
    await expect
      .poll(running.logs)
      .toContainEqual(expect.objectContaining({ kind: "ConfigMap", audited: ["stamp/rule"], wouldPatch }));
    expect(running.output()).not.toContain("a-value");
    await cluster.install(configurations.map((one) => ({ ...one, webhooks: [] })));
  });

  test("--compare finds a planted disagreement, and no other, in what Kyverno's CLI reports", async () => {
    await cluster.given(
      deployment({ image: "nginx:latest", metadata: inShop, spec: { replicas: 2 } }),
      pod({ name: "fine", metadata: inShop }),
      pod({ name: "edge", image: "nginx:edge", metadata: inShop }),
      configMap("orphan", { metadata: inShop, data: { owner: "nobody" } }),
    );
    await eventually(
      "the pods",
      async () => (await cluster.list("/api/v1/namespaces/shop/pods")).length === 4,
    );
    configure([tags("!*:latest"), owner], { mode: "audit" });
    expect(await audit("--compare")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("nothing was compared"),
    });

    const { report } = await kyvernoApply([tags("!*:latest"), owner], await stored());
    await cluster.define(CLI_REPORTS);
    await cluster.given({ ...report, metadata: { name: "from-the-cli" } });
    const alike = await audit("--compare");
    expect(alike).toMatchObject({ code: 0, result: [{ disagreements: [], uncompared: [] }] });
    expect(alike.result[0].agreed).toBe(report.results.length);

    configure([tags("!*:latest & !*:edge"), owner], { mode: "audit" });
    const planted = await audit("--compare");
    expect([planted.code, summaryOf(planted.result[0])]).toEqual([1, ["Pod/edge tags/rule postern"]]);
    expect((await project.run(["audit", "--compare"])).stdout).toContain(
      "Postern objects, and Kyverno does not",
    );
    await cluster.delete({ ...report, metadata: { name: "from-the-cli" } });
  });

  test("it reads a report for each object too, and says what it could not compare", async () => {
    await cluster.define(REPORTS);
    const report = (name, results, uid) =>
      object("wgpolicyk8s.io/v1alpha2", "PolicyReport", name, {
        metadata: inShop,
        scope: { apiVersion: "v1", kind: "Pod", namespace: "shop", name, uid },
        results: results.map((one) => ({
          source: "kyverno",
          policy: "tags",
          rule: "rule",
          result: "fail",
          ...one,
        })),
      });
    await cluster.given(
      report("fine", [{}, { policy: "left-behind" }, { source: "Trivy", policy: "CVE-1" }]),
      report("edge", [{}], "another-uid"),
      report("gone", [{}]),
    );
    configure([tags("!*:latest"), owner]);
    const [comparison] = (await audit("--compare")).result;
    expect(summaryOf(comparison)).toEqual(["Pod/fine tags/rule old"]);
    expect(
      comparison.uncompared
        .map(({ rule, reason, objects }) => `${rule}: ${reason} (${objects.length})`)
        .sort(),
    ).toEqual([
      "left-behind/rule: Postern does not run it here (1)",
      "owner/rule: Kyverno's reports have no result for it (0)",
      "owner/rule: Postern objects, and Kyverno has no result for it (1)",
      "tags/rule: Postern objects, and Kyverno has no result for it (4)",
      "tags/rule: the object is gone, or could not be listed (1)",
      "tags/rule: the result is of an earlier object of this name (1)",
    ]);
  });

  test("and a constraint's status, as far as Gatekeeper lists it", async () => {
    await cluster.define(CONSTRAINTS);
    configure(constraint);
    const [first, second] = (await stored())
      .filter(({ kind, metadata }) => kind === "Pod" && metadata.name.startsWith("web-"))
      .map(({ metadata }) => metadata.name);
    const statusWith = (names, totalViolations) => ({
      auditTimestamp: new Date().toISOString(),
      totalViolations,
      violations: names.map((name) => ({
        group: "",
        version: "v1",
        kind: "Pod",
        namespace: "shop",
        name,
        message: "no",
      })),
    });
    await cluster.given({ ...constraint[1], status: statusWith([first, "fine"], 2) });
    expect(summaryOf((await audit("--compare")).result[0])).toEqual([
      "Pod/fine nolatest old",
      `Pod/${second} nolatest postern`,
    ]);

    await cluster.patch(constraint[1], { status: statusWith([first], 2) });
    const { code, result } = await audit("--compare");
    expect([code, result[0].uncompared.map(({ reason }) => reason)]).toEqual([
      0,
      expect.arrayContaining([expect.stringContaining("lists 1 of its 2")]),
    ]);
  });

  test("a rule of uniqueness does not hold an object against itself", async () => {
    const others = { urlPath: "/api/v1/namespaces/shop/configmaps", jmesPath: "items[].data.owner" };
    const deny = {
      conditions: [{ key: "{{ request.object.data.owner || '' }}", operator: "AnyIn", value: "{{ taken }}" }],
    };
    configure([
      clusterPolicy({
        match: of("ConfigMap"),
        context: [{ name: "taken", apiCall: others }],
        validate: { deny },
      }),
    ]);
    expect((await audit()).code).toBe(0);
    await cluster.given(configMap("twin", { metadata: inShop, data: { owner: "nobody" } }));
    expect((await audit()).result.workloads.map(({ name }) => name)).toEqual(["orphan", "twin"]);
  });

  test("a workload has one finding, and none once it is fixed", async () => {
    const exception = object("kyverno.io/v2", "PolicyException", "fine", {
      spec: {
        exceptions: [{ policyName: "tags", ruleNames: ["rule"] }],
        match: { any: [{ resources: { kinds: ["Pod"], names: ["edge"] } }] },
      },
    });
    const replicaSets = clusterPolicy(
      {
        match: of("ReplicaSet"),
        validate: {
          failureAction: "Enforce",
          pattern: { spec: { template: { spec: { containers: [{ image: "!*:latest" }] } } } },
        },
      },
      {},
      "sets",
    );
    configure(
      [tags("!*:latest & !*:edge"), exception, replicaSets],
      {},
      "handlers: [builtIns.noMutableTags({ match: { objectSelector: { matchLabels: { app: 'web' } } } })],",
    );
    const { code, result } = await audit();
    const rows = result.workloads.flatMap(({ name, findings }) =>
      findings.map(({ handler, outcome }) => `${name} ${handler} ${outcome}`),
    );
    expect([code, rows]).toEqual([
      1,
      [
        "web no-mutable-tags refused",
        "web sets/rule refused",
        "web tags/rule refused",
        "edge tags/rule excused",
      ],
    ]);

    await cluster.patch(deployment({ metadata: inShop }), {
      spec: { strategy: { type: "Recreate", rollingUpdate: null }, template: { spec: pod().spec } },
    });
    await eventually("the rollout", async () =>
      (await cluster.list("/api/v1/namespaces/shop/pods")).every(
        ({ spec }) => spec.containers[0].image !== "nginx:latest",
      ),
    );
    expect(
      (await cluster.list("/apis/apps/v1/replicasets")).map(
        ({ spec }) => spec.template.spec.containers[0].image,
      ),
    ).toContain("nginx:latest");
    expect((await audit()).code).toBe(0);
  });
});
