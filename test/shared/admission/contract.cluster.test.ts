import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { startCluster } from "../../support/cluster.ts";
import { describeCluster } from "../../support/describe.ts";
import { RUNTIMES, startFunction } from "../../support/function.ts";
import { startGate } from "../../support/gate.ts";
import { configMap, object, pod } from "../../support/objects.ts";
import { createProject } from "../../support/project.ts";

// One kind for each row of the contract, so that a row's outcome is not hidden behind another's.
const config = (url) => `
import { defineConfig, mutator, validator } from "postern";

function misbehave({ metadata }) {
  if (metadata.name === "throws") throw new Error("the handler's own cause");
  if (metadata.name === "slow") return new Promise((resolve) => setTimeout(resolve, 20_000));
}
const stamp = (name, kind, before = misbehave) => mutator({
  name,
  match: { kinds: [kind] },
  async mutate(object) {
    (object.metadata.labels ??= {})[name] = "yes";
    await before(object);
  },
});
const judge = (name, kind, mode) => validator({
  name,
  mode,
  match: { kinds: [kind] },
  async validate(object) {
    await misbehave(object);
    return object.metadata.name === "bad" ? [{ message: "pick another name", path: "metadata.name" }] : [];
  },
});
const invalidEdits = {
  "wrong-type": (pod) => { pod.spec.containers[0].env = [{ name: "PORT", value: 80 }]; },
  "bad-label": (pod) => { pod.metadata.labels.owner = "a b"; },
  "same-name": (pod) => { pod.spec.containers.push({ name: "web", image: "a:1" }); },
  "no-volume": (pod) => { pod.spec.containers[0].volumeMounts = [{ name: "gone", mountPath: "/a" }]; },
  "over-limit": (pod) => { pod.spec.containers[0].resources = { requests: { cpu: "2" }, limits: { cpu: "1" } }; },
};

export default defineConfig({
  // Every host is built, once Lambda is asked for.
  endpoints: { main: { url: "${url}", host: "lambda" } },
  clusters: { test: { caFile: "tls.crt" } },
  handlers: [
    stamp("first", "Pod", () => {}),
    stamp("fragile", "Pod", (pod) => invalidEdits[pod.metadata.name]?.(pod) ?? misbehave(pod)),
    stamp("last", "Pod", () => new Promise((resolve) => setTimeout(resolve, 20))),
    stamp("config-stamp", "ConfigMap"),
    judge("denier", "ServiceAccount", "deny"),
    judge("warner", "LimitRange", "warn"),
    judge("auditor", "ResourceQuota", "audit"),
  ],
});`;

describeCluster("the failure contract", () => {
  let cluster, gate, project;

  beforeAll(async () => {
    [cluster, gate] = await Promise.all([startCluster(), startGate()]);
    project = await createProject({ "postern.config.ts": config(gate.url) });
    await project.must(["build"]);
    await cluster.install(await project.manifests());
  });
  afterAll(async () => {
    await Promise.all([cluster?.stop(), gate?.close()]);
    project?.remove();
  });

  async function everyRow(name) {
    const [podMutator, otherMutator, deny, warn, audit] = await Promise.all(
      [
        pod({ name }),
        configMap(name),
        ...["ServiceAccount", "LimitRange", "ResourceQuota"].map((kind) => object("v1", kind, name)),
      ].map((one) => cluster.dryRun(one)),
    );
    return { podMutator, otherMutator, deny, warn, audit };
  }

  function expectOutage({ podMutator, otherMutator, deny, warn, audit }) {
    expect(podMutator.admitted).toBe(true);
    expect(podMutator.body.metadata.labels).toBeUndefined();
    expect(otherMutator.message).toContain("failed calling webhook");
    expect(deny.message).toContain("failed calling webhook");
    expect([warn.admitted, audit.admitted]).toEqual([true, true]);
  }

  function expectService({ podMutator, otherMutator, deny, warn, audit }) {
    expect(podMutator.body.metadata.labels).toEqual({ first: "yes", fragile: "yes", last: "yes" });
    expect(otherMutator.body.metadata.labels).toEqual({ "config-stamp": "yes" });
    expect(deny).toMatchObject({
      status: 403,
      message: expect.stringContaining("denier: pick another name (metadata.name)"),
    });
    expect(warn).toMatchObject({ admitted: true, warnings: ["warner: pick another name (metadata.name)"] });
    expect(audit).toMatchObject({ admitted: true, warnings: [] });
  }

  describe.each(RUNTIMES)("on %s", (runtime) => {
    let running;
    beforeAll(async () => {
      running = await startFunction(runtime, project);
    });
    afterAll(() => running?.stop());

    test("function up", async () => {
      await gate.route(() => running.port);
      expectService(await everyRow("bad"));
    });

    test.each([
      ["throws", "the handler's own cause", "threw Error"],
      ["slow", "no result within its deadline", "no result within its deadline"],
    ])("handler %s", async (name, cause, loggedCause) => {
      await gate.route(() => running.port);
      const { podMutator, otherMutator, deny, warn, audit } = await everyRow(name);
      expect(podMutator.body.metadata.labels).toEqual({ first: "yes", last: "yes" });
      expect(podMutator.warnings).toEqual([
        expect.stringContaining(`fragile: failed and was skipped: ${cause}`),
      ]);
      expect(otherMutator.message).toContain(`denied the request: config-stamp: failed: ${cause}`);
      expect(deny.message).toContain(`denied the request: denier: failed: ${cause}`);
      expect([warn.admitted, audit.admitted]).toEqual([true, true]);
      const logged = () => running.logs().flatMap((line) => (line.name === name ? line.errors : []));
      for (const handler of ["fragile", "config-stamp", "denier", "warner", "auditor"]) {
        await expect
          .poll(logged)
          .toContainEqual(expect.objectContaining({ handler, cause: expect.stringContaining(loggedCause) }));
      }
    });

    test.each([
      ["wrong-type", "spec.containers[0].env[0].value must be a string"],
      ["bad-label", "metadata.labels.owner must be at most 63"],
      ["same-name", 'spec.containers[1].name "web" is used twice'],
      ["no-volume", 'spec.containers[0].volumeMounts[0] names the volume "gone"'],
      ["over-limit", "spec.containers[0].resources.requests.cpu must be between zero and its limit"],
    ])("pod mutator makes an invalid edit: %s", async (name, cause) => {
      await gate.route(() => running.port);
      const { body, warnings } = await cluster.dryRun(pod({ name }));
      expect(body.metadata.labels).toEqual({ first: "yes", last: "yes" });
      expect(warnings).toEqual([
        expect.stringContaining(`fragile: failed and was skipped: invalid edit: ${cause}`),
      ]);
    });

    test("function cold, first answer inside the timeout", async () => {
      await using cold = await startFunction(runtime, project);
      await gate.route(() => sleep(700, cold.port));
      const rows = await everyRow("bad");
      expectService(rows);
      expect(rows.podMutator.seconds).toBeGreaterThan(0.6);
    });

    test("function cold, first answer after the timeout", async () => {
      await using cold = await startFunction(runtime, project);
      const awake = Promise.withResolvers();
      await gate.route(() => awake.promise);
      expectOutage(await everyRow("bad"));
      awake.resolve(cold.port);
      expectService(await everyRow("bad"));
    });

    test("function hanging", async () => {
      await gate.route(() => new Promise(() => {}));
      const rows = await everyRow("bad");
      expectOutage(rows);
      expect(rows.podMutator.seconds).toBeGreaterThan(1.9);
      expect(rows.deny.seconds).toBeGreaterThan(4.9);
    });

    test("function stopped", async () => {
      await running.stop();
      await gate.close();
      running = undefined;
      expectOutage(await everyRow("bad"));
    });
  });
});
