import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { collectionPath, listConfigurations } from "../../../infra/fleet/configurations.ts";
import { createCertificate } from "../../../infra/tools/sandbox/certificates.ts";
import { freePort } from "../../../infra/tools/sandbox/ports.ts";
import { settle, startCluster } from "../../support/cluster.ts";
import { describeCluster } from "../../support/describe.ts";
import { startFunction } from "../../support/function.ts";
import { object, pod } from "../../support/objects.ts";
import { createProject } from "../../support/project.ts";

const latest = pod({ image: "nginx:latest" });
const validating = object(
  "admissionregistration.k8s.io/v1",
  "ValidatingWebhookConfiguration",
  "postern-fleet",
);
const TOKEN = /[0-9a-f]{32}/;

describeCluster("two clusters on one function", () => {
  let staging, prod, project, running, port;

  function configure({
    name = "fleet",
    url = `https://127.0.0.1:${port}`,
    more = "",
    clusters = {},
    ca = "tls.crt",
  } = {}) {
    const all = {
      staging: {
        kubeconfig: staging?.kubeconfig,
        caFile: ca,
        labels: { env: "staging" },
        sourceAddresses: ["127.0.0.0/8"],
      },
      prod: {
        kubeconfig: prod?.kubeconfig,
        caFile: ca,
        labels: { env: "prod" },
        auth: "bearer",
        exemptNamespaces: ["default"],
      },
      ...clusters,
    };
    project.write({
      "postern.config.ts": `
        import { defineConfig, validator } from "postern";
        import { noMutableTags, sidecar } from "postern/handlers";
        const slow = ({ metadata }) => new Promise((resolve) => setTimeout(resolve, metadata.name === "slow" ? 1100 : 0, []));
        export default defineConfig({
          name: "${name}",
          url: "${url}",
          clusters: ${JSON.stringify(all)},
          handlers: [
            sidecar({ container: { name: "proxy", image: "proxy:1" } }),
            noMutableTags({ mode: { "env=prod": "warn" } }),
            validator({ name: "nodes", match: { kinds: ["Node"] }, timeoutSeconds: 2, validate: slow }),
            ${more}
          ],
        });`,
    });
  }
  const inProd = (one) => ({ ...one, metadata: { ...one.metadata, namespace: "kube-public" } });
  const names = async (cluster) =>
    (await listConfigurations(cluster.api)).map(({ metadata }) => metadata.name);

  beforeAll(async () => {
    [port, project] = await Promise.all([freePort(), createProject()]);
    configure();
    await project.must(["manifests", "--cluster", "prod", "--admission-config", "bearer"]);
    const flags = [`--admission-control-config-file=${project.path("bearer/admission.yaml")}`];
    [staging, prod] = await Promise.all([startCluster(), startCluster({ flags })]);
    configure();
    await project.must(["build"]);
    running = await startFunction("workerd", project, { port });
  });
  afterAll(async () => {
    await Promise.all([staging?.stop(), prod?.stop(), running?.stop()]);
    project?.remove();
  });

  test("plan shows the changes, the outage and what needs action, and no token", async () => {
    const { code, stdout } = await project.run(["plan"]);
    expect(code).toBe(1);
    expect(stdout).toContain(
      "action required: newly refused while the function is down: CREATE, UPDATE nodes (cluster-scoped)",
    );
    expect(stdout).toMatch(
      /in staging:[^]*refused unless compliant +CREATE, UPDATE pods[^]*admitted unchanged +CREATE pods/,
    );
    expect(stdout + (await project.run(["plan", "-o", "json"])).stdout).not.toMatch(TOKEN);
  });

  test("apply does not go ahead with action required and nobody to ask", async () => {
    expect(await project.run(["apply"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("Pass --yes"),
    });
    expect(await names(staging)).toEqual([]);
  });

  test.each([
    ["connection", async () => ({ url: `https://127.0.0.1:${await freePort()}` }), {}],
    [
      "TLS",
      async () => (
        project.write({ "other.crt": (await createCertificate(["127.0.0.1"])).cert }),
        { ca: "other.crt" }
      ),
      {},
    ],
    ["token", async () => ({}), { POSTERN_SECRET: "another-secret-of-some-length" }],
    ["version", async () => ({ more: 'noMutableTags({ name: "not-deployed" })' }), {}],
  ])("apply changes nothing, and names the cause: %s", async (cause, changes, env) => {
    configure(await changes());
    const { code, stderr } = await project.run(["apply", "--yes", "--cluster", "staging"], { env });
    configure();
    expect(code).toBe(2);
    expect(stderr).toContain(`staging: ${cause}: `);
    expect(stderr).not.toMatch(TOKEN);
    expect(await names(staging)).toEqual([]);
  });

  test("an unreachable cluster neither stops nor hides the others", async () => {
    project.write({
      "gone.kubeconfig": readFileSync(staging.kubeconfig, "utf8").replace(/:\d+"/, `:${await freePort()}"`),
    });
    configure({ clusters: { gone: { kubeconfig: "gone.kubeconfig" } } });
    const { code, stdout, stderr } = await project.run(["apply", "--yes"]);
    configure();
    expect(code).toBe(2);
    expect(stderr).toContain("gone: cannot reach");
    expect(stdout).toMatch(/staging: installed[^]*prod: installed/);
    expect((await project.run(["plan"])).code).toBe(0);
  });

  test("the verdict and the exemptions differ by cluster", async () => {
    await settle();
    expect((await staging.dryRun(latest)).message).toContain("no-mutable-tags");
    expect(await prod.dryRun(inProd(latest))).toMatchObject({
      admitted: true,
      warnings: [expect.stringContaining("no-mutable-tags")],
    });
    expect(await prod.dryRun(latest)).toMatchObject({ admitted: true, warnings: [] });
  });

  test("a bearer cluster has no credential in its manifests, and one cluster's token opens nothing else", async () => {
    expect(await project.must(["manifests", "--cluster", "prod"])).not.toMatch(TOKEN);
    const { pathname } = new URL((await staging.get(validating)).webhooks[0].clientConfig.url);
    const [token] = TOKEN.exec(pathname);
    const headers = { authorization: `Bearer ${token}` };
    const statusOf = async (request) =>
      (await running.http.send({ method: "POST", body: {}, headers, ...request })).status;
    expect(await statusOf({ path: pathname })).toBe(400);
    expect(await statusOf({ path: pathname.replace("staging", "prod") })).toBe(404);
    expect(await statusOf({ method: "GET", body: undefined, path: "/v1/staging/status" })).toBe(404);
  });

  test("each kind of drift is found and removed, in place", async () => {
    const before = await staging.get(validating);
    const drift = [
      { op: "add", path: "/webhooks/-", value: { ...before.webhooks[0], name: "hand.made.example.com" } },
      {
        op: "add",
        path: "/webhooks/0/matchConditions/-",
        value: { name: "turned-off", expression: "false" },
      },
      { op: "add", path: "/webhooks/0/objectSelector", value: { matchLabels: { hand: "selected" } } },
      { op: "add", path: "/webhooks/0/namespaceSelector/matchLabels", value: { hand: "labelled" } },
      { op: "replace", path: "/webhooks/0/timeoutSeconds", value: 29 },
      { op: "remove", path: "/metadata/labels" },
    ];
    const headers = { "content-type": "application/json-patch+json", "user-agent": "by-hand" };
    await staging.api.call({ method: "PATCH", path: staging.pathOf(validating), headers, body: drift });
    await staging.delete({ ...validating, kind: "MutatingWebhookConfiguration" });

    const plan = await project.run(["plan", "--selector", "env=staging"]);
    expect(plan.code).toBe(1);
    for (const trace of [
      "edited by by-hand",
      "hand.made",
      "turned-off",
      "selected",
      "labelled",
      "29",
      "managed-by",
      "sidecar-proxy",
    ]) {
      expect(plan.stdout).toContain(trace);
    }
    expect(await project.must(["apply", "--yes"])).toMatch(/staging: drift removed\nprod: in sync/);
    const after = await staging.get(validating);
    expect(after).toMatchObject({ metadata: { uid: before.metadata.uid, labels: before.metadata.labels } });
    expect(after.webhooks).toEqual(before.webhooks);
  });

  test("plan checks custom resources against discovery", async () => {
    const kind = {
      group: "example.com",
      version: "v1",
      kind: "Widget",
      resource: "widgets",
      scope: "Cluster",
    };
    await staging.define(kind);
    configure({
      more: `validator({ name: "w", match: { kinds: [${JSON.stringify({ ...kind, scope: "Namespaced" })}] }, validate: () => [] })`,
    });
    const { code, stdout, stderr } = await project.run(["plan"]);
    configure();
    expect(code).toBe(2);
    expect(stderr).toContain('handler "w": Widget in example.com/v1 has the scope Cluster, not Namespaced');
    expect(stdout).toContain("is not served by this cluster");
  });

  test("status reports the version, latency, denials and a timeout that is too tight", async () => {
    await prod.dryRun(object("v1", "Node", "slow"));
    const { code, stdout } = await project.run(["status", "-o", "json"]);
    const [first, second] = JSON.parse(stdout);
    expect(code).toBe(1);
    expect(first).toMatchObject({
      state: "in sync",
      version: expect.stringMatching(/^0\./),
      counts: { denied: 1 },
      warnings: [],
    });
    expect(first.warmMs).toBeGreaterThanOrEqual(0);
    expect(second.warnings).toEqual([expect.stringMatching(/times out after 2 s.*set timeoutSeconds: [45]/)]);
  });

  test("another project shares the cluster, and each removes only its own", async () => {
    configure({ name: "other" });
    await project.must(["apply", "--yes", "--cluster", "staging"]);
    expect(new Set(await names(staging))).toEqual(new Set(["postern-fleet", "postern-other"]));
    using nowhere = await createProject();
    const context = ["--kubeconfig", staging.kubeconfig, "--context", "postern-sandbox"];
    expect((await nowhere.run(["suspend", ...context, "--reason", "x"])).stderr).toContain("--project");
    expect((await project.run(["remove"])).stderr).toContain("name a target");
    await project.must(["remove", ...context]);
    expect(await names(staging)).toEqual(["postern-fleet", "postern-fleet"]);

    await staging.api.call({
      method: "POST",
      path: collectionPath(validating.kind),
      body: { ...validating, metadata: { name: "postern-other" } },
    });
    expect((await project.run(["apply", "--yes", "--cluster", "staging"])).stderr).toContain(
      "is not this project's",
    );
    await staging.delete({ ...validating, metadata: { name: "postern-other" } });
    configure();
  });

  test("suspend and resume work with the function down, and apply keeps a suspension", async () => {
    await running.stop();
    running = undefined;
    expect((await staging.dryRun(latest)).admitted).toBe(false);
    const [down] = JSON.parse((await project.run(["status", "--cluster", "staging", "-o", "json"])).stdout);
    expect(down).toMatchObject({
      counts: { failedOpen: 1, failedClosed: 1 },
      warnings: [expect.stringContaining("connection: ")],
    });

    using nowhere = await createProject();
    const env = { POSTERN_SECRET: "", KUBECONFIG: staging.kubeconfig };
    await nowhere.must(["suspend", "--context", "postern-sandbox", "--reason", "paged at night"], { env });
    await staging.settle();
    expect((await staging.dryRun(latest)).admitted).toBe(true);

    // Narrowing needs no function.
    configure({
      clusters: {
        staging: {
          kubeconfig: staging.kubeconfig,
          caFile: "tls.crt",
          labels: {},
          exemptNamespaces: ["rescue"],
        },
      },
    });
    expect(await project.must(["apply", "--cluster", "staging"])).toMatch(
      /updated\n.*still suspended by admin at .*: paged at night/,
    );
    await staging.settle();
    expect((await staging.dryRun(latest)).admitted).toBe(true);

    await project.must(["resume"]);
    await staging.settle();
    expect((await staging.dryRun(latest)).admitted).toBe(false);
    expect((await project.run(["plan"])).code).toBe(0);
  });
});
