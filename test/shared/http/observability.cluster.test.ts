import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { freePort } from "../../../infra/tools/sandbox/ports.ts";
import { startCluster } from "../../support/cluster.ts";
import { describeCluster } from "../../support/describe.ts";
import { startFunction } from "../../support/function.ts";
import { pod } from "../../support/objects.ts";
import { createProject } from "../../support/project.ts";

const configFor = (port) => `
import { defineConfig, mutator, validator } from "postern";
const match = { kinds: ["Pod"] };
export default defineConfig({
  url: "https://127.0.0.1:${port}",
  clusters: { test: { caFile: "tls.crt" } },
  handlers: [
    mutator({ name: "label", match, mutate(pod) { if (pod.metadata.name === "patched") pod.metadata.labels = { a: "b" }; } }),
    validator({ name: "rule", match, validate: (pod) => (pod.metadata.name === "denied" ? [{ message: "no" }] : []) }),
  ],
});`;

describeCluster("observability", () => {
  test(
    "decisions reach the audit log and the metrics, and an outage the alerts' series",
    { timeout: 90_000 },
    async ({ onTestFinished }) => {
      const port = await freePort();
      using project = await createProject({
        "postern.config.ts": configFor(port),
        "audit.json": {
          apiVersion: "audit.k8s.io/v1",
          kind: "Policy",
          omitStages: ["RequestReceived"],
          rules: [{ level: "Metadata", verbs: ["create"], resources: [{ group: "", resources: ["pods"] }] }],
        },
      });
      const flags = [
        `--audit-policy-file=${project.path("audit.json")}`,
        `--audit-log-path=${project.path("audit.log")}`,
      ];
      const cluster = await startCluster({ flags });
      onTestFinished(() => cluster.stop());
      await project.must(["build"]);
      await using server = await startFunction("node", project, { port, flags: ["--metrics-port=0"] });
      await cluster.install(await project.manifests());
      for (const name of ["plain", "patched", "denied"]) await cluster.create(pod({ name }));

      const annotations = () =>
        readFileSync(project.path("audit.log"), "utf8")
          .trim()
          .split("\n")
          .map((line) =>
            Object.entries(JSON.parse(line).annotations)
              .filter(([key]) => key.includes(".postern.dev/"))
              .map(([key, value]) => `${key.split("/")[1]}=${String(value)}`),
          );
      await expect.poll(annotations).toEqual([[], ["patched=label"], ["denied=rule"]]);

      const url = /metrics at (http:\/\/127\.0\.0\.1:\S+)/.exec(server.output())[1];
      expect(await (await fetch(url)).text()).toContain(
        'postern_handler_outcomes_total{cluster="test",handler="rule",outcome="denied"} 1\n',
      );
      expect((await server.http.send({ path: "/metrics" })).status).toBe(404);

      await server.stop();
      for (const name of ["patched", "denied"]) await cluster.dryRun(pod({ name }));
      const { body } = await cluster.api.send({ path: "/metrics" });
      const alerts = readFileSync(new URL("../../../infra/alerts.yaml", import.meta.url), "utf8");
      for (const name of alerts.match(/apiserver_\w+/g))
        expect(body).toMatch(new RegExp(`^${name}\\{.*name="[^"]+\\.postern\\.dev"`, "m"));
    },
  );
});
