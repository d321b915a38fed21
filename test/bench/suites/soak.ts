// Writes through a real API server while the function, its facts store and a lookup server fail, on each runtime.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { waitFor } from "../../../infra/base/wait.ts";
import { freePort } from "../../../infra/tools/sandbox/ports.ts";
import { settle, startCluster } from "../../support/cluster.ts";
import { RUNTIMES, startFunction } from "../../support/function.ts";
import { configMap, namespace, pod } from "../../support/objects.ts";
import { createProject } from "../../support/project.ts";
import { figure, table } from "../report.ts";

const FULL_RUN = 50_000;
const WRITES = Number(process.env.SOAK_WRITES ?? FULL_RUN);
const SOAKED = process.env.SOAK_RUNTIME ? [process.env.SOAK_RUNTIME] : RUNTIMES;
const WRITERS = 24;
/** One write in this many is stored. It shares no factor with the number of cases. */
const STORED_EVERY = 101;
const MAX_GROWTH_MB = 3;
const LONGEST_RUN_MS = 900_000;

/** Resident memory follows how large V8 lets its heap get. What survives a collection shows a leak. */
const GAUGE = `process.on("SIGUSR2", async () => {
  for (let pass = 0; pass < 3; pass++) await new Promise((resolve) => setTimeout(resolve, 20, gc()));
  console.log(JSON.stringify({ memory: process.memoryUsage() }));
});`;

async function memoryOf(running) {
  const readings = () => running.output().match(/^\{"memory".*$/gm) ?? [];
  const count = readings().length;
  process.kill(running.daemon.pid, "SIGUSR2");
  const { heapUsed, external, rss } = JSON.parse(
    await waitFor(() => readings()[count], { timeoutMs: 10_000 }),
  ).memory;
  return { live: (heapUsed + external) / 2 ** 20, resident: rss / 2 ** 20 };
}

const configOf = ({ url, kubeconfig, teams, release }) => `
  import { defineConfig, mutator, validator } from "postern";
  import { noMutableTags } from "postern/handlers";
  const needs = { hosts: ["${teams}"], kinds: [{ kind: "Namespace", fields: ["metadata.labels"], maxAgeSeconds: 3600 }] };
  const teamOf = async ({ facts, namespace }) => (await facts.get("Namespace", namespace)).metadata.labels.team;
  const lookUp = ({ fetchJson }, name, options) => fetchJson("${teams}/{name}", { params: { name }, ...options });
  const pods = { kinds: ["Pod"] };
  export default defineConfig({
    url: "${url}",
    clusters: { soak: { kubeconfig: ${JSON.stringify(kubeconfig)}, caFile: "tls.crt" } },
    handlers: [
      mutator({ name: "open-team", match: pods, needs, async mutate({ metadata }, context) {
        const team = await teamOf(context);
        await lookUp(context, team, { cacheSeconds: 1 });
        metadata.labels = { ...metadata.labels, team };
      } }),
      mutator({ name: "open-stamp-${release}", match: pods, mutate({ metadata }) {
        metadata.annotations = { release: "${release}" };
      } }),
      mutator({ name: "open-broken", match: pods, mutate({ metadata }) {
        if (metadata.name.endsWith("0")) throw new Error("broken");
        if (metadata.name.endsWith("1")) metadata.labels = { "not a label": "!" };
      } }),
      validator({ name: "closed-network", match: { ...pods, namespaces: ["guarded"] },
        validate: ({ spec }) => (spec.hostNetwork${release > 1 ? " || spec.hostPID" : ""} ? [{ message: "no host network" }] : []) }),
      noMutableTags({ match: { namespaces: ["guarded"] } }),
      validator({ name: "closed-owner", match: { kinds: ["ConfigMap"] }, needs, async validate({ data }, context) {
        if (data.team !== (await teamOf(context))) return [{ message: "another team's namespace" }];
        return (await lookUp(context, data.owner)).active ? [] : [{ message: "the owner has left" }];
      } }),
    ],
    exceptions: [{ handler: "closed-network", namespace: "guarded", image: "cni.io/*", reason: "the network plugin" }],
  });`;

const guarded = { namespace: "guarded" };
const owned = (name, team, owner) => configMap(name, { metadata: guarded, data: { team, owner } });
const guardedPod = (name, rest = {}) => pod({ name, metadata: guarded, ...rest });
const onHost = { spec: { hostNetwork: true } };
/**
 * Nothing may ever refuse a valid pod: only fail-open handlers match one in the namespace "open", and the
 * validators of the others are screened. A valid ConfigMap needs lookups, and is refused while they fail.
 */
const CASES = [
  ["open", (name) => pod({ name, metadata: { namespace: "open" } })],
  ["valid", (name) => guardedPod(name)],
  ["valid", (name) => guardedPod(name, { ...onHost, image: "cni.io/agent:1" })],
  ["valid", (name) => owned(name, "blue", "present")],
  ["violating", (name) => guardedPod(name, onHost)],
  ["violating", (name) => guardedPod(name, { image: "nginx:latest" })],
  ["violating", (name) => owned(name, "red", "present")],
  ["violating", (name) => owned(name, "blue", "gone")],
];

async function startTeams(port) {
  const answers = {
    healthy: ({ url }, response) => response.end(JSON.stringify({ active: url !== "/gone" })),
    errors: (_, response) => response.writeHead(500).end('{"active":true}'),
    garbage: (_, response) => response.end("<html>"),
    resets: ({ socket }) => socket.destroy(),
    hangs: () => {},
  };
  const teams = { mode: "healthy", [Symbol.dispose]: () => server.close().closeAllConnections() };
  const server = createServer((request, response) => answers[teams.mode](request, response));
  await once(server.listen(port, "127.0.0.1"), "listening");
  return teams;
}

function createWriter(cluster) {
  const giveUpAt = performance.now() + LONGEST_RUN_MS;
  const writer = { sent: 0, phases: new Map(), faults: [], during };

  async function write(tally) {
    const number = writer.sent++;
    const [expected, build] = CASES[number % CASES.length];
    const object = build([expected, number].join("-"));
    const { admitted, message, body } = await cluster.create(object, { dryRun: number % STORED_EVERY > 0 });
    tally.writes++;
    if (expected === "violating") {
      if (admitted) tally.violations++;
    } else if (admitted) {
      tally.admitted++;
      if (body.metadata.labels?.team) tally.mutated++;
    } else if (object.kind === "Pod") {
      tally.wronglyRefused++;
      writer.faults.push(message);
    } else {
      tally.refused++;
      if (tally === writer.phases.get("healthy")) console.error(`write ${number}, while healthy: ${message}`);
    }
  }

  /** Keeps writing until `work` ends. */
  async function during(phase, work) {
    const empty = { writes: 0, admitted: 0, mutated: 0, refused: 0, violations: 0, wronglyRefused: 0 };
    const tally = writer.phases.get(phase) ?? writer.phases.set(phase, empty).get(phase);
    let done = false;
    const writers = Array.from({ length: WRITERS }, async () => {
      for (; !done; assert(performance.now() < giveUpAt, "the soak ran out of time")) await write(tally);
    });
    await Promise.all([work().finally(() => (done = true)), ...writers]);
  }
  return writer;
}

/** Miniflare does not say which process it has started. */
function pidOf({ daemon }) {
  const findChild = () => execFileSync("pgrep", ["-n", "-P", String(process.pid), "workerd"]);
  return daemon?.pid ?? Number(findChild());
}

export async function run() {
  for (const runtime of SOAKED) await soak(runtime);
}

async function soak(runtime) {
  // Only there can the heap be measured, and the facts store be taken away.
  const isNode = runtime === "node";
  const [port, teamsPort] = await Promise.all([freePort(), freePort()]);
  using teams = await startTeams(teamsPort);
  // The API server is the bottleneck, and spends much of its time collecting garbage.
  process.env.GOGC = "800";
  const cluster = await startCluster({ flags: ["--enable-priority-and-fairness=false"] });
  delete process.env.GOGC;
  await using _ = { [Symbol.asyncDispose]: cluster.stop };
  await cluster.given(namespace("open", { team: "red" }), namespace("guarded", { team: "blue" }));
  const where = { url: `https://127.0.0.1:${port}`, teams: `http://127.0.0.1:${teamsPort}` };
  const release = (number) => ({
    "postern.config.ts": configOf({ ...where, kubeconfig: cluster.kubeconfig, release: number }),
  });
  using project = await createProject({ ...release(1), "gauge.mjs": GAUGE });
  await project.must(["build"]);
  const options = isNode
    ? { env: { NODE_OPTIONS: "--expose-gc --import=./gauge.mjs" } }
    : { workerOptions: { kvNamespaces: ["POSTERN_FACTS"], resourcePersistencePath: project.path("kv") } };
  const start = () => startFunction(runtime, project, { port, ...options });
  let running = await start();
  // Miniflare always kills its process.
  const stop = (signal) => (isNode ? running.daemon.stop(signal) : running.stop());
  await using __ = { [Symbol.asyncDispose]: () => running.stop() };
  // With this on record, the next deploy tries only what has changed, and not the mutator that is meant to break.
  await project.must(["deploy", "--yes", "--settle=0", "--command", "true"]);
  await settle();

  const startedAt = performance.now();
  const writer = createWriter(cluster);
  const memory = [];
  async function healthy(count) {
    const until = writer.sent + count;
    await writer.during("healthy", () => waitFor(() => writer.sent >= until, { timeoutMs: LONGEST_RUN_MS }));
    if (!isNode) return [];
    const reading = { writes: writer.sent, ...(await memoryOf(running)) };
    console.error(
      `${writer.sent} writes, ${figure(reading.live)} MB live, ${figure(reading.resident)} MB resident`,
    );
    return [reading];
  }

  await healthy(WRITES * 0.02);
  for (let round = 0; round < 2; round++) {
    await writer.during("killed and restarted", async () => {
      await sleep(300);
      await stop("SIGKILL");
      await sleep(1500);
      running = await start();
    });
    await healthy(WRITES * 0.02);
  }
  await writer.during("redeployed", async () => {
    project.write(release(2));
    // The function is this process's child, so the roll-out command only asks for the restart and awaits it.
    const command = "touch roll; while [ -e roll ]; do sleep 0.1; done";
    const deployed = project.must(["deploy", "--yes", "--settle=1", "--watch=1", "--command", command]);
    await Promise.race([deployed, waitFor(() => existsSync(project.path("roll")), { timeoutMs: 60_000 })]);
    await stop("SIGTERM");
    running = await start();
    rmSync(project.path("roll"));
    await deployed;
  });

  // One process lives through all the rest, so that a leak has time to show.
  const store = project.path(".postern/facts");
  const lookupsFail = (modes, ms) => async () => {
    for (teams.mode of modes) await sleep(ms);
    teams.mode = "healthy";
  };
  const failures = {
    async "stopped (SIGSTOP)"() {
      const pid = pidOf(running);
      // Once within every timeout, and once past them all.
      for (const ms of [700, 5500]) {
        await sleep(300);
        process.kill(pid, "SIGSTOP");
        await sleep(ms);
        process.kill(pid, "SIGCONT");
      }
    },
    async "facts store fails"() {
      renameSync(store, `${store}.away`);
      await sleep(2000);
      writeFileSync(store, "not a folder");
      await sleep(2000);
      rmSync(store);
      renameSync(`${store}.away`, store);
    },
    "lookup server fails": lookupsFail(["errors", "garbage", "resets"], 1300),
    "lookup server hangs": lookupsFail(["hangs"], 5000),
  };
  memory.push(...(await healthy(WRITES * 0.2)));
  const steps = Object.entries(failures).filter(([phase]) => isNode || phase !== "facts store fails");
  for (const [index, [phase, fail]] of steps.entries()) {
    await writer.during(phase, fail);
    const count = Math.max(WRITES * 0.05, (WRITES - writer.sent) / (steps.length - index));
    memory.push(...(await healthy(count)));
  }

  const stored = await Promise.all(
    ["pods", "configmaps"].map((resource) => cluster.api.find(`/api/v1/namespaces/guarded/${resource}`)),
  );
  report(runtime, writer, memory, (performance.now() - startedAt) / 1000);
  check(
    writer,
    memory,
    stored.flatMap(({ items }) => items),
  );
}

function report(runtime, { sent, phases, faults }, memory, seconds) {
  table(
    `Soak on ${runtime}: ${figure(sent)} writes in ${figure(seconds)} s`,
    [
      "Phase",
      "Writes",
      "Valid, admitted",
      "Mutated",
      "Valid ConfigMaps, failed closed",
      "Violating, admitted",
      "Valid pods, refused",
    ],
    [...phases].map(([phase, tally]) => [phase, ...Object.values(tally).map((n) => n.toLocaleString("en"))]),
  );
  if (memory.length > 0)
    table(
      "Memory of the last process",
      ["After writes", "Live, MB", "Resident, MB"],
      memory.map(({ writes, live, resident }) => [writes, live, resident].map(figure)),
    );
  for (const message of faults.slice(0, 5)) console.log(message);
}

function check({ sent, phases }, memory, stored) {
  for (const [phase, { violations, wronglyRefused, refused }] of phases) {
    assert.equal(violations, 0, `${phase}: a violating object was admitted`);
    assert.equal(wronglyRefused, 0, `${phase}: a valid pod was refused`);
    if (phase !== "healthy") assert(refused > 0, `${phase}: the failure had no effect`);
  }
  const { writes, admitted, mutated, refused } = phases.get("healthy");
  // The failures take a fixed time, so they fill most of a short run.
  assert(
    sent >= WRITES && writes > (WRITES < FULL_RUN ? 0 : sent / 2),
    "too few writes met a healthy function",
  );
  assert(refused <= admitted / 1000 && mutated > admitted / 2, "the function did not recover");
  assert(
    stored.length > 0 && stored.every(({ metadata }) => metadata.name.startsWith("valid-")),
    "etcd holds a violation",
  );
  if (memory.length > 0) assert(memory.at(-1).live - memory[0].live < MAX_GROWTH_MB, "memory grew");
}
