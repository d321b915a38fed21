import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { freePort } from "../../../infra/tools/sandbox/ports.ts";
import { startCluster } from "../../support/cluster.ts";
import { describeCluster } from "../../support/describe.ts";
import { startFunction } from "../../support/function.ts";
import { configMap, deployment, namespace, object, pod } from "../../support/objects.ts";
import { createProject } from "../../support/project.ts";

const DEPLOYMENT_CONTROLLER = "system:serviceaccount:kube-system:deployment-controller";
const Widget = { group: "example.com", version: "v1", kind: "Widget", resource: "widgets", scope: "Cluster" };
const widget = (spec) => object("example.com/v1", "Widget", "one", { spec });

const config = (port) => `
import { containersOf, defineConfig, mutator, validator } from "postern";
import { noMutableTags } from "postern/handlers";
import * as z from "zod";

const Widget = { ...${JSON.stringify(Widget)}, schema: z.object({ spec: z.object({ size: z.number() }) }) };
const refuse = (name, match, when = () => true, rest = {}) =>
  validator({ name, match, validate: (...args) => (when(...args) ? [{ message: "refused" }] : []), ...rest });

export default defineConfig({
  url: "https://127.0.0.1:${port}/mounted/here",
  clusters: { test: { caFile: "tls.crt", exemptNamespaces: ["rescue"] } },
  handlers: [
    mutator({
      name: "team",
      match: { kinds: ["Pod"] },
      mutate(pod, { namespace }) {
        (pod.metadata.labels ??= {}).team ??= namespace;
        (pod.metadata.annotations ??= {})["example.com/note"] = "żółć 🙂";
        for (const { container } of containersOf(pod)) container.workingDir ??= "/seen";
      },
    }),
    mutator({
      name: "late-sidecar",
      match: { kinds: ["Pod"], namespaceSelector: { matchLabels: { mesh: "on" } } },
      mutate({ spec }) {
        if (!spec.containers.some(({ name }) => name === "proxy")) spec.containers.push({ name: "proxy", image: "proxy:1" });
      },
    }),
    mutator({ name: "copy-serial", match: { kinds: [Widget] }, mutate({ spec }) { spec.copy = spec.serial; } }),
    noMutableTags(),
    refuse("has-team", { kinds: ["Pod"], excludeNamespaces: ["skipped"] }, (pod) => !pod.metadata.labels?.team),
    refuse("unprivileged", { kinds: ["Pod"] }, (pod) => containersOf(pod).some(({ container }) => container.securityContext?.privileged)),
    refuse("small-widgets", { kinds: [Widget], namespaceSelector: { matchLabels: { opt: "in" } } }, ({ spec }) => spec.size > 3),
    refuse("few-replicas", { kinds: ["Deployment/scale"] }, ({ spec }) => spec.replicas > 5),
    refuse("no-shell", { kinds: ["Pod/exec"] }, ({ command }) => command.includes("sh")),
    refuse("keep", { kinds: ["ConfigMap"], operations: ["DELETE"], objectSelector: { matchLabels: { keep: "it" } } }),
    refuse("mesh-only", { kinds: ["ServiceAccount"], namespaces: ["mesh"] }),
    refuse("conditional", { kinds: ["LimitRange"], conditions: [{ name: "named", expression: "object.metadata.name == 'bad'" }] }),
    refuse("hpa-v2", { kinds: ["HorizontalPodAutoscaler"] }, ({ apiVersion }) => apiVersion === "autoscaling/v2"),
    refuse("everything", { kinds: ["*"], namespaces: ["frozen"], operations: ["CREATE", "UPDATE", "DELETE"] }, (_, { namespace }) => namespace === "frozen", { screen: false }),
  ],
});`;

const legacy = (name, metadata = {}) =>
  pod({
    name,
    image: "nginx:latest",
    metadata: { finalizers: ["example.com/a", "example.com/b"], ...metadata },
  });

describeCluster("requests through a real API server", () => {
  let cluster, project, running;

  beforeAll(async () => {
    const port = await freePort();
    const users = {
      "system:node:one": ["system:nodes", "system:masters"],
      [DEPLOYMENT_CONTROLLER]: ["system:masters"],
    };
    [cluster, project] = await Promise.all([
      startCluster({ users }),
      createProject({ "postern.config.ts": config(port) }),
    ]);
    await Promise.all([project.must(["build"]), cluster.define(Widget)]);
    running = await startFunction("workerd", project, { port });
    await cluster.given(
      namespace("mesh", { mesh: "on" }),
      namespace("skipped", { "postern.dev/mutate": "skip" }),
      namespace("rescue"),
      namespace("frozen"),
      legacy("old"),
      legacy("terminating"),
      deployment({ name: "old", image: "nginx:latest" }),
    );
    await cluster.install(await project.manifests());
  });
  afterAll(async () => {
    await Promise.all([cluster?.stop(), running?.stop()]);
    project?.remove();
  });

  test("a pod without a name, labels or a namespace of its own is mutated, and keeps its annotations", async () => {
    const { body } = await cluster.dryRun(
      pod({ metadata: { name: undefined, generateName: "job-", annotations: { a: "b" } } }),
    );
    expect(body.metadata).toMatchObject({
      labels: { team: "default" },
      annotations: { a: "b", "example.com/note": "żółć 🙂" },
    });
  });

  test("a mutator is called again for a sidecar that a later webhook injects", async () => {
    const { body } = await cluster.dryRun(pod({ metadata: { namespace: "mesh" } }));
    expect(body.spec.containers).toMatchObject([
      { workingDir: "/seen" },
      { name: "proxy", workingDir: "/seen" },
    ]);
  });

  test("the skip label turns off fail-open mutators, and no validator", async () => {
    const metadata = { namespace: "skipped" };
    expect((await cluster.dryRun(pod({ metadata }))).body.metadata.labels).toBeUndefined();
    expect((await cluster.dryRun(pod({ metadata, image: "nginx" }))).message).toContain("no-mutable-tags");
  });

  test("a cluster-scoped custom resource is validated despite an opt-in namespace selector", async () => {
    expect((await cluster.dryRun(widget({ size: 4 }))).message).toContain("small-widgets: refused");
    expect((await cluster.dryRun(widget({ size: 3 }))).admitted).toBe(true);
  });

  test("a 64-bit integer is copied exactly, and unknown fields survive", async () => {
    const spec = { size: 1, serial: 9_007_199_254_740_993n, unknown: [3, 1, 1] };
    expect((await cluster.dryRun(widget(spec))).body.spec).toEqual({ ...spec, copy: spec.serial });
  });

  test("a privileged ephemeral container is refused", async () => {
    await cluster.given(pod({ name: "debugged" }));
    const debug = (privileged) =>
      cluster.patch(
        pod({ name: "debugged" }),
        {
          spec: {
            ephemeralContainers: [{ name: "debug", image: "busybox:1.37", securityContext: { privileged } }],
          },
        },
        { subresource: "ephemeralcontainers", dryRun: true },
      );
    expect((await debug(true)).message).toContain("unprivileged: refused");
    expect((await debug(false)).admitted).toBe(true);
  });

  test("Scale, CONNECT and DELETE are ordinary input", async () => {
    const scale = (replicas) =>
      cluster.patch(deployment({ name: "old" }), { spec: { replicas } }, { subresource: "scale" });
    expect((await scale(6)).message).toContain("few-replicas: refused");
    expect((await scale(5)).admitted).toBe(true);

    const exec = await cluster.send({
      method: "POST",
      path: `${cluster.pathOf(legacy("old"), "exec")}?command=sh&stdout=true`,
    });
    expect(exec.message).toContain("no-shell: refused");

    await cluster.given(configMap("kept", { metadata: { labels: { keep: "it" } } }), configMap("free"));
    expect((await cluster.delete(configMap("kept"))).message).toContain("keep: refused");
    expect((await cluster.delete(configMap("free"))).admitted).toBe(true);
  });

  test("conditions are the API server's to evaluate", async () => {
    expect((await cluster.dryRun(object("v1", "LimitRange", "bad"))).message).toContain(
      "conditional: refused",
    );
    expect((await cluster.dryRun(object("v1", "LimitRange", "good"))).admitted).toBe(true);
  });

  test("a request in another version reaches a handler in its own, even beside a wildcard", async () => {
    const spec = {
      maxReplicas: 2,
      scaleTargetRef: { apiVersion: "apps/v1", kind: "Deployment", name: "old" },
    };
    const hpa = object("autoscaling/v1", "HorizontalPodAutoscaler", "old", {
      spec,
      metadata: { namespace: "frozen" },
    });
    const { message } = await cluster.dryRun({ ...hpa, metadata: { name: "old" } });
    expect(message).toContain("hpa-v2: refused");
  });

  test("an old violation blocks a change of spec, but not of labels", async () => {
    expect((await cluster.patch(legacy("old"), { metadata: { labels: { a: "b" } } })).admitted).toBe(true);
    const { message } = await cluster.patch(legacy("old"), { spec: { activeDeadlineSeconds: 5 } });
    expect(message).toContain("no-mutable-tags");
  });

  test("a workload is warned about what will refuse its pods, but not about what a mutator fixes", async () => {
    const { admitted, warnings } = await cluster.dryRun(deployment({ image: "nginx:latest" }));
    expect(admitted).toBe(true);
    expect(warnings).toEqual([
      'no-mutable-tags: container "web" uses nginx:latest; pin a version or a digest (spec.template.spec.containers[0].image)',
    ]);
  });

  test("an unchanged template and a controller's own ReplicaSet are left alone", async () => {
    expect((await cluster.patch(deployment({ name: "old" }), { spec: { replicas: 0 } })).warnings).toEqual(
      [],
    );
    const ownerReferences = [
      { apiVersion: "apps/v1", kind: "Deployment", name: "old", uid: "1", controller: true },
    ];
    const owned = {
      ...deployment({ image: "nginx:latest", metadata: { ownerReferences } }),
      kind: "ReplicaSet",
    };
    expect(await cluster.dryRun(owned, { as: DEPLOYMENT_CONTROLLER })).toMatchObject({
      admitted: true,
      warnings: [],
    });
  });

  test("a wildcard sees everything but Secrets, leases and events", async () => {
    const metadata = { namespace: "frozen" };
    expect((await cluster.dryRun(configMap("a", { metadata }))).message).toContain("everything: refused");
    const event = object("v1", "Event", "a", { metadata, involvedObject: metadata });
    for (const exempt of [
      object("v1", "Secret", "a", { metadata }),
      object("coordination.k8s.io/v1", "Lease", "a", { metadata }),
      event,
    ]) {
      expect(await cluster.dryRun(exempt)).toMatchObject({ admitted: true });
    }
  });

  describe("while the function is down", () => {
    beforeAll(async () => {
      await running.stop();
      running = undefined;
    });

    test("system and exempt namespaces work, and others do not", async () => {
      for (const name of ["kube-system", "rescue"]) {
        expect((await cluster.dryRun(pod({ metadata: { namespace: name } }))).admitted).toBe(true);
      }
      expect((await cluster.dryRun(pod())).message).toContain("failed calling webhook");
    });

    test("a shared webhook refuses only what one of its handlers would have looked at", async () => {
      expect((await cluster.dryRun(object("v1", "ServiceAccount", "a"))).admitted).toBe(true);
      expect(
        (await cluster.dryRun(object("v1", "ServiceAccount", "a", { metadata: { namespace: "mesh" } })))
          .admitted,
      ).toBe(false);
      await cluster.given(configMap("unlabelled"));
      expect((await cluster.delete(configMap("unlabelled"))).admitted).toBe(true);
      expect((await cluster.delete(configMap("kept"))).admitted).toBe(false);
    });

    test("a node registers itself, but an admin cannot do it for it", async () => {
      const node = object("v1", "Node", "one");
      expect((await cluster.dryRun(node, { as: "system:node:one" })).admitted).toBe(true);
      expect((await cluster.dryRun(node)).message).toContain("failed calling webhook");
    });

    test("finalizers can be removed, as long as nothing else changes", async () => {
      const target = legacy("terminating");
      expect((await cluster.delete(target)).admitted).toBe(true);
      const metadata = { finalizers: ["example.com/a"] };
      for (const smuggled of [
        {
          metadata,
          spec: { containers: [{ ...(await cluster.get(target)).spec.containers[0], image: "evil:1" }] },
        },
        { metadata: { ...metadata, labels: { a: "b" } } },
      ]) {
        expect((await cluster.patch(target, smuggled)).message).toContain("failed calling webhook");
      }
      expect((await cluster.patch(target, { metadata })).admitted).toBe(true);
      expect((await cluster.patch(target, { metadata: { finalizers: null } })).admitted).toBe(true);
      expect(await cluster.get(target)).toBeUndefined();
    });
  });
});
