import { readFileSync } from "node:fs";
import { mutator, validator } from "postern";
import { expect, onTestFinished, test, vi } from "vitest";
import { Metrics } from "../../../infra/hosts/node/metrics.ts";
import { webhookName } from "../../../infra/manifests/webhooks.ts";
import { createAnalytics } from "../../../shared/http/analytics.ts";
import { configOf, testApp } from "../../support/app.ts";
import { pod } from "../../support/objects.ts";

const match = { kinds: ["Pod"] };
const rule = (name, rest = {}) =>
  validator({ name, match, validate: () => [{ message: "one" }, { message: "two" }], ...rest });
const passing = rule("passing", { validate: async () => [] });
const broken = (name, rest = {}) => rule(name, { validate: () => JSON.parse("{"), ...rest });
const EVERY_KIND = [
  passing,
  rule("a"),
  rule("b"),
  rule("w", { mode: "warn" }),
  rule("quiet", { mode: "audit" }),
  broken("open", { failurePolicy: "Ignore" }),
  broken("closed"),
  mutator({ name: "label", match, mutate: (pod) => void (pod.metadata.labels = { a: "b" }) }),
];

function metered(handlers, { store, ...rest } = {}) {
  const metrics = new Metrics(configOf(handlers, rest), "v", {}, store);
  const app = testApp(handlers, rest, {
    instrument: (handler, cluster) => metrics.instrument(handler, cluster),
    measure: (measurement) => metrics.record(measurement),
  });
  return { ...app, scrape: () => metrics.render() };
}

test("annotations name handlers by outcome, and a plain admission has none", async () => {
  const app = testApp(EVERY_KIND);
  expect((await app.validate(pod())).auditAnnotations).toEqual({
    denied: "a,b",
    warned: "w",
    audited: "quiet",
    "failed-open": "open",
    "failed-closed": "closed",
  });
  expect((await app.mutate(pod())).auditAnnotations).toEqual({ patched: "label" });
  expect((await testApp([passing]).validate(pod())).auditAnnotations).toBeUndefined();
});

test("a handler's own annotation cannot pose as a decision", async () => {
  const poser = rule("denied", { validate: (_, { annotate }) => (annotate("", "x"), []) });
  const { auditAnnotations } = await testApp([poser]).validate(pod());
  expect(Object.keys(auditAnnotations)).toEqual([expect.stringMatching(/^denied-\w+$/)]);
});

test("the use of an exception is logged, annotated and counted", async () => {
  const app = metered([rule("a")], {
    exceptions: [{ handler: "a", namespace: "default", reason: "legacy" }],
  });
  const { allowed, auditAnnotations } = await app.validate(pod());
  expect({ allowed, auditAnnotations }).toEqual({ allowed: true, auditAnnotations: { excepted: "a" } });
  expect(app.logs).toMatchObject([{ level: "info", excepted: [{ handler: "a", reason: "legacy" }] }]);
  expect(app.logs[0].audited).toBeUndefined();
  expect(await app.scrape()).toContain('{cluster="test",handler="a",outcome="excepted"} 1\n');
});

test("each line has the time at which it was written", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
  const app = testApp([rule("a")]);
  const times = ["2026-03-02T09:14:07.007Z", "2026-03-02T09:14:07.999Z", "2026-03-02T09:14:08.000Z"];
  for (const time of times) {
    vi.setSystemTime(new Date(time));
    await app.validate(pod());
    await app.post(await app.urlOf("validate"), "not JSON");
  }
  expect(app.logs.map(({ time }) => time)).toEqual(times.flatMap((time) => [time, time]));
});

const raise = (error) => {
  throw error;
};
const HERE = expect.stringMatching(/^observability\.test\.ts:\d+:\d+$/);

test.each([
  ["a message that looks like frames", (text) => raise(new Error(`bad\n    at ${text}:1:1`)), HERE],
  ["a function's name", (text) => ({ [text]: () => raise(new Error()) })[text](), HERE],
  [
    "an appended cause",
    (text) =>
      raise(
        Object.assign(new Error("bad"), {
          stack: `Error: bad\n    at f (/a/b.js:1:2)\nCaused by: x\n    at ${text}:1:1`,
        }),
      ),
    "b.js:1:2",
  ],
  ["an error of Node's", (text) => Buffer.alloc(text), expect.stringMatching(/:\d+:\d+$/)],
  [
    "a message that was replaced",
    (text) => {
      const error = new Error(`bad\n    at ${text}:1:1`);
      raise(Object.assign(error, { stack: error.stack, message: "other" }));
    },
    undefined,
  ],
])("a crash's frames take nothing from the object through %s", async (_, crash, first) => {
  const app = testApp([rule("a", { validate: ({ spec }) => crash(spec.hostname) })]);
  await app.validate(pod({ spec: { hostname: "hunter2" } }));
  expect(app.logs[0].errors[0].frames?.[0]).toEqual(first);
  expect(JSON.stringify(app.logs)).not.toContain("hunter2");
});

test("the alerts on API servers match a project's webhooks, and not its probe's", () => {
  const alerts = readFileSync(new URL("../../../infra/alerts.yaml", import.meta.url), "utf8");
  const selectors = alerts.match(/apiserver_\w+\{.*?\}/g);
  const selects = (selector, label) =>
    [...selector.matchAll(/name([=!])~"(.*?)"/g)].every(
      ([, sign, pattern]) => new RegExp(`^${pattern}$`).test(webhookName(label, "shop")) === (sign === "="),
    );
  expect(selectors.filter((one) => selects(one, "validate"))).toHaveLength(4);
  expect(selectors.filter((one) => selects(one, "probe"))).toEqual([]);
});

test("metrics count reviews, calls and outcomes, and requests add no series", async () => {
  const app = metered(EVERY_KIND);
  await app.validate(pod());
  const before = await app.scrape();
  await app.validate(pod({ name: "other" }), { namespace: "other" });
  await app.post((await app.urlOf("validate")).replace("/test/", "/made-up/"), "{}");
  const after = await app.scrape();
  expect(after.replace(/ \S+$/gm, "")).toBe(before.replace(/ \S+$/gm, ""));
  expect(after.split("\n")).toEqual(
    expect.arrayContaining([
      'postern_review_duration_seconds_count{cluster="test",phase="validate",outcome="denied"} 2',
      'postern_handler_duration_seconds_bucket{cluster="test",handler="passing",le="+Inf"} 2',
      'postern_handler_duration_seconds_count{cluster="test",handler="closed"} 2',
      'postern_handler_outcomes_total{cluster="test",handler="a",outcome="denied"} 2',
      'postern_handler_outcomes_total{cluster="test",handler="open",outcome="failed-open"} 2',
    ]),
  );
});

test("facts have an age before any request, and an infinite one when missing", async () => {
  const handlers = [rule("a", { needs: { kinds: ["Service"] } })];
  const clusters = { test: { trustUrlToken: true } };
  const store = { get: async () => JSON.stringify({ syncedAt: Date.now() - 400_000, chunks: [] }) };
  const series = 'postern_facts_age_seconds{cluster="test",kind="services.v1"}';
  expect(await metered(handlers, { clusters, store }).scrape()).toContain(`${series} 400\n`);
  expect(await metered(handlers, { clusters }).scrape()).toContain(`${series} +Inf\n`);
});

test("every metric and outcome of Postern's that the alerts name exists", async () => {
  const app = metered(EVERY_KIND);
  await app.validate(pod());
  const text = await app.scrape();
  const alerts = readFileSync(new URL("../../../infra/alerts.yaml", import.meta.url), "utf8");
  for (const name of alerts.match(/postern_\w+/g)) expect(text).toContain(`# TYPE ${name} `);
  for (const label of alerts.match(/outcome="[^"]+"/g)) expect(text).toContain(label);
});

test("Analytics Engine is written within its limits, and its failure costs no answer", async () => {
  const name = "c".repeat(100);
  const handlers = Array.from({ length: 300 }, (_, index) => rule(`rule-${index}`));
  const app = testApp(handlers, { clusters: { [name]: {} } }, { measure: createAnalytics() });
  const points = [];
  await app.validate(pod(), { env: { POSTERN_METRICS: { writeDataPoint: (point) => points.push(point) } } });
  expect(points).toHaveLength(250);
  expect(points.slice(0, 2)).toMatchObject([
    { indexes: ["c".repeat(96)], blobs: ["review", name, "validate", "denied"] },
    { blobs: ["handler", name, "rule-0", "denied"] },
  ]);
  expect((await app.validate(pod(), { env: { POSTERN_METRICS: "no dataset" } })).allowed).toBe(false);
});

test("Analytics Engine gets the age of facts once a minute", async () => {
  const points = [];
  const work = [];
  const measure = createAnalytics();
  const env = { POSTERN_METRICS: { writeDataPoint: (point) => points.push(point) } };
  const keepAlive = (promise) => work.push(promise);
  const app = testApp(
    [rule("a", { needs: { kinds: ["Service"] } })],
    { clusters: { test: { trustUrlToken: true } } },
    { measure: (measurement) => measure(measurement, { bindings: env, keepAlive }) },
  );
  await app.validate(pod());
  await app.validate(pod());
  for (const promise of work) await promise;
  expect(points.filter(({ blobs }) => blobs[0] === "facts")).toMatchObject([
    { blobs: ["facts", "test", "services.v1", "missing"], doubles: [-1, 300] },
  ]);
});
