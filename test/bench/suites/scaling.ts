// Time and memory at a usual size, at ten times that and at a hundred. The function runs in this process.

import assert from "node:assert/strict";
import { GCProfiler, getHeapStatistics } from "node:v8";
import { podSecurity } from "../../../functions/index.ts";
import { mutator } from "../../../shared/admission/handler.ts";
import { reviewOf, testApp } from "../../support/app.ts";
import { NO_LATEST, regoPolicy } from "../../support/gatekeeper.ts";
import { LOOPS, podOfContainers } from "../../support/kyverno-loops.ts";
import { pod } from "../../support/objects.ts";
import { admissionPolicy, clusterPolicy, handlersFrom } from "../../support/policies.ts";
import { figure, ratio, table } from "../report.ts";

const CONTAINERS = [10, 100, 1000];

function podOf(count) {
  const env = Array.from({ length: 10 }, (_, at) => ({ name: `SETTING_${at}`, value: `value-${at}` }));
  const containers = Array.from({ length: count }, (_, at) => ({ name: `c${at}`, image: "nginx:1.29", env }));
  return pod({ spec: { containers } });
}

function cases() {
  const pull = mutator({
    name: "pull",
    match: { kinds: ["Pod"] },
    mutate: ({ spec }) => spec.containers.forEach((one) => (one.imagePullPolicy = "Always")),
  });
  const expression = "object.spec.containers.all(c, !c.image.endsWith(':latest'))";
  const each = (item) => ({ spec: { containers: [item] } });
  const kyverno = (rule) => handlersFrom([clusterPolicy(rule)]);
  return [
    ["podSecurity", "validate", [podSecurity({ level: "baseline" })]],
    ["TypeScript mutator", "mutate", [pull]],
    ["CEL", "validate", handlersFrom(admissionPolicy("tag", { validations: [{ expression }] }))],
    ["Kyverno pattern", "validate", kyverno({ validate: { pattern: each({ image: "!*:latest" }) } })],
    [
      "Kyverno merge",
      "mutate",
      kyverno({ mutate: { patchStrategicMerge: each({ "(name)": "*", imagePullPolicy: "Always" }) } }),
    ],
    ["Rego", "validate", handlersFrom(regoPolicy("Tag", NO_LATEST))],
  ];
}

/** Microseconds and kilobytes of JavaScript heap allocated, for one review. */
async function measure(ask, runs) {
  const profiler = new GCProfiler();
  profiler.start();
  const [used, startedAt] = [getHeapStatistics().used_heap_size, process.cpuUsage()];
  for (let run = 0; run < runs; run++) await ask();
  const { user, system } = process.cpuUsage(startedAt);
  const kept = getHeapStatistics().used_heap_size - used;
  const freed = profiler
    .stop()
    .statistics.reduce(
      (sum, { beforeGC, afterGC }) =>
        sum + beforeGC.heapStatistics.usedHeapSize - afterGC.heapStatistics.usedHeapSize,
      0,
    );
  return [(user + system) / runs, (kept + freed) / runs / 1024];
}

export async function run() {
  const rows = [];
  for (const [label, phase, handlers] of cases()) {
    const app = testApp(handlers, {}, { log() {} });
    const url = await app.urlOf(phase);
    const results = [];
    for (const count of CONTAINERS) {
      const body = JSON.stringify(reviewOf(podOf(count)));
      const ask = async () => (await app.post(url, body)).json();
      const { response } = await ask();
      assert.deepEqual(
        [response.allowed, response.warnings, "patch" in response],
        [true, undefined, phase === "mutate"],
      );
      await measure(ask, 10_000 / count);
      results.push(await measure(ask, 10_000 / count));
    }
    const series = (at) => [
      figure(results[0][at]),
      ...[1, 2].map((step) => ratio(results[step][at], results[step - 1][at])),
    ];
    rows.push([label, ...series(0), ...series(1)]);
  }
  const steps = ["10 to 100", "100 to 1,000"];
  table(
    "A pod of 10 containers, and growth with their number",
    ["Handler", "CPU µs", ...steps, "Allocated kB", ...steps],
    rows,
  );
  await measureLoops();
}

async function measureLoops() {
  const names = ["default requests", "a mirror's registry"];
  const policies = names.map((name, at) => clusterPolicy(LOOPS[name], {}, `policy-${at}`));
  const app = testApp(handlersFrom(policies), {}, { log() {} });
  const url = await app.urlOf("mutate");
  const rows = [];
  for (const count of [1500, 3000]) {
    const body = JSON.stringify(reviewOf(podOfContainers(count)));
    const ask = async () => {
      const { response } = await (await app.post(url, body)).json();
      assert.deepEqual([response.warnings, "patch" in response], [undefined, true]);
    };
    const [first] = await measure(ask, 1);
    const [later] = await measure(ask, 5);
    rows.push([figure(count), figure(first / 1000), figure(later / 1000)]);
  }
  table(
    "Two Kyverno foreach mutators",
    ["Containers", "First review, CPU ms", "Later reviews, CPU ms"],
    rows,
  );
}
