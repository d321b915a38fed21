import * as fc from "fast-check";
import jsonPatch from "fast-json-patch";
import { noMutableTags } from "postern/handlers";
import { describe, expect, test } from "vitest";
import { generateConfigurations } from "../../../../infra/manifests/generate.ts";
import { NOWHERE } from "../../../../infra/manifests/webhooks.ts";
import { admit } from "../../../../infra/offline/testing.ts";
import { diff } from "../../../../shared/values/diff.ts";
import { applyPatch } from "../../../../shared/values/json-patch.ts";
import { configOf, testApp } from "../../../support/app.ts";
import { appWithFacts } from "../../../support/facts.ts";
import { configMap, deployment, namespace, object, pod } from "../../../support/objects.ts";
import { admissionPolicy, handlersFrom, POD_RULE, readPolicies } from "../../../support/policies.ts";

const validating = (expression, rest = {}) =>
  admissionPolicy("rule", { validations: [{ expression, message: "no" }], ...rest });
const kyverno = (spec, kind = "ValidatingPolicy", metadata = {}) =>
  object("policies.kyverno.io/v1", kind, "rule", {
    metadata,
    spec: { matchConstraints: { resourceRules: [POD_RULE] }, ...spec },
  });

describe("the build stops", () => {
  const file = (expression) => `apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: { name: rule }
spec:
  matchConstraints: { resourceRules: [${JSON.stringify(POD_RULE)}] }
  validations:
    - expression: ${expression}`;

  test.each([
    ["object.spec.a == == 1", '7:36: rule: expected a value, found "=="'],
    [">-\n        true &&\n        objcet.spec", "9:9: rule: undeclared reference to 'objcet'"],
    ["\"'a'.startWith('b')\"", "7:24: rule: undeclared reference to 'startWith'"],
    ["variables.later", '7:19: rule: no variable "later" is defined before this'],
    ["true && authorizer.path('/').check('get').allowed()", "7:27: rule: authorizer is not supported"],
    ["generator.Apply('a', [])", "7:19: rule: generator.Apply is not supported"],
    ["\"'a'.matches('(?=b)')\"", "7:24: rule: error parsing regexp"],
    ["http.Get(object.metadata.name).ok", "7:19: rule: the host of a lookup is not spelled out"],
  ])("at %j, with its place", (expression, remark) => {
    const { policies, diagnostics } = readPolicies(file(expression));
    expect(diagnostics).toEqual([expect.stringContaining(`policy.yaml:${remark}`)]);
    expect(policies.filter(({ isServed }) => isServed)).toEqual([]);
  });

  test.each([
    [[kyverno({}, "GeneratingPolicy")], "generating resources is not supported"],
    [[kyverno({}, "ValidatingPolicyy")], 'has no kind "ValidatingPolicyy"'],
    [[kyverno({ validation: [] })], "spec.validation: unknown key"],
    [
      [kyverno({ mutations: [], evaluation: { mutateExisting: { enabled: true } } }, "MutatingPolicy")],
      "changing existing objects is not supported",
    ],
    [validating("true").slice(1), 'no ValidatingAdmissionPolicy named "rule"'],
    [validating("true").slice(0, 1), "it has no binding, so it enforces nothing"],
  ])("or says so, rather than leave a policy unenforced in silence (%#)", (documents, remark) => {
    expect(readPolicies(documents)).toEqual({
      policies: [],
      diagnostics: expect.arrayContaining([expect.stringContaining(remark)]),
    });
  });
});

test("a runaway expression is a handler error that || cannot absorb", async () => {
  const app = testApp(
    handlersFrom(validating("lists.range(3000).all(a, lists.range(3000).all(b, a + b >= 0)) || true")),
  );
  expect((await app.validate(pod())).message).toBe(
    "rule: failed: the review passed its budget of 10000000 steps",
  );
});

test("inherited names are not fields", async () => {
  const absent = ["constructor", "__proto__", "length", "toString", "value"].map(
    (name) =>
      `!has(object.spec.${name}) && !has(object.spec.containers.${name}) && !('${name}' in object.spec)`,
  );
  expect((await testApp(handlersFrom(validating(absent.join(" && ")))).validate(pod())).allowed).toBe(true);
});

test("a namespace's name needs no facts, and one that is too new says so", async () => {
  expect(handlersFrom(validating("namespaceObject.metadata.name == 'a'"))[0].needs).toBeUndefined();
  const app = await appWithFacts(handlersFrom(validating("has(namespaceObject.metadata.labels.ok)")), [
    namespace("default", { ok: "yes" }),
  ]);
  expect((await app.validate(pod())).allowed).toBe(true);
  expect((await app.validate(pod({ metadata: { namespace: "new" } }), { timeout: 0.4 })).message).toContain(
    "the namespace is not synced yet",
  );
});

test("params among the policy files are built in, and audit annotations are answered", async () => {
  const spec = {
    paramKind: { apiVersion: "v1", kind: "ConfigMap" },
    validations: [{ expression: "object.metadata.name == params.data.name" }],
    auditAnnotations: [{ key: "wanted", valueExpression: "string(params.data.name)" }],
  };
  const handlers = handlersFrom([
    ...admissionPolicy("rule", spec, { paramRef: { name: "settings", namespace: "policies" } }),
    configMap("settings", { data: { name: "api" } }),
  ]);
  expect(await testApp(handlers).validate(pod())).toMatchObject({
    message: "rule: failed expression: object.metadata.name == params.data.name",
    auditAnnotations: { "rule.wanted": "api" },
  });
});

test("a policy that states no failure policy gets the table's, and one that must run once is not reinvoked", () => {
  const mutations = [{ patchType: "JSONPatch", jsonPatch: { expression: "[]" } }];
  const config = configOf(handlersFrom([kyverno({ mutations }, "MutatingPolicy")]));
  const [{ webhooks }] = generateConfigurations(config, { name: "test", labels: {} }, NOWHERE);
  expect(
    webhooks.map(({ failurePolicy, reinvocationPolicy, rules }) => [
      failurePolicy,
      reinvocationPolicy,
      rules.flatMap(({ resources }) => resources).length,
    ]),
  ).toEqual([["Ignore", "Never", 7]]);
});

describe("Kyverno's policies", () => {
  const noLatest = {
    validations: [
      {
        expression:
          "object.spec.containers.all(c, image(c.image).tag() != 'latest' || c.image in exceptions.allowedImages)",
        message: "no",
      },
    ],
  };
  const allowed = async (documents, one) => (await testApp(handlersFrom(documents)).validate(one)).allowed;
  const exception = (spec) =>
    object("policies.kyverno.io/v1", "PolicyException", "e", {
      spec: { policyRefs: [{ name: "rule", kind: "ValidatingPolicy" }], ...spec },
    });

  test("extend to workloads, unless told not to", async () => {
    const latest = deployment({ image: "nginx" });
    expect(await allowed([kyverno(noLatest)], latest)).toBe(false);
    expect(
      await allowed([kyverno({ ...noLatest, autogen: { podControllers: { controllers: [] } } })], latest),
    ).toBe(true);
  });

  test("edit a workload's template, but not an owned ReplicaSet's", async () => {
    const mutations = [
      {
        patchType: "ApplyConfiguration",
        applyConfiguration: { expression: "Object{metadata: Object.metadata{labels: {'a': 'b'}}}" },
      },
    ];
    const app = testApp(handlersFrom([kyverno({ mutations }, "MutatingPolicy")]));
    expect((await app.mutate(deployment())).patch).toEqual([
      { op: "add", path: "/spec/template/metadata/labels/a", value: "b" },
    ]);
    expect(
      (
        await app.mutate({
          ...deployment({ metadata: { ownerReferences: [{ controller: true }] } }),
          kind: "ReplicaSet",
        })
      ).patch,
    ).toEqual([]);
  });

  test("honour exceptions until they expire, and keep to their own namespace", async () => {
    const latest = pod({ image: "nginx" });
    const named = { matchConditions: [{ name: "a", expression: "object.metadata.name == 'web'" }] };
    const withException = (spec) => allowed([kyverno(noLatest), exception(spec)], latest);
    expect(
      await Promise.all(
        [
          named,
          { images: ["nginx"] },
          { images: ["redis"] },
          { ...named, expiresAt: "2020-01-01T00:00:00Z" },
        ].map(withException),
      ),
    ).toEqual([true, true, false, false]);
    expect(
      await allowed([kyverno(noLatest, "NamespacedValidatingPolicy", { namespace: "other" })], latest),
    ).toBe(true);
  });

  test("look up what they name, and declare it", async () => {
    const variables = [{ name: "url", expression: "'https://teams.test/v1/' + object.metadata.name" }];
    expect(
      handlersFrom([kyverno({ variables, validations: [{ expression: "http.Get(variables.url).ok" }] })])[0]
        .needs.hosts,
    ).toEqual(["https://teams.test"]);
    const expression =
      "resource.Get('v1', 'configmaps', 'default', object.metadata.name).data.ok == string(size(resource.List('v1', 'configmaps', '').items))";
    const app = await appWithFacts(handlersFrom([kyverno({ validations: [{ expression }] })]), [
      configMap("web", { data: { ok: "1" } }),
    ]);
    expect((await app.validate(pod())).allowed).toBe(true);
    expect((await app.validate(pod({ name: "other" }))).message).toContain('configmaps "other" not found');
  });
});

test("a JSON Patch applies as the reference library has it, and leaves its input alone", async () => {
  const document = fc.dictionary(
    fc.constantFrom("a", "b/c", "~"),
    fc.jsonValue({ maxDepth: 3, stringUnit: fc.constantFrom("a", "b") }),
    { noNullPrototype: true },
  );
  await fc.assert(
    fc.asyncProperty(document, document, async (...pair) => {
      const [before, after] = JSON.parse(JSON.stringify(pair));
      const copy = structuredClone(before);
      for (const patch of [jsonPatch.compare(before, after), diff(before, after)])
        expect(applyPatch(before, patch)).toEqual(after);
      expect(before).toEqual(copy);
    }),
    { seed: 7, numRuns: 500 },
  );
});

test("postern/testing takes a handler and an object or its YAML", async () => {
  expect(await admit(noMutableTags(), pod({ image: "nginx" }))).toMatchObject({
    allowed: false,
    violations: [{ handler: "no-mutable-tags" }],
  });
  expect((await admit([noMutableTags()], JSON.stringify(pod()))).allowed).toBe(true);
});

test.for([
  ["yaml.parse('a: 1').a == 1", "parseYaml"],
  ["x509.decode('') != null", "decodeX509"],
  ["regex.replace('a', 'a', 'b') == 'b'", "regex"],
  ["hash.md5('a') != ''", "hashes"],
])("%s has the build bundle %s", ([expression, module]) => {
  const { policies } = readPolicies([kyverno({ validations: [{ expression }] })]);
  expect(policies.flatMap(({ modules }) => modules)).toContain(module);
});
