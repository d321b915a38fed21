// A folder of policies that another engine reads too.

import { describe, expect, test } from "vitest";
import { admit } from "../../../infra/offline/testing.ts";
import { loadProject } from "../../../infra/project/project.ts";
import { reviewOf } from "../../support/app.ts";
import { startFunction } from "../../support/function.ts";
import { NO_LATEST, regoPolicy } from "../../support/gatekeeper.ts";
import { configMap, object, pod } from "../../support/objects.ts";
import { clusterPolicy, POD_RULE } from "../../support/policies.ts";
import { createProject } from "../../support/project.ts";

const match = { any: [{ resources: { kinds: ["Pod"] } }] };
const refuse = { name: "refuse", match, validate: { failureAction: "Enforce", deny: {} } };
const generate = { name: "make", match, generate: { kind: "ConfigMap" } };
const policy = (name, rules, spec = {}) =>
  object("kyverno.io/v1", "ClusterPolicy", name, { spec: { rules, ...spec } });
const tenants = (namespace, rules) => ({
  ...policy("own", rules),
  kind: "Policy",
  metadata: { name: "own", namespace },
});

function projectWith(documents, source = {}, rest = {}) {
  const config = {
    url: "https://localhost",
    clusters: { a: {} },
    policies: [{ path: "policies", ...source }],
    ...rest,
  };
  return createProject({
    "policies/all.yaml": documents.map((one) => JSON.stringify(one)).join("\n---\n"),
    "postern.config.ts": `export default ${JSON.stringify(config)};`,
  });
}

async function configOf(...args) {
  using project = await projectWith(...args);
  return (await loadProject(project.path("postern.config.ts"))).config;
}
const namesIn = async (...args) => (await configOf(...args)).handlers.map(({ name }) => name);

describe("exclude", () => {
  const folder = [
    policy("mixed", [refuse, generate]),
    object("kyverno.io/v2", "ClusterCleanupPolicy", "sweep"),
    policy("first", [generate, refuse], { applyRules: "One" }),
    tenants("a", [generate]),
    tenants("b", [{ ...refuse, name: "make" }]),
  ];

  test("the build prints the line to add, and with it the rest runs", async () => {
    const { message } = await configOf(folder).catch((error) => error);
    const exclude = JSON.parse(/\{ path: "policies", exclude: (.*) \}$/.exec(message)[1]);
    expect(exclude.toSorted()).toEqual(["a/own/make", "first", "mixed/make", "sweep"]);
    expect(await namesIn(folder, { exclude })).toEqual(["mixed/refuse", "b/own/make"]);
  });

  test("a policy takes its rules with it, and a template its constraints", async () => {
    const documents = [...folder.slice(0, 1), policy("kept", [refuse]), ...regoPolicy("NoLatest", NO_LATEST)];
    documents.at(-1).metadata.name = "pinned";
    expect(await namesIn(documents, { exclude: ["mixed", "nolatest"] })).toEqual(["kept/refuse"]);
  });

  test.each([
    ["mixed/mkae", 'no policy or rule there is named "mixed/mkae"; did you mean'],
    ["first/make", "exclude the whole policy"],
  ])("%s is a mistake", (name, message) =>
    expect(
      configOf([folder[0], policy("first", [generate, refuse], { applyRules: "One" })], { exclude: [name] }),
    ).rejects.toThrow(message),
  );
});

test("a cluster can keep each policy's own action while the others are in the shadow", async () => {
  const lenient = policy("lenient", [{ ...refuse, validate: { deny: {} } }]);
  const { handlers } = await configOf([policy("strict", [refuse]), lenient], {
    mode: { a: "own", default: "audit" },
  });
  expect(handlers.map(({ mode }) => mode)).toEqual([
    { a: "deny", default: "audit" },
    { a: "audit", default: "audit" },
  ]);
});

test("an exception that names a policy covers its rules, and nothing that only starts alike", async () => {
  const documents = [policy("shop", [refuse, { ...refuse, name: "again" }]), tenants("shop", [refuse])];
  using project = await projectWith(
    documents,
    {},
    { exceptions: [{ handler: "shop", namespace: "*", reason: "later" }] },
  );
  project.write({ "pod.json": pod({ metadata: { namespace: "shop" } }) });
  const [{ excused, violations }] = JSON.parse(
    (await project.run(["check", "pod.json", "-o", "json"])).stdout,
  );
  expect([excused, violations].map((some) => some.map(({ handler }) => handler))).toEqual([
    ["shop/refuse", "shop/again"],
    ["shop/own/refuse"],
  ]);
});

describe("a GlobalContextEntry", () => {
  const entry = (name, spec) => object("kyverno.io/v2", "GlobalContextEntry", name, { spec });
  const ENTRIES = [
    entry("teams", {
      kubernetesResource: { version: "v1", resource: "configmaps", namespace: "teams" },
      projections: [{ name: "names", jmesPath: "[].metadata.name" }],
    }),
    entry("listed", { apiCall: { urlPath: "/api/v1/namespaces/teams/configmaps" } }),
    entry("remote", {
      apiCall: { service: { url: "https://teams.example.com/all" }, refreshInterval: "1m" },
    }),
  ];
  const viaRule = (globalReference) =>
    clusterPolicy({
      match,
      context: [{ name: "known", globalReference }],
      validate: {
        failureAction: "Enforce",
        deny: {
          conditions: [
            { key: "{{ request.object.metadata.name }}", operator: "AnyNotIn", value: "{{ known }}" },
          ],
        },
      },
    });
  const viaCel = (names) =>
    object("policies.kyverno.io/v1", "ValidatingPolicy", "policy", {
      spec: {
        matchConstraints: { resourceRules: [POD_RULE] },
        validations: [{ expression: `object.metadata.name in ${names}` }],
      },
    });
  const world = {
    facts: [
      configMap("shop", { metadata: { namespace: "teams" } }),
      configMap("other", { metadata: { namespace: "elsewhere" } }),
    ],
    http: { "https://teams.example.com/all": { body: { teams: ["shop"] } } },
  };

  test.each([
    ["objects", viaRule({ name: "teams", jmesPath: "[].metadata.name" })],
    ["a projection", viaRule({ name: "teams.names" })],
    ["a urlPath", viaRule({ name: "listed", jmesPath: "items[].metadata.name" })],
    ["a service", viaRule({ name: "remote", jmesPath: "teams" })],
    ["a name in a variable", viaRule({ name: "{{ 'teams' }}.names" })],
    ["objects, in CEL", viaCel("globalContext.Get('teams').map(one, one.metadata.name)")],
    ["a projection, in CEL", viaCel("globalContext.get('teams', 'names')")],
    ["a service, in CEL", viaCel("globalContext.get('remote', '').teams")],
  ])("gives %s", async (_, document) => {
    using project = await projectWith([...ENTRIES, document]);
    const config = { url: "https://localhost", clusters: { a: {} }, policies: [project.path("policies")] };
    const [known, unknown] = await Promise.all(
      ["shop", "other"].map((name) => admit(config, pod({ name }), world)),
    );
    expect([known.allowed, unknown.violations.length, unknown.errors]).toEqual([true, 1, []]);
  });

  test.each([
    [viaRule({ name: "teams", jmesPath: "[].metadata.name" }), { resources: [configMap("shop")] }],
    [
      viaCel("globalContext.get('teams', 'names')"),
      { data: { all: [{ id: "shop" }] }, fieldPath: "all", projections: [{ name: "names", path: "[].id" }] },
    ],
  ])("can be given by a suite (%#)", async (document, given) => {
    using project = await createProject({
      "policy.json": document,
      "pods.json": { apiVersion: "v1", kind: "List", items: [pod({ name: "shop" }), pod({ name: "other" })] },
      "kyverno-test.yaml": {
        policies: ["policy.json"],
        resources: ["pods.json"],
        globalContextEntries: [{ name: "teams", ...given }],
        results: Object.entries({ shop: "pass", other: "fail" }).map(([name, result]) => ({
          policy: "policy",
          kind: "Pod",
          resources: [name],
          result,
        })),
      },
    });
    const { code, stdout, stderr } = await project.run(["test"]);
    expect([code, stdout + stderr]).toEqual([0, expect.stringContaining("2 passed")]);
  });

  test("that is not among the files stops the build", () =>
    expect(configOf([viaRule({ name: "teams" })])).rejects.toThrow(
      "put the GlobalContextEntry teams among the policy files",
    ));

  test("is in the built function, where missing facts refuse", async () => {
    using project = await projectWith([...ENTRIES, viaCel("globalContext.get('teams', 'names')")]);
    await project.must(["build"]);
    await using running = await startFunction("node", project);
    const path = new URL((await project.manifests())[1].webhooks[0].clientConfig.url).pathname;
    const { response } = await running.http.call({ method: "POST", path, body: reviewOf(pod()) });
    expect(response.status.message).toContain("the ConfigMap facts have not been synced");
  });
});
