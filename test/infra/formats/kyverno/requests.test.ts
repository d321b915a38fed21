import { describe, expect, onTestFinished, test } from "vitest";
import { toYamlStream } from "../../../../infra/base/yaml/write.ts";
import { handlersOfPolicies } from "../../../../infra/formats/handlers.ts";
import { Kinds } from "../../../../infra/kube/kinds.ts";
import { dutiesOf } from "../../../../shared/admission/contract.ts";
import { withValue } from "../../../../shared/values/json.ts";
import { testApp } from "../../../support/app.ts";
import {
  configMap,
  customResourceDefinition,
  deployment,
  namespace,
  object,
  pod,
} from "../../../support/objects.ts";
import {
  addLabel,
  admissionPolicy,
  clusterPolicy,
  handlersFrom,
  POD_RULE,
  readPolicies,
} from "../../../support/policies.ts";
import { createProject } from "../../../support/project.ts";

const on = (...kinds) => ({ any: [{ resources: { kinds } }] });
const NO_LATEST = { validate: { pattern: { spec: { containers: [{ image: "!*:latest" }] } } } };
const DENY = { validate: { deny: {} } };
const appOf = (...documents) => testApp(handlersOfPolicies(readPolicies(documents).policies));
const remarksOn = (...documents) => readPolicies(documents).diagnostics.join("\n");
const inNamespace = (name, one) => withValue(one, ["metadata", "namespace"], name);

function celPolicy(spec, kind = spec.mutations ? "MutatingPolicy" : "ValidatingPolicy") {
  const matchConstraints = { resourceRules: [{ ...POD_RULE, operations: ["CREATE", "UPDATE"] }] };
  return object("policies.kyverno.io/v1", kind, "policy", { spec: { matchConstraints, ...spec } });
}
const checking = (expression, kind) => celPolicy({ validations: [{ expression }] }, kind);
const CEL_NO_LATEST = checking("object.spec.containers.all(c, !c.image.endsWith(':latest'))");

async function projectOf(documents, source = {}, rest = "") {
  const project = await createProject({
    "policies/all.yaml": toYamlStream(documents),
    "old.yaml": toYamlStream([deployment({ image: "app:latest", spec: { replicas: 1 } })]),
    "new.yaml": toYamlStream([deployment({ image: "app:latest", spec: { replicas: 2 } })]),
    "postern.config.ts": `import { mutator } from "postern";
      export default {
        url: "https://127.0.0.1:8443",
        clusters: { test: {} },
        policies: [${JSON.stringify({ path: "policies", ...source })}],
        ${rest}
      };`,
  });
  onTestFinished(() => project.remove());
  return project;
}

describe("a rule's mode", () => {
  const override = (action, ...namespaces) => [{ action, namespaces }];

  test.each([
    ["its action beats the policy's override", { failureAction: "Enforce" }, "Audit", false],
    ["the policy's override beats the policy's action", {}, "Audit", true],
    [
      "its override beats its action",
      { failureAction: "Enforce", failureActionOverrides: override("Audit", "dev") },
      "Enforce",
      true,
    ],
    [
      "an override that misses leaves it to the policy's",
      { failureActionOverrides: override("Enforce", "prod") },
      "Audit",
      true,
    ],
  ])("%s", async (_, fields, action, allowed) => {
    const policy = clusterPolicy(
      { validate: { deny: {}, ...fields } },
      { validationFailureActionOverrides: override(action, "dev") },
    );
    expect((await appOf(policy).validate(inNamespace("dev", pod()))).allowed).toBe(allowed);
  });

  test("is not overridden for a Namespace by that Namespace's name", async () => {
    const policy = clusterPolicy(
      { match: on("Namespace"), ...DENY },
      { validationFailureActionOverrides: override("Audit", "dev-*") },
    );
    expect((await appOf(policy).validate(namespace("dev-1"))).allowed).toBe(false);
  });

  test("from the config excuses old violators as Enforce does", async () => {
    const project = await projectOf([clusterPolicy(NO_LATEST, { validationFailureAction: "Audit" })], {
      mode: "deny",
    });
    expect((await project.run(["check", "new.yaml", "--old", "old.yaml"])).code).toBe(0);
    expect((await project.run(["check", "new.yaml"])).code).toBe(1);
  });
});

describe("kinds", () => {
  test.each([
    ["Configmap", 'did you mean "ConfigMap"?'],
    ["Pods", 'did you mean "Pod"?'],
    ["apps/v1/Deploymnet", 'did you mean "Deployment"?'],
    ["Pod/exce", 'did you mean "Pod/exec"?'],
    ["apps/Deployment", "is not Kind, VERSION/Kind or GROUP/VERSION/Kind"],
    ["Rollout/scale", "put its CustomResourceDefinition among the policy files"],
  ])("%s stops the build", (kind, message) => {
    const { policies, diagnostics } = readPolicies([clusterPolicy({ match: on(kind), ...DENY })]);
    expect(diagnostics).toEqual([expect.stringContaining(message)]);
    expect(policies.filter(({ isServed }) => isServed)).toEqual([]);
  });

  test.each(["Rule", "example.com/v1/Pods", "Certificate/status"])(
    "%s is taken for a custom kind",
    (kind) => {
      expect(remarksOn(clusterPolicy({ match: on(kind), ...DENY }))).toBe("");
    },
  );

  test("a custom kind with a built-in one's name keeps its own scope", async () => {
    const request = {
      resource: { group: "longhorn.io", version: "v1", resource: "nodes" },
      namespace: "shop",
    };
    const app = appOf(clusterPolicy({ match: on("Node"), ...DENY }));
    expect((await app.validate(object("longhorn.io/v1", "Node", "n"), request)).allowed).toBe(false);
  });

  test("an admission policy's misspelt resource stops the build, and its wrong group gives a notice", () => {
    const naming = (resource) =>
      admissionPolicy("p", {
        matchConstraints: { resourceRules: [{ ...POD_RULE, resources: [resource] }] },
        validations: [{ expression: "true" }],
      });
    expect(remarksOn(...naming("configmap"))).toContain('did you mean "configmaps"?');
    expect(remarksOn(...naming("deployments"))).toContain('whose API group is "apps"');
  });

  test("a lookup or a param is never of a guessed or misspelt resource", () => {
    const spec = {
      paramKind: { apiVersion: "example.com/v1", kind: "Proxy" },
      validations: [{ expression: "true" }],
    };
    expect(remarksOn(...admissionPolicy("p", spec, { paramRef: { name: "x" } }))).toContain(
      "the plural of Proxy is not known",
    );
    expect(
      remarksOn(checking("resource.List(resource.ToGVR('example.com/v1', 'Proxy'), '') != null")),
    ).toContain("the plural of Proxy is not known");
    expect(remarksOn(checking("resource.List('v1', 'configmap', '') != null"))).toContain(
      'did you mean "configmaps"?',
    );
  });

  test("offline, a custom kind has the plural that the policy files give it", () => {
    const kind = {
      group: "net.example.com",
      version: "v1",
      kind: "NetAttachment",
      resource: "net-attachments",
      scope: "Namespaced",
    };
    const resourceRules = [{ ...POD_RULE, apiGroups: [kind.group], resources: [kind.resource] }];
    const libraries = [
      [clusterPolicy({ match: on(kind.kind), ...DENY }), customResourceDefinition(kind)],
      admissionPolicy("p", { matchConstraints: { resourceRules }, validations: [{ expression: "false" }] }),
    ];
    for (const documents of libraries) {
      const kinds = new Kinds([], readPolicies(documents).policies[0].policy.customKinds);
      expect(kinds.byKind("net.example.com/v1", kind.kind)).toEqual(kind);
    }
  });

  test("an empty filter in exclude.all excludes nothing", async () => {
    const policy = clusterPolicy({ exclude: { all: [{}, { resources: { kinds: ["Pod"] } }] }, ...DENY });
    expect((await appOf(policy).validate(pod())).allowed).toBe(false);
  });
});

describe("deletions", () => {
  const protectedOne = configMap("kept", { metadata: { finalizers: ["example.com/keep"] } });
  const remove = (validate) =>
    appOf(clusterPolicy({ match: on("ConfigMap"), validate })).validate(protectedOne, {
      operation: "DELETE",
      object: null,
      oldObject: protectedOne,
    });

  test.each([
    [{ foreach: [{ list: "request.oldObject.metadata.finalizers", deny: {} }] }, false],
    [{ cel: { expressions: [{ expression: "request.operation != 'DELETE'" }] } }, false],
    [{ cel: { expressions: [{ expression: "has(object.data)" }] } }, true],
    [{ foreach: [{ list: "request.object.metadata.finalizers", deny: {} }] }, true],
  ])("under %j are allowed: %s", async (validate, allowed) => {
    expect((await remove(validate)).allowed).toBe(allowed);
  });
});

describe.each([
  ["a ClusterPolicy", clusterPolicy({ validate: { ...NO_LATEST.validate, allowExistingViolations: false } })],
  ["a ValidatingPolicy", CEL_NO_LATEST],
])("autogen of %s", (_, policy) => {
  const app = appOf(policy);
  const ownerReferences = [
    { apiVersion: "apps/v1", kind: "Deployment", name: "web", uid: "1", controller: true },
  ];
  const replicaSet = (replicas, image = "app:latest") => ({
    ...deployment({ image, metadata: { ownerReferences }, spec: { replicas } }),
    kind: "ReplicaSet",
  });

  test("leaves the Deployment controller's ReplicaSets alone, but not a forged owner's", async () => {
    const userInfo = { username: "system:serviceaccount:kube-system:deployment-controller" };
    expect((await app.validate(replicaSet(1), { userInfo })).allowed).toBe(true);
    expect((await app.validate(replicaSet(1))).allowed).toBe(false);
  });

  test("lets an owned workload scale, but not change its template", async () => {
    const oldObject = replicaSet(2);
    expect((await app.validate(replicaSet(1), { oldObject })).allowed).toBe(true);
    expect((await app.validate(replicaSet(2, "other:latest"), { oldObject })).allowed).toBe(false);
  });

  test("lets a violator be scaled to zero, and not up", async () => {
    const sized = (replicas) => deployment({ image: "app:latest", spec: { replicas } });
    expect((await app.validate(sized(0), { oldObject: sized(2) })).allowed).toBe(true);
    expect((await app.validate(sized(3), { oldObject: sized(2) })).allowed).toBe(false);
  });
});

describe("autogen", () => {
  test("gives the path in the workload", async () => {
    const { message } = await appOf(clusterPolicy(NO_LATEST)).validate(deployment({ image: "app:latest" }));
    expect(message).toContain("(spec.template.spec.containers[0].image)");
  });

  test.each([
    clusterPolicy(addLabel("a", "b")),
    celPolicy({ mutations: [{ patchType: "JSONPatch", jsonPatch: { expression: "[]" } }] }),
  ])("of a $kind that mutates pods fails open", (policy) => {
    const duties = dutiesOf(handlersFrom([policy])[0], { name: "test", labels: {} });
    const onDeployments = duties.filter(({ rules }) =>
      rules.some(({ resources }) => resources.includes("deployments")),
    );
    expect(onDeployments.map(({ failurePolicy }) => failurePolicy)).toEqual(["Ignore"]);
  });

  test("does not take the place of a rule's own match on the workload", async () => {
    const match = { any: [...on("Pod").any, ...on("Deployment").any] };
    const app = appOf(
      clusterPolicy({ match, validate: { pattern: { metadata: { labels: { app: "?*" } } } } }),
    );
    expect((await app.validate(deployment())).allowed).toBe(false);
    expect((await app.validate(deployment({ metadata: { labels: { app: "web" } } }))).allowed).toBe(true);
  });
});

describe("a PolicyException", () => {
  const exception = (spec = {}, policyName = "policy", ruleNames = ["*"]) =>
    object("kyverno.io/v2", "PolicyException", "spare", {
      spec: { exceptions: [{ policyName, ruleNames }], match: on("Pod", "Deployment"), ...spec },
    });
  const celException = (expression, kind = "ValidatingPolicy", name = "policy") =>
    object("policies.kyverno.io/v1", "PolicyException", "spare", {
      spec: { policyRefs: [{ name, kind }], matchConditions: [{ name: "c", expression }] },
    });
  const conditions = {
    all: [{ key: "{{ request.object.metadata.labels.spared }}", operator: "Equals", value: "yes" }],
  };
  const pairs = [
    [clusterPolicy(NO_LATEST, { failurePolicy: "Ignore" }), exception({ conditions })],
    [
      withValue(CEL_NO_LATEST, ["spec", "failurePolicy"], "Ignore"),
      celException("object.metadata.labels.spared == 'yes'"),
    ],
  ];

  test.each(pairs)(
    "of a $kind does not apply when its conditions fail, even under Ignore",
    async (...documents) => {
      expect((await appOf(...documents).validate(pod({ image: "app:latest" }))).allowed).toBe(false);
    },
  );

  test.each(pairs)("of a $kind sees the workload and not its template", async (...documents) => {
    const labelled = (own, template) =>
      withValue(
        deployment({ image: "app:latest", metadata: { labels: { spared: own } } }),
        ["spec", "template", "metadata", "labels", "spared"],
        template,
      );
    const app = appOf(...documents);
    expect((await app.validate(labelled("yes", "no"))).allowed).toBe(true);
    expect((await app.validate(labelled("no", "yes"))).allowed).toBe(false);
  });

  test("has no wildcard in its policy's name", async () => {
    expect((await appOf(clusterPolicy(DENY), exception({}, "*")).validate(pod())).allowed).toBe(false);
  });

  test("needs any or all in its match", () => {
    expect(remarksOn(clusterPolicy(DENY), exception({ match: { resources: { kinds: ["Pod"] } } }))).toContain(
      "spec.match",
    );
  });

  test("spares only its own tenant's policy of that name", async () => {
    const kind = "NamespacedValidatingPolicy";
    const app = appOf(
      ...["a", "b"].map((name) => inNamespace(name, checking("false", kind))),
      inNamespace("a", celException("true", kind)),
    );
    expect((await app.validate(inNamespace("a", pod()))).allowed).toBe(true);
    expect((await app.validate(inNamespace("b", pod()))).allowed).toBe(false);
  });

  test("with a misspelt name gives a notice", () => {
    expect(remarksOn(clusterPolicy(DENY), exception({}, "polcy"))).toContain(
      'no policy is named "polcy", so this excuses nothing; did you mean "policy"?',
    );
    expect(remarksOn(clusterPolicy(DENY), exception({}, "policy", ["rlue"]))).toContain(
      'no rule of policy is named "rlue"',
    );
    expect(remarksOn(CEL_NO_LATEST, celException("true", "ValidatingPolicy", "polcy"))).toContain(
      'no ValidatingPolicy is named "polcy"',
    );
  });
});

test("the build gives a notice for each rule and handler that exemptions cut short", async () => {
  const policies = [
    clusterPolicy({ match: on("Node"), ...addLabel("a", "b") }, {}, "nodes"),
    clusterPolicy({ match: on("Pod/binding"), ...addLabel("a", "b") }, {}, "bindings"),
    clusterPolicy({ match: on("Lease"), ...DENY }, {}, "leases"),
    clusterPolicy({ match: on("*"), ...DENY }, {}, "everything"),
    clusterPolicy(
      { match: { resources: { kinds: ["Pod"], namespaces: ["kube-system"] } }, ...DENY },
      {},
      "system",
    ),
    clusterPolicy(
      { match: { resources: { kinds: ["Pod"], operations: ["DELETE"] } }, ...addLabel("a", "b") },
      {},
      "late",
    ),
    clusterPolicy({ match: on("Pod", "Widget"), ...DENY }, {}, "whole"),
  ];
  const project = await projectOf(
    policies,
    {},
    'handlers: [mutator({ name: "own", match: { kinds: ["Node"] }, mutate() {} })],',
  );
  const { stderr } = await project.run(["manifests"]);
  expect(stderr).toMatch(/nodes\/rule: it does not apply to nodes when a node/);
  expect(stderr).toMatch(/bindings\/rule: it does not apply to pods\/binding when/);
  expect(stderr).toMatch(/leases\/rule: it is not enforced for leases/);
  expect(stderr).toMatch(/everything\/rule: its wildcard leaves out Secrets/);
  expect(stderr).toMatch(/system\/rule: it is not enforced in kube-system/);
  expect(stderr).toMatch(/late\/rule: it changes nothing/);
  expect(stderr).toMatch(/handler "own": it does not apply to nodes/);
  expect(stderr).not.toMatch(/whole\/rule/);
});

describe("Kyverno's CEL libraries", () => {
  test.each([
    "resource.get('v1', 'configmaps', 'shop', 'x') != null",
    "resource.list(resource.toGVR('v1', 'ConfigMap'), 'shop') != null",
    "http.get('https://example.com/a') != null",
    "http.post('https://example.com/a', {}) != null",
  ])("%s needs what its older spelling does", (expression) => {
    const older = expression.replace(
      /\.(get|list|toGVR|post)\(/g,
      (call) => call.slice(0, 2).toUpperCase() + call.slice(2),
    );
    const [current, old] = [expression, older].map((text) => handlersFrom([checking(text)])[0].needs);
    expect(current).toEqual(old);
    expect([...current.hosts, ...current.kinds]).toHaveLength(1);
  });

  test.each(["http.client('a')", "generator.apply('a', [])"])("%s says why it is not supported", (call) =>
    expect(remarksOn(checking(`${call} != null`))).toContain("is not supported: "),
  );

  test.each([
    `json.marshal({'b': '<', 'a': 1}) == r'{"a":1,"b":"\\u003c"}'`,
    `json.unmarshal('{"n": 3}').n / 2.0 == 1.5`,
    "type(yaml.parse('a: [3]').a[0]) == double",
    "time.truncate(timestamp('2024-05-16T10:00:00Z'), duration('168h')) == timestamp('2024-05-13T00:00:00Z')",
    "time.toCron(time.truncate(timestamp('2024-05-16T01:30:00+02:00'), duration('1h'))) == '0 1 16 5 4'",
    "listObjToMap([{'k': 1}], [{'v': 2}], 'k', 'v').orValue('error') == 'error'",
    "x509.decode('no certificate').orValue('error') == 'error'",
    "math.round(2.345, 1) == 2.3 && hash.md5('a') == '0cc175b9c0f1b6a831c399e269772661'",
  ])("%s", async (expression) => {
    expect(await appOf(checking(expression)).validate(pod())).toMatchObject({ allowed: true, warnings: [] });
    expect((await appOf(checking(`!(${expression})`)).validate(pod())).allowed).toBe(false);
  });

  test("a namespaced policy calls no host that the config has not listed", () => {
    const policy = checking("http.Get('https://example.com/a') != null", "NamespacedValidatingPolicy");
    expect(remarksOn(policy)).toContain('needs: { hosts: ["https://example.com"] }');
  });
});
