// Both contenders run under AWS's own runtime client, which parses the event and sends the result.

import assert from "node:assert/strict";
import { bundle } from "../../../infra/project/bundle.ts";
import { eventFor, startInstance } from "../../support/lambda.ts";
import { createProject, SECRET } from "../../support/project.ts";
import { cpuOf, interleave } from "../load.ts";
import { figure, ratio, table } from "../report.ts";
import { buildProject, configSource } from "../servers.ts";
import { capturedReviews, LARGE, SMALL } from "../workloads.ts";
import { FIRST_DEPLOYMENT } from "./core.ts";

/** As on the other hosts, a Hono app that parses the body and allows. */
const HONO = `
import { handle } from "@hono/aws-lambda";
import { Hono } from "hono";
const app = new Hono();
app.post("*", async (c) => {
  const { request } = await c.req.json();
  return c.json({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", response: { uid: request.uid, allowed: true } });
});
export const handler = handle(app);`;

/** The same, with no framework. */
const BARE = `
export const handler = async ({ body }) => ({
  statusCode: 200,
  headers: { "content-type": "application/json" },
  body: JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", response: { uid: JSON.parse(body).request.uid, allowed: true } }),
});`;

async function buildFloor(source) {
  const project = await createProject();
  process.once("exit", project.remove);
  project.write({ ".postern/lambda/index.mjs": (await bundle(project.root, source, "node")).code });
  return { ...project, paths: { mutate: "/", validate: "/" } };
}

function start({ project, env }) {
  return startInstance(
    project.path(".postern/lambda"),
    { POSTERN_SECRET: SECRET, ...env },
    project.path("log"),
  );
}

function eventOf({ project, phase = "validate" }, review) {
  const headers = { host: "abc.lambda-url.eu-west-1.on.aws", "content-type": "application/json" };
  return eventFor(
    { method: "POST", url: `${project.paths[phase]}?timeout=5s`, headers },
    Buffer.from(review),
  );
}

async function coldStartMs(contender, event) {
  const startedAt = performance.now();
  await using instance = await start(contender);
  const { response } = JSON.parse(JSON.parse(await instance.invoke(event)).body);
  const ms = performance.now() - startedAt;
  assert.deepEqual([response.allowed, "patch" in response], [true, contender.phase === "mutate"]);
  return ms;
}

async function cpuPerRequest({ daemon, invoke }, event, ms) {
  const [before, end] = [cpuOf(daemon.pid), performance.now() + ms];
  let count = 0;
  for (; performance.now() < end; count++) await invoke(event);
  return (cpuOf(daemon.pid) - before) / count;
}

export async function run() {
  const reviews = await capturedReviews();
  const config = configSource(FIRST_DEPLOYMENT).replace(
    'url: "https://127.0.0.1"',
    'endpoints: { main: { url: "https://127.0.0.1", host: "lambda" } }',
  );
  const project = await buildProject(config);
  const contenders = [
    { label: "Floor", project: await buildFloor(HONO) },
    { label: "Floor without Hono", project: await buildFloor(BARE) },
    { label: "Built-in validators", project },
    { label: "Built-in validators, with metrics", project, env: { POSTERN_METRICS: "Postern" } },
    { label: "Built-in mutators, patching", project, phase: "mutate" },
  ];
  const report = (title, unit, values) =>
    table(
      title,
      ["Function", unit, "× floor", "× floor without Hono"],
      contenders.map(({ label }, at) => [
        label,
        figure(values[at]),
        ratio(values[at], values[0]),
        ratio(values[at], values[1]),
      ]),
    );

  const starts = contenders.map((one) => () => coldStartMs(one, eventOf(one, reviews[SMALL])));
  report("New process to first answer", "ms", await interleave(starts, 15));

  const instances = await Promise.all(contenders.map(start));
  for (const workload of [SMALL, LARGE]) {
    const events = contenders.map((one) => eventOf(one, reviews[workload]));
    for (const [at, instance] of instances.entries())
      await cpuPerRequest(instance, events[at], workload === SMALL ? 5000 : 1000);
    const rounds = instances.map((instance, at) => () => cpuPerRequest(instance, events[at], 100));
    report(`CPU a request: ${workload}`, "µs", await interleave(rounds, 21));
  }
  await Promise.all(instances.map(({ daemon }) => daemon.stop()));
}
