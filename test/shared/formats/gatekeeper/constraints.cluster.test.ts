import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { toYamlStream } from "../../../../infra/base/yaml/write.ts";
import { freePort } from "../../../../infra/tools/sandbox/ports.ts";
import { startCluster } from "../../../support/cluster.ts";
import { describeCluster } from "../../../support/describe.ts";
import { RUNTIMES, startFunction } from "../../../support/function.ts";
import { constraint, NO_LATEST, PODS, regoPolicy, template } from "../../../support/gatekeeper.ts";
import { namespace, object, pod } from "../../../support/objects.ts";
import { createProject } from "../../../support/project.ts";
import { servePolicies } from "../../../support/serve-policies.ts";

describeCluster("a Rego constraint behind a real API server", () => {
  let cluster;
  beforeAll(async () => {
    cluster = await startCluster();
    await cluster.given(namespace("shop"), namespace("lab-1"));
  });
  afterAll(() => cluster?.stop());

  test.each(RUNTIMES)("is enforced on %s, and an outage spares what it excludes", async (runtime) => {
    const port = await freePort();
    using project = await createProject({
      "postern.config.ts": `export default { url: "https://127.0.0.1:${port}", clusters: { test: { caFile: "tls.crt" } }, policies: ["policy.yaml"] };`,
      "policy.yaml": toYamlStream(
        regoPolicy("Tag", NO_LATEST, { match: { ...PODS, excludedNamespaces: ["lab-*"] } }),
      ),
    });
    await project.must(["build"]);
    const create = (name, image) => cluster.dryRun(pod({ image, metadata: { namespace: name } }));
    {
      await using _ = await startFunction(runtime, project, { port });
      await cluster.install(await project.manifests());
      expect((await create("shop", "nginx:latest")).message).toContain("tag: web uses nginx:latest");
      expect((await create("shop", "nginx:1.29")).message).toBe("");
    }
    expect((await create("shop", "nginx:1.29")).admitted).toBe(false);
    expect((await create("lab-1", "nginx:latest")).message).toBe("");
  });

  describe("beyond creation", () => {
    const inShop = { namespace: "shop" };
    const violator = pod({ name: "old", image: "nginx:latest", metadata: inShop });
    const debugged = pod({ name: "debugged", metadata: inShop });
    const service = object("v1", "Service", "web", { metadata: inShop, spec: { ports: [{ port: 80 }] } });
    const guarded = namespace("guarded", { tier: "prod", owner: "a" });
    const ofKind = (kind) => ({ kinds: [{ apiGroups: [""], kinds: [kind] }] });
    let project, running;

    beforeAll(async () => {
      for (const plural of ["mutating", "validating"]) {
        const path = `/apis/admissionregistration.k8s.io/v1/${plural}webhookconfigurations`;
        await cluster.api.call({ method: "DELETE", path });
      }
      await cluster.settle();
      await cluster.given(violator, debugged, service, guarded);
      ({ project, running } = await servePolicies(cluster, [
        template("Tag", { rego: `package p\nviolation[{"msg": msg}] {\n${NO_LATEST}\n}`, operations: ["*"] }),
        constraint("Tag"),
        ...regoPolicy("Hidden", 'input.review.object.metadata.annotations.exposed\nmsg := "exposed"', {
          match: ofKind("Service"),
        }),
        ...regoPolicy("Owned", 'not input.review.object.metadata.labels.owner\nmsg := "no owner"', {
          match: { ...ofKind("Namespace"), namespaceSelector: { matchLabels: { tier: "prod" } } },
        }),
        object("mutations.gatekeeper.sh/v1", "AssignImage", "mirror", {
          spec: {
            applyTo: [{ groups: [""], versions: ["v1"], kinds: ["Pod"] }],
            location: "spec.ephemeralContainers[name: *].image",
            parameters: { assignDomain: "mirror.test" },
          },
        }),
      ]));
      await cluster.install(await project.manifests());
    });
    afterAll(async () => {
      await running?.stop();
      project?.remove();
    });

    test("a violator can be deleted under the operation *", async () => {
      expect((await cluster.dryRun(pod({ image: "nginx:latest", metadata: inShop }))).admitted).toBe(false);
      expect((await cluster.delete(violator)).message).toBe("");
    });

    test("a Service cannot be annotated through its status", async () => {
      const patch = { metadata: { annotations: { exposed: "true" } } };
      expect((await cluster.patch(service, patch, { subresource: "status" })).message).toContain(
        "hidden: exposed",
      );
    });

    test("a Namespace cannot leave a selector and break its constraint at once", async () => {
      const relabel = async (labels) =>
        (await cluster.patch(guarded, { metadata: { labels } }, { dryRun: true })).message;
      expect(await relabel({ tier: null, owner: null })).toContain("owned/relabel: no owner");
      expect(await relabel({ owner: null })).toMatch(/request: owned: no owner$/);
      expect(await relabel({ tier: null })).toBe("");
    });

    test("a debug container is mutated", async () => {
      const patch = { spec: { ephemeralContainers: [{ name: "debug", image: "busybox:1" }] } };
      const { body, message } = await cluster.patch(debugged, patch, { subresource: "ephemeralcontainers" });
      expect(message).toBe("");
      expect(body.spec.ephemeralContainers[0].image).toBe("mirror.test/busybox:1");
    });
  });
});
