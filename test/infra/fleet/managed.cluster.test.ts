import { once } from "node:events";
import { createServer } from "node:https";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, test } from "vitest";
import { putConfiguration, readInstalled } from "../../../infra/fleet/configurations.ts";
import { freePort } from "../../../infra/tools/sandbox/ports.ts";
import { startCluster } from "../../support/cluster.ts";
import { describeCluster } from "../../support/describe.ts";
import { startFunction } from "../../support/function.ts";
import { object, pod } from "../../support/objects.ts";
import { createProject } from "../../support/project.ts";

const excluding = (...values) => ({ key: "kubernetes.io/metadata.name", operator: "NotIn", values });
const AUTOPILOTS = excluding("kube-system", "gke-gmp-system", "gke-managed-cim");
const REJECTION =
  "GKE Admission Webhook Controller: the following (group,resource) pairs are not allowed in webhook rules: ('','nodes')";
const MANAGERS = ["eks:node-manager", "eks:certificate-controller", "system:gcp-controller-manager"];
const LOOKALIKES = ["eks:alice", "aksService"];

/** A stock API server lets nothing edit a webhook configuration on its way in, so a proxy plays Autopilot. */
async function startAutopilot(api, { cert, key }) {
  async function answer(request) {
    const { method, url: path } = request;
    const sent = await text(request);
    const body = sent === "" ? undefined : JSON.parse(sent);
    if (path === "/version") return { status: 200, body: { gitVersion: "v1.34.3-gke.1000" } };
    for (const webhook of body?.webhooks ?? []) {
      if (webhook.rules.some(({ resources }) => resources.includes("nodes")))
        return { status: 400, body: { message: REJECTION } };
      if (!webhook.name.startsWith("probe.")) webhook.namespaceSelector.matchExpressions.push(AUTOPILOTS);
    }
    return api.send({ method, path, body, headers: { accept: request.headers.accept ?? "*/*" } });
  }
  const server = createServer({ cert, key }, async (request, response) => {
    const { status, body } = await answer(request);
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const cluster = {
    server: `https://127.0.0.1:${server.address().port}`,
    "certificate-authority-data": btoa(cert),
  };
  const kubeconfig = {
    clusters: [{ name: "gke", cluster }],
    users: [{ name: "gke", user: {} }],
    contexts: [{ name: "gke", context: { cluster: "gke", user: "gke" } }],
    "current-context": "gke",
  };
  return { kubeconfig, stop: () => server.close().closeAllConnections() };
}

describeCluster("managed clusters", () => {
  let cluster, project, autopilot, server, port;
  const configure = (settings) =>
    project.write({
      "postern.config.ts": `
        import { validator } from "postern";
        import { addMetadata, noMutableTags } from "postern/handlers";
        export default {
          url: "https://127.0.0.1:${port}",
          clusters: { test: ${JSON.stringify({ kubeconfig: "gke.json", caFile: "tls.crt", ...settings })} },
          handlers: [addMetadata({ labels: { a: "b" } }), noMutableTags(),
            ${settings?.labels ? 'validator({ name: "node-rule", match: { kinds: ["Node"] }, screen: false, validate: () => [] })' : ""}],
        };`,
    });
  const plan = async () => JSON.parse((await project.run(["plan", "-o", "json"])).stdout)[0];
  const installed = () => readInstalled(cluster.api, "default");

  beforeAll(async () => {
    const users = Object.fromEntries([...MANAGERS, ...LOOKALIKES].map((name) => [name, ["system:masters"]]));
    [cluster, project, port] = await Promise.all([startCluster({ users }), createProject(), freePort()]);
    autopilot = await startAutopilot(cluster.api, project);
    project.write({ "gke.json": autopilot.kubeconfig });
    configure();
    await project.must(["build"]);
    server = await startFunction("node", project, { port });
    await project.must(["apply", "--yes"]);
  });
  afterAll(async () => {
    autopilot?.stop();
    await Promise.all([server?.stop(), cluster?.stop()]);
    project?.remove();
  });

  test("Autopilot's exclusion is no drift", async () => {
    for (const { webhooks } of await installed())
      expect(webhooks[0].namespaceSelector.matchExpressions).toContainEqual(AUTOPILOTS);
    await project.must(["plan"]);
    expect(await project.must(["apply"])).toContain("test: in sync");
  });

  test.each([
    excluding("shop"),
    excluding("gke-mine"),
    excluding(...AUTOPILOTS.values, "shop"),
    { ...AUTOPILOTS, key: "team" },
  ])("an exclusion made by hand is drift, and is removed: $key $values", async (requirement) => {
    const before = (await installed())[1];
    const edited = structuredClone(before);
    edited.webhooks[0].namespaceSelector.matchExpressions.push(requirement);
    await putConfiguration(cluster.api, edited);
    expect((await plan()).changed).toBe(true);
    await project.must(["apply", "--yes"]);
    expect((await installed())[1].webhooks).toEqual(before.webhooks);
  });

  test("outside GKE the same exclusion is drift, unless the config makes it too", async () => {
    configure({ kubeconfig: cluster.kubeconfig });
    expect((await plan()).changed).toBe(true);
    const exemptNamespaces = AUTOPILOTS.values;
    configure({ exemptNamespaces });
    await project.must(["apply"]);
    configure({ exemptNamespaces, kubeconfig: cluster.kubeconfig });
    expect((await plan()).changed).toBe(false);
  });

  test("a rule that Autopilot rejects is named, and nothing changes", async () => {
    configure({ labels: { nodes: "guarded" } });
    await project.must(["build"]);
    await server.stop();
    server = await startFunction("node", project, { port });
    const before = await installed();
    const { code, stderr } = await project.run(["apply", "--yes"]);
    expect(code).toBe(2);
    expect(stderr).toMatch(/GKE Autopilot allows no webhook on nodes.*Narrow the kinds of node-rule, or/);
    expect(await installed()).toEqual(before);
  });

  test("in an outage, a managed control plane can add nodes but not pods", async () => {
    configure({ labels: { nodes: "guarded" } });
    await server.stop();
    await cluster.install(await project.manifests());
    const admits = async (body, as) => (await cluster.dryRun(body, { as })).admitted;
    for (const user of [...MANAGERS, ...LOOKALIKES]) {
      expect(await admits(object("v1", "Node", "new"), user), user).toBe(MANAGERS.includes(user));
      expect(await admits(pod({ image: "nginx" }), user), user).toBe(false);
    }
  });
});
