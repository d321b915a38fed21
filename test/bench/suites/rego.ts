import assert from "node:assert/strict";
import { requireProgram } from "../../../infra/base/programs.ts";
import { toYamlStream } from "../../../infra/base/yaml/write.ts";
import { freePort } from "../../../infra/tools/sandbox/ports.ts";
import { reviewOf } from "../../support/app.ts";
import { appWithStore } from "../../support/facts.ts";
import { startFunction } from "../../support/function.ts";
import { regoPolicy } from "../../support/gatekeeper.ts";
import { hostsOf, ingress, storedIngresses, UNIQUE_HOSTS } from "../../support/ingress-hosts.ts";
import { handlersFrom } from "../../support/policies.ts";
import { createProject } from "../../support/project.ts";
import { checkVerdict } from "../against-floor.ts";
import { askOnce, compareCpu, encodeRequest } from "../load.ts";
import { figure, ratio, table } from "../report.ts";
import { buildProject, configSource, RUNTIMES, startProgram, startServer } from "../servers.ts";
import { capturedReviews, LARGE, SMALL } from "../workloads.ts";

const SPEC = "input.review.object.spec";
const container = (test) =>
  `c := ${SPEC}.containers[_]\n${test}\nmsg := sprintf("container %v is refused", [c.name])`;

const CHECKS = [
  { body: `${SPEC}.hostPID\nmsg := "hostPID is not allowed"` },
  { body: `v := ${SPEC}.volumes[_]\nv.hostPath\nmsg := sprintf("volume %v is a hostPath", [v.name])` },
  {
    body: `have := {k | input.review.object.metadata.labels[k]}\nfound := have & {k | k := input.parameters.labels[_]}\ncount(found) > 0\nmsg := sprintf("reserved labels: %v", [found])`,
    parameters: { labels: ["reserved", "internal"] },
  },
  { body: container("c.securityContext.privileged") },
  { body: container('endswith(c.image, ":latest")') },
  {
    body: container("strings.any_prefix_match(c.image, input.parameters.repos)"),
    parameters: { repos: ["old.example.com/", "test.example.com/"] },
  },
  { body: container("c.ports[_].hostPort < input.parameters.min"), parameters: { min: 1024 } },
  {
    body: container("c.securityContext.capabilities.add[_] == input.parameters.banned[_]"),
    parameters: { banned: ["SYS_ADMIN", "NET_RAW"] },
  },
  { body: container("c.env[_].name == input.parameters.names[_]"), parameters: { names: ["LD_PRELOAD"] } },
  { body: container('not regex.match("^[a-z][-a-z0-9]*$", c.name)') },
];

/** The same modules, behind one query that gives each its parameters. */
function opaFiles(policies) {
  const modules = policies.map(([{ spec }], index) => [
    `opa/t${index}.rego`,
    spec.targets[0].rego.replace("package p", `package t${index}`),
  ]);
  const rules = CHECKS.map(
    ({ parameters = {} }, index) =>
      `deny[v.msg] { review := input.request; data.t${index}.violation[v] with input as {"review": review, "parameters": ${JSON.stringify(parameters)}} }`,
  );
  return { ...Object.fromEntries(modules), "opa/main.rego": `package main\n${rules.join("\n")}` };
}

export async function run() {
  const reviews = await capturedReviews();
  const policies = CHECKS.map(({ body, parameters }, index) =>
    regoPolicy(`Check${index}`, body, { parameters }),
  );
  const project = await buildProject(
    configSource("", { fields: 'clusters: { bench: {} }, policies: ["policy.yaml"]' }),
    {
      "policy.yaml": toYamlStream(policies.flat()),
      ...opaFiles(policies),
    },
  );
  const port = await freePort();
  const flags = ["--v0-compatible", "--skip-version-check", "--log-level=error", `--addr=127.0.0.1:${port}`];
  const tls = ["--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key"];
  await using opa = await startProgram(
    requireProgram("opa"),
    ["run", "--server", ...flags, ...tls, "opa"],
    project,
    port,
  );
  const servers = await Promise.all(RUNTIMES.map((runtime) => startServer(runtime, project)));

  const rows = [];
  for (const workload of [SMALL, LARGE]) {
    const good = reviews[workload];
    const review = JSON.parse(good);
    review.request.object.spec.hostPID = true;
    const toOpa = (body) => encodeRequest("/v0/data/main/deny", body);
    const toPostern = (body) => encodeRequest(project.paths.validate, body);
    assert.deepEqual(await askOnce(opa, toOpa(good)), []);
    assert.equal((await askOnce(opa, toOpa(JSON.stringify(review)))).length, 1);
    for (const server of servers) {
      await checkVerdict(server, toPostern(good), { phase: "validate" });
      await checkVerdict(server, toPostern(JSON.stringify(review)), { phase: "validate", allowed: false });
    }
    const [base, ...cpus] = await compareCpu([
      { server: opa, requests: [toOpa(good)] },
      ...servers.map((server) => ({ server, requests: [toPostern(good)] })),
    ]);
    rows.push(
      ...cpus.map((cpu, index) => [RUNTIMES[index], workload, figure(cpu), figure(base), ratio(cpu, base)]),
    );
  }
  await Promise.all(servers.map(({ stop }) => stop()));
  table(
    "Ten Rego constraints, beside an OPA server",
    ["Runtime", "Review", "CPU µs", "OPA µs", "× OPA"],
    rows,
  );
  await measureInventory();
}

async function measureInventory() {
  const config = configSource("", {
    fields: 'clusters: { test: { trustUrlToken: true } }, policies: ["policy.yaml"]',
  });
  using project = await createProject({
    "postern.config.ts": config,
    "policy.yaml": toYamlStream(UNIQUE_HOSTS),
  });
  await project.must(["build"]);
  const local = appWithStore(handlersFrom(UNIQUE_HOSTS));
  const path = `${new URL(await local.urlOf("validate")).pathname}?timeout=30s`;
  const body = reviewOf(ingress("shop", "new", [...hostsOf("new", 19), "h0.app-7.example.com"]));
  const rows = [];
  for (const runtime of RUNTIMES) {
    await using running = await startFunction(runtime, project, {
      flags: [`--facts-dir=${project.path("facts")}`],
      workerOptions: { kvNamespaces: ["POSTERN_FACTS"] },
    });
    await local.sync(storedIngresses(10_000), { http: running.http });
    const times = [];
    for (let run = 0; run < 6; run++) {
      const startedAt = performance.now();
      const { response } = await running.http.call({ method: "POST", path, body });
      times.push(performance.now() - startedAt);
      assert.match(response.status.message, /belongs to team-7/);
    }
    rows.push([runtime, figure(times[0]), figure(Math.min(...times))]);
  }
  table(
    "20 hosts joined with 10,000 stored Ingresses",
    ["Runtime", "First review, ms", "Quickest, ms"],
    rows,
  );
}
