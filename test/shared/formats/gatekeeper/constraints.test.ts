import { existsSync, readFileSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { toYamlStream } from "../../../../infra/base/yaml/write.ts";
import { testApp } from "../../../support/app.ts";
import { constraint, NO_LATEST, PODS, regoPolicy, template } from "../../../support/gatekeeper.ts";
import { object, pod } from "../../../support/objects.ts";
import { handlersFrom, readPolicies } from "../../../support/policies.ts";
import { createProject, execute } from "../../../support/project.ts";

const appOf = (...documents) => testApp(handlersFrom(documents.flat()));
const latest = (metadata = {}) => pod({ image: "nginx:latest", metadata });
const CEL = template(
  "Cel",
  {
    rego: "this is never compiled",
    code: [
      {
        engine: "K8sNativeValidation",
        source: {
          validations: [
            { expression: "variables.anyObject.metadata.name != variables.params.name", message: "taken" },
          ],
        },
      },
    ],
  },
  {
    type: "object",
    properties: { name: { type: "string", default: "web" }, size: { type: "integer", minimum: 1 } },
  },
);

test("deny refuses, warn warns and dryrun is silent", async () => {
  const scoped = [
    { action: "deny", enforcementPoints: [{ name: "audit.gatekeeper.sh" }] },
    { action: "warn", enforcementPoints: [{ name: "validation.gatekeeper.sh" }] },
  ];
  const app = appOf(
    regoPolicy("Tag", NO_LATEST),
    constraint("Tag", { enforcementAction: "dryrun" }, "quiet"),
    constraint("Tag", { enforcementAction: "scoped", scopedEnforcementActions: scoped }, "scoped"),
  );
  expect(await app.validate(latest())).toMatchObject({
    message: "tag: web uses nginx:latest",
    warnings: ["scoped: web uses nginx:latest"],
  });
  expect((await app.validate(pod({ metadata: { annotations: { note: "größe 🙂" } } }))).allowed).toBe(true);
});

test("match and Config narrow both the function and the webhook", async () => {
  const config = object("config.gatekeeper.sh/v1alpha1", "Config", "config", {
    spec: { match: [{ processes: ["webhook"], excludedNamespaces: ["team-ops"] }] },
  });
  const match = { ...PODS, name: "web*", namespaces: ["team-*"], excludedNamespaces: ["*-lab"] };
  const handlers = handlersFrom([config, ...regoPolicy("Tag", NO_LATEST, { match })]);
  const allowed = async (metadata) => (await testApp(handlers).validate(latest(metadata))).allowed;
  expect(await allowed({ namespace: "team-a" })).toBe(false);
  expect(await allowed({ namespace: "team-a", name: undefined, generateName: "web-" })).toBe(false);
  expect(await allowed({ namespace: "team-a", name: "db" })).toBe(true);
  for (const namespace of ["other", "team-lab", "team-ops"]) expect(await allowed({ namespace })).toBe(true);
  expect(handlers[0].match.excludeNamespaces).toEqual(["team-ops"]);
  expect(handlers[0].match.conditions).toHaveLength(2);
  expect(handlers[0].rules.flatMap(({ resources }) => resources)).toEqual([
    "pods",
    "pods/ephemeralcontainers",
    "pods/resize",
  ]);
});

test("CEL is preferred, and parameters are defaulted and checked", async () => {
  expect((await appOf(CEL, constraint("Cel", { parameters: {} })).validate(pod())).message).toBe(
    "cel: taken",
  );
  expect(readPolicies([CEL, constraint("Cel", { parameters: { size: 0, name: 3 } })]).diagnostics).toEqual([
    expect.stringContaining("spec.parameters.size: must be at least 1"),
    expect.stringContaining("spec.parameters.name: must be of type string, not integer"),
  ]);
});

test("templates of both Rego versions keep their own libs", async () => {
  const old = {
    rego: 'package p\nimport data.lib.x\nviolation[{"msg": x.word}] { true }',
    libs: ['package lib.x\nword = "old"'],
  };
  const source = {
    version: "v1",
    rego: 'package p\nviolation contains {"msg": data.lib.x.word} if true',
    libs: ['package lib.x\nword := "new"'],
  };
  const app = appOf(
    template("A", old),
    template("B", { code: [{ engine: "Rego", source }] }),
    constraint("A"),
    constraint("B"),
  );
  expect((await app.validate(pod())).message).toMatch(/a: old[^]*b: new/);
});

test("the host's built-ins answer as opa's do", async () => {
  const calls = [
    'sprintf("%v %v %v %5.2f %03d %q %d", [{"b", "a"}, {"k": [1, null]}, set(), 1.5, 7, "x", "y"])',
    'regex.replace("a-b", "(a)-", "${1}+")',
    'regex.match("(?i)^A", "ab")',
    'regex.split(",+", "a,,b,")',
    'regex.find_n("[0-9]", "1a2b3", 2)',
    'units.parse_bytes("1.5KiB")',
    'units.parse("500m") == 0.5',
    'semver.compare("1.0.0-rc.2", "1.0.0-rc.10")',
    'time.parse_duration_ns("1h30m")',
    'time.parse_rfc3339_ns("2020-01-01T00:00:00.000000001Z")',
    'object.subset({"a": {"b": 1, "c": 2}}, {"a": {"b": 1}})',
    'strings.any_prefix_match("abc", {"x", "ab"})',
  ];
  const expression = `sprintf("%v", [[${calls.join(", ")}]])`;
  using project = await createProject();
  const { stdout } = await execute("opa", ["eval", "-f", "raw", expression], { cwd: project.root });
  expect((await appOf(regoPolicy("A", `msg := ${expression}`)).validate(pod())).message).toBe(
    `a: ${stdout.trim()}`,
  );
});

test.each([
  ['msg := http.send({"method": "get", "url": "x"}).body', "the built-in http.send is not supported"],
  ['msg := external_data({"provider": "p", "keys": []})', "external_data is not supported"],
  ["msg := nothing", "var nothing is unsafe"],
  ["msg := data.other", "not data.other"],
])("%s stops the build at its line, and spares other templates", (body, message) => {
  const text = toYamlStream([...regoPolicy("Bad", body), ...regoPolicy("Tag", NO_LATEST)]);
  const line = text.split("\n").findIndex((one) => one.includes(body)) + 1;
  const { diagnostics, policies } = readPolicies(text);
  expect(diagnostics).toContainEqual(expect.stringMatching(`^policy.yaml:${line}:.*${message}`));
  expect(policies.map(({ policy }) => policy.name)).toEqual(["tag"]);
});

test.each([
  "r := input.review\nmsg := r.object.metadata.name",
  'msg := input["review"].object.metadata.name',
  'msg := object.get(input, ["review", "name"], "")',
  "input.review.object.spec.containers\nmsg := input.review.object[_].name",
])("a review is not cut below what %j reads", async (body) => {
  expect((await appOf(regoPolicy("A", body)).validate(pod())).message).toBe("a: web");
});

test("running out of memory fails one request only", async () => {
  const app = appOf(
    regoPolicy("Big", 'n := to_number(input.review.name)\ncount(numbers.range(1, n)) > 5\nmsg := "many"'),
  );
  expect((await app.validate(pod({ name: "9000000" }))).message).toContain("64 MiB");
  expect((await app.validate(pod({ name: "2" }))).allowed).toBe(true);
});

test("a review is written out once, however many evaluations are cut short", async () => {
  const body =
    "count(numbers.range(1, to_number(input.review.name))) > 5\nmsg := input.review.object.metadata.name";
  const more = ["second", "third"].map((name) => constraint("Big", {}, name));
  const app = appOf(regoPolicy("Big", body), more);
  using stringify = vi.spyOn(JSON, "stringify");
  expect((await app.validate(pod({ name: "9000000" }))).message).toMatch(/big: .*second: .*third: /s);
  const forRego = stringify.mock.calls.filter(([value]) => value?.name === "9000000" && value.object);
  expect(forRego).toHaveLength(1);
});

test("loading a large review again after each failure is paid for", async () => {
  const conflict = "msg := f(input.review.object.spec.containers[0].image)\n}\nf(x) = x\nf(x) = 1 {\ntrue";
  const more = Array.from({ length: 11 }, (_, at) => constraint("Broken", {}, `more-${at}`));
  const app = appOf(regoPolicy("Broken", conflict), more);
  expect((await app.validate(pod())).message).not.toContain("budget");
  expect((await app.validate(pod({ image: "a".repeat(1_000_000) }))).message).toContain("budget");
});

const TWIN = 'data.inventory.namespace[ns].v1.Pod[input.review.name]\nmsg := sprintf("also in %v", [ns])';
const CONFIG =
  'export default { url: "https://example.com", clusters: { a: { trustUrlToken: true } }, policies: ["policy.yaml"] };';

test("data.inventory holds the synced kinds", async () => {
  expect(readPolicies(regoPolicy("Twin", TWIN)).diagnostics).toEqual([
    expect.stringContaining("nothing is synced"),
  ]);
  const set = object("syncset.gatekeeper.sh/v1alpha1", "SyncSet", "pods", {
    spec: { gvks: [{ version: "v1", kind: "Pod" }] },
  });
  using project = await createProject({
    "postern.config.ts": CONFIG,
    "policy.yaml": toYamlStream([set, ...regoPolicy("Twin", TWIN)]),
    "pod.json": pod(),
    "facts.json": pod({ metadata: { namespace: "other" } }),
  });
  const { stdout, stderr } = await project.run(["check", "pod.json", "--facts", "facts.json"]);
  expect(stdout + stderr).toContain("also in other");
});

test("postern test runs a gator suite", async () => {
  const cases = [
    { name: "alone", object: "pod.json", assertions: [{ violations: "no" }] },
    {
      name: "twin",
      object: "pod.json",
      inventory: ["twin.json"],
      assertions: [{ violations: 1, message: "in o.her" }],
    },
    { name: "wrong", object: "pod.json", assertions: [{}] },
    { name: "later", skip: true },
  ];
  const [first, second] = regoPolicy("Twin", TWIN);
  const tests = [{ name: "twins", template: "template.json", constraint: "constraint.json", cases }];
  using project = await createProject({
    "suite.yaml": toYamlStream([{ apiVersion: "test.gatekeeper.sh/v1alpha1", kind: "Suite", tests }]),
    "template.json": first,
    "constraint.json": second,
    "pod.json": pod(),
    "twin.json": pod({ metadata: { namespace: "other" } }),
  });
  expect(await project.run(["test"])).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("2 passed, 1 failed, 1 skipped"),
  });
});

test("a project bundles Rego's host only while it has Rego", async () => {
  using project = await createProject({ "postern.config.ts": CONFIG });
  const built = async (documents) => {
    project.write({ "policy.yaml": toYamlStream(documents) });
    await project.must(["build"]);
    const code = readFileSync(project.path(".postern/worker.js"), "utf8");
    return [
      existsSync(project.path(".postern/rego.wasm")),
      code.includes("opa_malloc"),
      code.includes("no such key"),
    ];
  };
  expect(await built(regoPolicy("Tag", NO_LATEST))).toEqual([true, true, false]);
  expect(await built([CEL, constraint("Cel")])).toEqual([false, false, true]);
});
