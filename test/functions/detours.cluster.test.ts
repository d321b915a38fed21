// The built-ins against requests that reach an object by another way than writing it.

import * as handlers from "postern/handlers";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { freePort } from "../../infra/tools/sandbox/ports.ts";
import { startCluster } from "../support/cluster.ts";
import { eventually } from "../support/controllers.ts";
import { describeCluster } from "../support/describe.ts";
import { enforce, roleBinding } from "../support/enforce.ts";
import { startFunction } from "../support/function.ts";
import { customResourceDefinition, deployment, namespace, object, pod } from "../support/objects.ts";
import { createProject } from "../support/project.ts";

const Widget = {
  group: "example.com",
  version: "v1",
  kind: "Widget",
  resource: "widgets",
  scope: "Namespaced",
};
const Gadget = { ...Widget, kind: "Gadget", resource: "gadgets" };
const RBAC = "rbac.authorization.k8s.io";
const DRY = { dryRun: true };
const labels = { "postern.dev/protected": "true" };

const web = deployment({ spec: { replicas: 0 } });
const widget = object("example.com/v1", "Widget", "kept", { metadata: { labels }, spec: { size: 2 } });
const keptPod = pod({ name: "kept", metadata: { namespace: "shop", labels } });
const plainPod = pod({ name: "plain", metadata: { namespace: "shop" } });
const storage = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
const claim = (name, metadata) => object("v1", "PersistentVolumeClaim", name, { metadata, spec: storage });
const keptClaim = claim("kept", { namespace: "vault", labels });
const volume = (name, persistentVolumeReclaimPolicy) =>
  object("v1", "PersistentVolume", name, {
    metadata: { labels },
    spec: {
      accessModes: storage.accessModes,
      capacity: { storage: "1Gi" },
      csi: { driver: "example.com", volumeHandle: name },
      claimRef: { namespace: "bank", name },
      persistentVolumeReclaimPolicy,
    },
  });
const ingress = (where, host) =>
  object("networking.k8s.io/v1", "Ingress", "web", {
    metadata: { namespace: where },
    spec: { rules: [{ host }] },
  });
const STORED = [
  namespace("shop", { team: "shop" }),
  namespace("bank"),
  namespace("vault"),
  namespace("empty"),
  web,
  widget,
  keptPod,
  plainPod,
  keptClaim,
  claim("erased", { namespace: "bank" }),
  claim("retained", { namespace: "bank" }),
  volume("erased", "Delete"),
  volume("retained", "Retain"),
  ingress("shop", "*.shop.test"),
  ingress("bank", "www.bank.test"),
];

describeCluster("built-in handlers and the ways round them", () => {
  let cluster;
  beforeAll(async () => {
    cluster = await startCluster();
    await Promise.all([cluster.define(Widget), cluster.define(Gadget)]);
    const subresources = {
      status: {},
      scale: { specReplicasPath: ".spec.size", statusReplicasPath: ".status.size" },
    };
    const patch = [{ op: "add", path: "/spec/versions/0/subresources", value: subresources }];
    await cluster.patch(customResourceDefinition(Widget), patch, { type: "json" });
    await cluster.given(...STORED);
    await eventually("the Scale", () => cluster.api.find(cluster.pathOf(widget, "scale")));
  });
  afterAll(() => cluster?.stop());

  const refusalOf = async (answer) => (await answer).message;
  const scale = (target, replicas) =>
    refusalOf(cluster.patch(target, { spec: { replicas } }, { ...DRY, subresource: "scale" }));
  const remove = (target) => refusalOf(cluster.delete(target, DRY));
  const evict = (target) =>
    refusalOf(
      cluster.send(
        {
          method: "POST",
          path: cluster.pathOf(target, "eviction"),
          body: object("policy/v1", "Eviction", target.metadata.name),
        },
        DRY,
      ),
    );

  test("replicaLimits follows the Scale of a custom kind", async () => {
    const limits = handlers.replicaLimits({ max: 5, replicasField: "spec.size", match: { kinds: [Widget] } });
    using _ = await enforce(cluster, [limits]);
    expect(await scale(widget, 5)).toBe("");
    expect(await scale(widget, 6)).toContain("6 replicas are too many");
    expect(await refusalOf(cluster.patch(widget, { spec: { size: 6 } }, DRY))).toContain("too many");
  });

  describe("immutableFields", () => {
    const guarding = (kind, field, rest = {}) =>
      handlers.immutableFields({ name: field, match: { kinds: [kind] }, fields: [field], ...rest });

    test("follows scaling, also from zero and for a custom kind", async () => {
      using _ = await enforce(cluster, [
        guarding("Deployment", "spec.replicas"),
        guarding(Widget, "spec.size", { replicasField: "spec.size" }),
      ]);
      expect(await scale(web, 0)).toBe("");
      expect(await scale(web, 1)).toContain("spec.replicas cannot change");
      expect(await scale(widget, 3)).toContain("cannot change");
    });

    test("follows writes to the status, and lets the others by during an outage", async () => {
      using running = await enforce(cluster, [
        guarding("Namespace", "metadata.labels.team"),
        guarding(Widget, "status.id", { allowFirstValue: false }),
      ]);
      const write = (target, body, subresource = "status") =>
        refusalOf(cluster.patch(target, body, { ...DRY, subresource }));
      const shop = namespace("shop");
      expect(await write(shop, { metadata: { labels: { team: "bank" } } })).toContain("cannot change");
      expect(await write(widget, { status: { id: "a" } })).toContain("status.id cannot change");
      const body = await cluster.get(shop);
      const finalize = () =>
        refusalOf(cluster.send({ method: "PUT", path: cluster.pathOf(shop, "finalize"), body }, DRY));
      body.metadata.labels.team = "bank";
      expect(await finalize()).toContain("cannot change");

      running.stop();
      expect(await write(shop, { status: { conditions: [{ type: "A", status: "True" }] } })).toBe("");
      body.metadata.labels.team = "shop";
      expect(await finalize()).toBe("");
    });

    test("lets a Namespace that is being deleted be finalized", async () => {
      using _ = await enforce(cluster, [guarding("Namespace", "spec.finalizers")]);
      const doomed = namespace("doomed");
      const finalize = async () => {
        const body = { ...(await cluster.get(doomed)), spec: {} };
        return refusalOf(cluster.send({ method: "PUT", path: cluster.pathOf(doomed, "finalize"), body }));
      };
      await cluster.given(doomed);
      expect(await finalize()).toContain("spec.finalizers cannot change");
      await cluster.delete(doomed);
      expect(await finalize()).toBe("");
    });
  });

  describe("protectFromDeletion", () => {
    test("with names, refuses eviction and the deletion of what holds the object", async () => {
      const match = { kinds: ["Pod", Widget], namespaces: ["shop"] };
      using running = await enforce(cluster, [handlers.protectFromDeletion({ names: ["kept"], match })]);
      expect(await evict(keptPod)).toContain("the protected Pod kept");
      expect(await remove(namespace("shop"))).toContain("the protected Pod kept");
      expect(await remove(customResourceDefinition(Widget))).toContain("the protected Widget kept");
      const collection = { method: "DELETE", path: "/api/v1/namespaces/shop/pods" };
      expect(await refusalOf(cluster.send(collection, DRY))).toContain("Pod kept is protected");
      expect(await remove(namespace("empty"))).toBe("");
      expect(await remove(customResourceDefinition(Gadget))).toBe("");

      running.stop();
      expect(await evict(plainPod)).toBe("");
      expect(await remove(plainPod)).toBe("");
      expect(await refusalOf(cluster.dryRun(pod({ metadata: { namespace: "shop" } })))).toBe("");
    });
  });

  describe("with synced facts", () => {
    let project, running;
    beforeAll(async () => {
      const port = await freePort();
      project = await createProject({
        "postern.config.ts": `import { protectFromDeletion, uniqueIngressHosts } from "postern/handlers";
          export default {
            url: "https://127.0.0.1:${port}",
            clusters: { test: { kubeconfig: "${cluster.kubeconfig}", caFile: "tls.crt" } },
            handlers: [
              protectFromDeletion(),
              protectFromDeletion({ name: "more", match: { kinds: ["Pod", ${JSON.stringify(Widget)}] } }),
              uniqueIngressHosts(),
            ],
          };`,
      });
      await project.must(["build"]);
      running = await startFunction("workerd", project, {
        port,
        workerOptions: { kvNamespaces: ["POSTERN_FACTS"] },
      });
      await project.must(["sync"]);
      await cluster.install(await project.manifests());
    });
    afterAll(async () => {
      await running?.stop();
      project?.remove();
    });

    test("protectFromDeletion refuses whatever would take a labelled object with it", async () => {
      expect(await remove(keptPod)).toContain("Pod kept is protected");
      expect(await evict(keptPod)).toContain("the protected Pod shop/kept");
      expect(await remove(namespace("shop"))).toContain("shop/kept with it");
      expect(await remove(customResourceDefinition(Widget))).toContain("the protected Widget default/kept");
      expect(await evict(plainPod)).toBe("");
      expect(await remove(namespace("empty"))).toBe("");
      expect(await remove(customResourceDefinition(Gadget))).toBe("");
    });

    test("protectFromDeletion keeps claims, and the data of volumes that are not retained", async () => {
      expect(await remove(namespace("vault"))).toContain("the protected PersistentVolumeClaim vault/kept");
      expect(await remove(namespace("bank"))).toContain("the protected PersistentVolume erased");
      expect(await remove(claim("erased", { namespace: "bank" }))).toContain("PersistentVolume erased");
      expect(await remove(claim("retained", { namespace: "bank" }))).toBe("");
    });

    test("uniqueIngressHosts refuses an overlap with another namespace, either way round", async () => {
      const take = (host) => refusalOf(cluster.dryRun(ingress("empty", host)));
      expect(await take("pay.shop.test")).toContain("overlaps a host of the Ingress shop/web");
      expect(await take("*.bank.test")).toContain("overlaps a host of the Ingress bank/web");
      expect(await take("pay.bank.test")).toBe("");
    });
  });

  test("restrictRbac lets no stock role with a wildcard be bound or aggregated", async () => {
    using _ = await enforce(cluster, [handlers.restrictRbac({ forbiddenRoles: ["admin"] })]);
    const { items } = await cluster.api.call({ path: `/apis/${RBAC}/v1/clusterroles` });
    const isWide = ({ apiGroups = [], resources = [], verbs }) =>
      [...apiGroups, ...resources, ...verbs].some((value) => /^\*|^(bind|escalate)$/.test(value));
    const wide = items.filter(({ rules }) => rules?.some(isWide)).map(({ metadata }) => metadata.name);
    expect(wide).toContain("system:controller:generic-garbage-collector");
    for (const name of [...wide, "admin"])
      expect(await refusalOf(cluster.dryRun(roleBinding("dev", name)))).toContain(`it grants ${name}`);
    expect(await refusalOf(cluster.dryRun(roleBinding("dev", "view")))).toBe("");

    const role = (name, fields = {}) => object(`${RBAC}/v1`, "ClusterRole", name, fields);
    const binder = role("binder", { rules: [{ apiGroups: [RBAC], resources: ["roles"], verbs: ["bind"] }] });
    expect(await refusalOf(cluster.dryRun(binder))).toContain("the verb bind");
    const label = (key) =>
      refusalOf(cluster.patch(role("cluster-admin"), { metadata: { labels: { [key]: "true" } } }, DRY));
    expect(await label(`${RBAC}/aggregate-to-view`)).toContain("a rule has a wildcard");
    expect(await label("reviewed")).toBe("");
  });

  test.for([undefined, { kinds: ["Pod"], operations: ["CREATE"], namespaces: ["shop"] }])(
    "container mutators edit what kubectl debug adds, with the match %j",
    async (match) => {
      using running = await enforce(cluster, [
        handlers.registryMirror({ mirrors: { "docker.io": "mirror.test" }, match }),
        handlers.addEnv({ env: { REGION: "eu" }, match }),
        handlers.defaultSecurityContext({ match }),
        handlers.defaultResources({ limits: { cpu: "1" }, match }),
      ]);
      const debug = () =>
        cluster.patch(
          plainPod,
          { spec: { ephemeralContainers: [{ name: "debug", image: "busybox:1" }] } },
          { ...DRY, subresource: "ephemeralcontainers" },
        );
      const { body, warnings } = await debug();
      expect(warnings).toEqual([]);
      expect(body.spec.containers).toEqual((await cluster.get(plainPod)).spec.containers);
      expect(body.spec.ephemeralContainers).toMatchObject([
        {
          image: "mirror.test/library/busybox:1",
          env: [{ name: "REGION", value: "eu" }],
          securityContext: { allowPrivilegeEscalation: false, runAsNonRoot: true },
        },
      ]);
      running.stop();
      expect((await debug()).admitted).toBe(true);
    },
  );

  test("a Service that was given a class can be replaced by its manifest, and edited during an outage", async () => {
    using running = await enforce(cluster, handlers.awsLoadBalancer(), {
      clusters: { test: { trustUrlToken: true } },
    });
    const body = object("v1", "Service", "front", { spec: { type: "LoadBalancer", ports: [{ port: 80 }] } });
    await cluster.given(body);
    const replaced = await cluster.send({ method: "PUT", path: cluster.pathOf(body), body });
    expect(replaced.message).toBe("");
    expect(replaced.body.spec.loadBalancerClass).toBe("service.k8s.aws/nlb");
    running.stop();
    expect(await refusalOf(cluster.patch(body, { metadata: { labels: { a: "b" } } }))).toBe("");
  });
});
