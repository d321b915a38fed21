// Each test starts from the release that the one before it left.

import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { unzipSync } from "fflate";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startAws } from "../support/aws.ts";
import { settle, startCluster } from "../support/cluster.ts";
import { describeCluster } from "../support/describe.ts";
import { startFunction } from "../support/function.ts";
import { startMinio } from "../support/minio.ts";
import { configMap, object, pod } from "../support/objects.ts";
import { createProject, SECRET } from "../support/project.ts";
import { underLoad } from "../support/traffic.ts";

const SECRET_ID = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:postern";
const labelled = (labels) => pod({ metadata: { labels } });

describeCluster("a function on Lambda", { timeout: 120_000 }, () => {
  let aws, minio, cluster, project, running, variables;

  function configure({ banned = "debug", sourceAddresses = ["127.0.0.1"] } = {}) {
    const endpoints = { prod: { url: running.url, host: "lambda", caFile: "tls.crt" } };
    project.write({
      "postern.config.ts": `
        import { defineConfig, mutator, validator } from "postern";
        const unless = (isFine) => (isFine ? [] : [{ message: "not allowed" }]);
        export default defineConfig({
          endpoints: ${JSON.stringify(endpoints)},
          clusters: { test: ${JSON.stringify({ kubeconfig: cluster.kubeconfig, sourceAddresses })} },
          handlers: [
            mutator({ name: "stamp", match: { kinds: ["Pod"] }, needs: { secrets: ["STAMP"] },
              mutate({ metadata }, { secret }) {
                if (metadata.labels?.litter) void Promise.reject(new Error("left behind"));
                (metadata.labels ??= {}).stamp = secret("STAMP");
              } }),
            validator({ name: "labels", match: { kinds: ["Pod"] }, screen: false,
              validate: ({ metadata }) => unless(!metadata.labels?.${banned}) }),
            validator({ name: "known-team", match: { kinds: ["Pod"] }, needs: { kinds: [{ kind: "ConfigMap", fields: ["data"] }] },
              validate: async ({ metadata }, { facts }) => unless(!metadata.labels?.team || await facts.get("ConfigMap", metadata.labels.team)) }),
            validator({ name: "maps", match: { kinds: ["ConfigMap"] }, screen: false, validate: () => [] }),
          ],
        });`,
    });
  }
  const run = (args, env = {}) => project.run(args, { env: { ...aws.env, ...env } });
  const deploy = (env) => run(["deploy", "--yes", "--settle=0.3", "--watch=0.2"], env);

  beforeAll(async () => {
    [aws, minio, cluster, project] = await Promise.all([
      startAws(),
      startMinio(),
      startCluster(),
      createProject(),
    ]);
    running = await startFunction("lambda", project);
    variables = { ...aws.env, ...minio.env, POSTERN_SECRETS_ID: SECRET_ID, POSTERN_METRICS: "Postern" };
    aws.secrets[SECRET_ID] = JSON.stringify({ STAMP: "from-the-secret" });
    aws.functions["postern-default-prod"] = {
      variables,
      onUpdate({ zip, variables }) {
        const folder = mkdtempSync(project.path("code-"));
        for (const [name, content] of Object.entries(unzipSync(zip)))
          writeFileSync(join(folder, name), content);
        running.load(folder, variables);
      },
    };
    await cluster.given(configMap("shop"));
  });
  afterAll(async () => {
    await Promise.all([cluster?.stop(), running?.stop(), minio?.stop(), aws?.stop()]);
    project?.remove();
  });

  test("deploy publishes the code and the secret, and the facts go to the bucket", async () => {
    configure();
    expect(await deploy()).toMatchObject({ code: 0, stdout: expect.stringContaining("test: installed") });
    await settle();
    expect(JSON.parse(aws.secrets[SECRET_ID])).toMatchObject({
      STAMP: "from-the-secret",
      POSTERN_SECRET: SECRET,
    });
    const { body } = await cluster.dryRun(labelled({ team: "shop" }));
    expect(body.metadata.labels.stamp).toBe("from-the-secret");
    expect((await cluster.dryRun(labelled({ team: "nobody" }))).message).toContain("known-team: not allowed");
  });

  test("a verdict is logged as JSON, and each review is a line of embedded metrics", async () => {
    expect(running.output().trim().split("\n")).toHaveLength(running.logs().length);
    expect(running.logs()).toContainEqual(
      expect.objectContaining({ cluster: "test", denied: ["known-team"] }),
    );
    const metrics = running.logs().filter(({ _aws }) => _aws);
    for (const line of metrics) {
      const [{ Namespace, Dimensions, Metrics }] = line._aws.CloudWatchMetrics;
      expect([Namespace, typeof line._aws.Timestamp]).toEqual(["Postern", "number"]);
      for (const name of Dimensions.flat()) expect(line[name]).toBeTypeOf("string");
      for (const { Name } of Metrics) expect(line[Name]).toBeTypeOf("number");
    }
    expect(metrics).toContainEqual(expect.objectContaining({ Handler: "known-team", Outcome: "denied" }));
    expect(metrics).toContainEqual(expect.objectContaining({ Phase: "mutate", Outcome: "patched" }));
  });

  test("a promise that a handler leaves behind does not end the instance", async () => {
    expect((await cluster.dryRun(labelled({ litter: "yes" }))).body.metadata.labels.stamp).toBeDefined();
    await cluster.dryRun(pod());
    expect(running.instances.every(({ daemon }) => daemon.running)).toBe(true);
    await expect.poll(running.output).toContain("background work");
  });

  test("past 6 MiB a validator refuses, and a pod mutator is skipped", async () => {
    const large = { ...configMap("markup"), data: { page: "<".repeat(1_000_000) } };
    expect((await cluster.dryRun(large)).message).toContain("failed calling webhook");
    expect((await cluster.dryRun({ ...large, data: { page: "a".repeat(1_000_000) } })).admitted).toBe(true);

    // Both of a pod's phases get the same object, so the validators are taken away to see the mutator alone.
    const [, validating] = await project.manifests();
    await cluster.install([{ ...validating, webhooks: [] }]);
    const huge = pod();
    huge.spec.containers[0].args = ["<".repeat(1_000_000)];
    const { admitted, body } = await cluster.dryRun(huge);
    expect([admitted, body.metadata.labels]).toEqual([true, undefined]);
    await cluster.install([validating]);
  });

  test("facts that would pass 6 MiB as they are still arrive", async () => {
    const inExempt = (name) => ({
      ...object("v1", "ConfigMap", name),
      metadata: { name, namespace: "kube-system" },
      data: { page: "<".repeat(900_000) },
    });
    await cluster.given(inExempt("one"), inExempt("two"));
    expect(await run(["sync"])).toMatchObject({ code: 0 });
    expect((await run(["status"])).stdout).not.toContain("facts");
  });

  test("deploy rotates the secret and changes a rule under load, and rollback returns", async () => {
    configure({ banned: "legacy" });
    const secrets = { POSTERN_SECRET: `another-${SECRET}`, POSTERN_SECRET_PREVIOUS: SECRET };
    const load = { good: pod(), violators: [labelled({ debug: "yes", legacy: "yes" })] };
    await underLoad([cluster], load, async () => {
      expect(await deploy(secrets)).toMatchObject({ code: 0 });
      expect((await cluster.dryRun(labelled({ debug: "yes" }))).admitted).toBe(true);
      expect(await run(["rollback", "--yes", "--settle=0.3"], secrets)).toMatchObject({ code: 0 });
      expect((await cluster.dryRun(labelled({ debug: "yes" }))).admitted).toBe(false);
    });
  });

  test("the source address is the caller's, as Lambda reports it", async () => {
    configure({ sourceAddresses: ["192.0.2.1"] });
    const { stderr } = await deploy({ POSTERN_SECRET: `another-${SECRET}` });
    expect(stderr).toContain("the API server calls from 127.0.0.1, which sourceAddresses would shut out");
  });

  test("an instance that cannot read its secret refuses, says why, and recovers", async () => {
    const stored = aws.secrets[SECRET_ID];
    aws.secrets[SECRET_ID] = `POSTERN_SECRET=${SECRET}`;
    const { onUpdate, zip } = aws.functions["postern-default-prod"];
    onUpdate({ zip, variables });
    expect((await cluster.dryRun(pod())).message).toContain("failed calling webhook");
    await expect.poll(running.output).toContain("it must be a JSON object");
    expect(running.output()).not.toContain(SECRET);
    aws.secrets[SECRET_ID] = stored;
    expect((await cluster.dryRun(pod())).admitted).toBe(true);
  });
});
