import { describe, expect, test } from "vitest";
import { withValue } from "../../../../shared/values/json.ts";
import { testApp } from "../../../support/app.ts";
import { deployment, object, pod } from "../../../support/objects.ts";
import { clusterPolicy, handlersFrom } from "../../../support/policies.ts";

const on = (resources, rest = {}) => ({ any: [{ resources, ...rest }] });
const denyIf = (...any) => ({ deny: { conditions: { any } } });
const cel = (...texts) => ({ cel: { expressions: texts.map((expression) => ({ expression })) } });

async function admits(rule, oldObject, updated, request = {}) {
  const app = testApp(handlersFrom([clusterPolicy(rule)]));
  return (await app.validate(updated, { oldObject, ...request })).allowed;
}

const PRIVILEGED = "request.object.spec.containers[?securityContext.privileged]";
const isSet = (field) => ({ key: `{{ ${field} || \`false\` }}`, operator: "Equals", value: true });
const HOST = [isSet("request.object.spec.hostNetwork"), isSet("request.object.spec.hostPID")];
const ANY_PRIVILEGED = { key: `{{ length(${PRIVILEGED}) > \`0\` }}`, operator: "Equals", value: true };
const PATTERN = {
  spec: {
    "=(hostNetwork)": false,
    "=(hostPID)": false,
    containers: [{ "=(securityContext)": { "=(privileged)": false } }],
  },
};
const CEL = [
  "object.spec.containers.all(c, !c.?securityContext.?privileged.orValue(false))",
  "!object.spec.?hostNetwork.orValue(false)",
  "!object.spec.?hostPID.orValue(false)",
];

/** Each forbids privileged containers, hostNetwork and hostPID. */
const RULES = {
  pattern: { validate: { pattern: PATTERN } },
  anyPattern: { validate: { anyPattern: [{ metadata: { labels: { never: "set" } } }, PATTERN] } },
  podSecurity: { validate: { podSecurity: { level: "baseline" } } },
  deny: { validate: denyIf(ANY_PRIVILEGED, ...HOST) },
  preconditions: { preconditions: { any: [ANY_PRIVILEGED, ...HOST] }, validate: { deny: {} } },
  foreach: {
    validate: {
      foreach: [
        { list: "request.object.spec.containers", ...denyIf(isSet("element.securityContext.privileged")) },
        { list: "[request.object.spec]", ...denyIf(isSet("element.hostNetwork"), isSet("element.hostPID")) },
      ],
    },
  },
  "cel in several expressions": { validate: cel(...CEL) },
  "cel in one expression": { validate: cel(CEL.join(" && ")) },
};

const good = (name, image = "app:1") => ({ name, image });
const bad = (name, image = "app:1") => ({ name, image, securityContext: { privileged: true } });
const running = (containers, spec = {}) =>
  withValue(deployment({ spec: { replicas: 2 } }), ["spec", "template", "spec"], { containers, ...spec });

describe.each(Object.entries(RULES))("an old violator of %s", (_, rule) => {
  const old = running([bad("a"), good("b")]);

  test.each([
    ["be scaled", withValue(old, ["spec", "replicas"], 5)],
    ["be labelled", withValue(old, ["spec", "template", "metadata", "labels", "team"], "shop")],
    ["get new images", running([bad("a", "app:2"), good("b", "app:2")])],
    ["gain a compliant container", running([good("c"), bad("a"), good("b")])],
  ])("may %s", async (__, updated) => {
    expect(await admits(rule, old, updated)).toBe(true);
  });

  test.each([
    ["gain a second bad container", running([bad("a"), good("b"), bad("c")])],
    ["spoil a compliant container", running([bad("a"), bad("b")])],
    ["move the violation to another container", running([good("a"), bad("b")])],
    ["break the rule in another way", running([bad("a"), good("b")], { hostPID: true })],
    ["hide a violation behind a compliant container", running([bad("a"), good("c")], { hostPID: true })],
  ])("may not %s", async (__, updated) => {
    expect(await admits(rule, old, updated)).toBe(false);
  });

  test("is refused without allowExistingViolations", async () => {
    const strict = withValue(rule, ["validate", "allowExistingViolations"], false);
    expect(await admits(strict, old, withValue(old, ["spec", "replicas"], 5))).toBe(false);
  });
});

test.each(["pattern", "podSecurity", "deny", "cel in several expressions"])(
  "an old violator of %s may fix one violation of two",
  async (name) => {
    const old = running([bad("a")], { hostPID: true });
    expect(await admits(RULES[name], old, running([bad("a")]))).toBe(true);
  },
);

test.each([
  { pattern: { spec: { replicas: "<=5" } } },
  denyIf({ key: "{{ request.object.spec.replicas }}", operator: "GreaterThan", value: 5 }),
  cel("object.spec.replicas <= 5"),
])("a value over a cap may stay, but not grow: %j", async (validate) => {
  const rule = { match: on({ kinds: ["Deployment"] }), validate };
  const sized = (replicas, image) => deployment({ image, spec: { replicas } });
  expect(await admits(rule, sized(9, "app:1"), sized(9, "app:2"))).toBe(true);
  expect(await admits(rule, sized(9, "app:1"), sized(500, "app:1"))).toBe(false);
});

test("a list that is too long may not grow by items that pass alone", async () => {
  const rule = { validate: cel("size(object.spec.containers) <= 1") };
  const old = running([good("a"), good("b")]);
  expect(await admits(rule, old, running([good("a"), good("b"), good("c")]))).toBe(false);
});

test("a rule over all the keys of a map sees a new one", async () => {
  const rule = { validate: cel("object.metadata.labels.all(key, !key.startsWith('admin'))") };
  const labelled = (labels) => pod({ metadata: { labels } });
  expect(await admits(rule, labelled({ admin1: "x" }), labelled({ admin1: "x", admin2: "x" }))).toBe(false);
});

test("a rule that requires a label lets an old violator gain another", async () => {
  const rule = { validate: cel("has(object.metadata.labels) && 'team' in object.metadata.labels") };
  expect(await admits(rule, pod(), pod({ metadata: { labels: { tier: "web" } } }))).toBe(true);
});

test.each([
  ["matches", { match: on({ kinds: ["NetworkPolicy"] }, { subjects: [{ kind: "Group", name: "dev" }] }) }],
  ["excludes others", { exclude: { any: [{ subjects: [{ kind: "Group", name: "platform" }] }] } }],
  [
    "tests in a precondition",
    { preconditions: [{ key: "{{ request.userInfo.username }}", operator: "NotEquals", value: "root" }] },
  ],
  ["tests in CEL", { validate: cel("request.userInfo.username == 'root'") }],
])("a rule that %s by who asks excuses no update", async (_, fields) => {
  const rule = { match: on({ kinds: ["NetworkPolicy"] }), validate: { deny: {} }, ...fields };
  const old = object("networking.k8s.io/v1", "NetworkPolicy", "closed", { spec: {} });
  const userInfo = { username: "ada", groups: ["dev"] };
  expect(await admits(rule, old, { ...old, spec: { ingress: [{}] } }, { userInfo })).toBe(false);
});

test("a rule on content that excludes some users still excuses the others' old violators", async () => {
  const rule = { ...RULES.pattern, exclude: { any: [{ subjects: [{ kind: "Group", name: "platform" }] }] } };
  expect(await admits(rule, running([bad("a")]), running([bad("a", "app:2")]))).toBe(true);
});

describe.each(Object.entries(RULES))("the containers of an old violator of %s", (_, rule) => {
  test.each([
    ["an innocent one", [bad("a"), bad("b")]],
    ["one of two offenders", [bad("a"), good("c")]],
  ])("may lose %s", async (__, containers) => {
    expect(await admits(rule, running([bad("a"), bad("b"), good("c")]), running(containers))).toBe(true);
  });
});

test.each([
  ["a clean init container", { initContainers: [good("i")] }, true],
  ["a clean debug container", { ephemeralContainers: [good("d")] }, true],
  ["clean containers in two lists", { initContainers: [good("i")], containers: [bad("a"), good("b")] }, true],
  ["a bad one beside a clean one", { initContainers: [bad("i")], containers: [bad("a"), good("b")] }, false],
])("a rule over several lists judges %s", async (_, spec, allowed) => {
  const all = "request.object.spec.[containers, initContainers, ephemeralContainers][]";
  const key = `{{ ${all}.securityContext.privileged }}`;
  const rule = { validate: denyIf({ key, operator: "AnyIn", value: [true] }) };
  expect(await admits(rule, running([bad("a")]), running([bad("a")], spec))).toBe(allowed);
});

test.each([
  ["a bad container", {}],
  ["a field outside the list", { hostPID: true }],
])("%s does not hide the loss of a required item", async (_, spec) => {
  const required = "object.spec.containers.exists(one, one.name == 'proxy')";
  const rule = { validate: cel([...CEL, required].join(" && ")) };
  const old = running([bad("a"), good("proxy"), good("x"), good("y")], spec);
  expect(await admits(rule, old, running([bad("a"), good("x"), good("y")], spec))).toBe(false);
  expect(await admits(rule, old, running([bad("a"), good("proxy"), good("x")], spec))).toBe(true);
});

test("a new item is judged together with the old items of another list", async () => {
  const isHost = "object.spec.volumes.exists(v, v.name == m.name && has(v.hostPath))";
  const rule = { validate: cel(`object.spec.containers.all(c, c.volumeMounts.all(m, !${isHost}))`) };
  const mounting = (name, volume) => ({ ...good(name), volumeMounts: [{ name: volume }] });
  const host = { name: "host", hostPath: { path: "/" } };
  const old = running([mounting("a", "host")], { volumes: [host] });
  const volumes = [host, { name: "scratch", emptyDir: {} }];
  const adding = (volume) => running([mounting("a", "host"), mounting("b", volume)], { volumes });
  expect(await admits(rule, old, adding("scratch"))).toBe(true);
  expect(await admits(rule, old, adding("host"))).toBe(false);
});

test("a new item is judged although only an old one meets the preconditions", async () => {
  const key = "{{ request.object.spec.containers[].name }}";
  const rule = {
    preconditions: [{ key, operator: "AnyIn", value: ["a"] }],
    validate: denyIf(ANY_PRIVILEGED),
  };
  expect(await admits(rule, running([bad("a")]), running([bad("a"), bad("b")]))).toBe(false);
});

describe.each([
  { pattern: { metadata: { "=(annotations)": { "X(raw/*)": "?*" } } } },
  { pattern: { metadata: { "=(annotations)": { "=(raw/*)": "off" } } } },
  denyIf({ key: "{{ keys(request.object.metadata.annotations) }}", operator: "AnyIn", value: ["raw/*"] }),
  cel("object.metadata.annotations.all(key, !key.startsWith('raw/'))"),
])("an old banned annotation under %j", (validate) => {
  const annotated = (more) => pod({ metadata: { annotations: { "raw/a": "1", note: "1", ...more } } });

  test.each([
    ["lets another be added", { other: "1" }, true],
    ["lets another change", { note: "2" }, true],
    ["may not be rewritten", { "raw/a": "2" }, false],
    ["may not be joined by a second", { "raw/b": "1" }, false],
  ])("%s", async (_, more, allowed) => {
    expect(await admits({ validate }, annotated({}), annotated(more))).toBe(allowed);
  });
});

test("a pod that lacks a required field of metadata may be labelled", async () => {
  const value = "{{ keys(request.object.metadata) }}";
  const rule = { validate: denyIf({ key: "ownerReferences", operator: "AnyNotIn", value }) };
  expect(await admits(rule, pod(), pod({ metadata: { labels: { tier: "web" } } }))).toBe(true);
});

describe("an old violator among roles and bindings", () => {
  const rbac = (kind, fields) => object("rbac.authorization.k8s.io/v1", kind, "old", fields);
  const granted = { apiGroups: [""], resources: ["pods", "secrets"], resourceNames: ["a"], verbs: ["*"] };
  const role = (change, rest = {}) => rbac("ClusterRole", { rules: [{ ...granted, ...change }], ...rest });

  test.each([
    ["a label", role({}, { metadata: { labels: { team: "shop" } } }), true],
    ["fewer resources", role({ resources: ["pods"] }), true],
    ["every resource", role({ resources: ["*"] }), false],
    ["another group", role({ apiGroups: ["", "apps"] }), false],
    ["no limit to names", role({ resourceNames: [] }), false],
    ["an aggregation", role({}, { aggregationRule: { clusterRoleSelectors: [{}] } }), false],
  ])("is judged when it gets %s", async (_, updated, allowed) => {
    const validate = cel("object.rules.all(one, !('*' in one.verbs))");
    expect(await admits({ match: on({ kinds: ["ClusterRole"] }), validate }, role({}), updated)).toBe(
      allowed,
    );
  });

  test("may lose a subject, but not gain one", async () => {
    const rule = {
      match: on({ kinds: ["RoleBinding"] }),
      validate: { pattern: { roleRef: { name: "!root" } } },
    };
    const binding = (...names) =>
      rbac("RoleBinding", {
        roleRef: { name: "root" },
        subjects: names.map((name) => ({ kind: "User", name })),
      });
    expect(await admits(rule, binding("ada", "bob"), binding("ada"))).toBe(true);
    expect(await admits(rule, binding("ada"), binding("ada", "bob"))).toBe(false);
  });
});

describe.each([
  ["cel", cel("object.metadata.annotations.all(key, object.metadata.annotations[key] != 'bad')")],
  [
    "deny",
    denyIf({ key: "bad", operator: "AnyIn", value: "{{ values(request.object.metadata.annotations) }}" }),
  ],
])("among 4,000 annotations, a %s rule", (_, validate) => {
  const many = Object.fromEntries(
    Array.from({ length: 4000 }, (_, at) => [`a${at}`, at === 3000 ? "bad" : "ok"]),
  );
  const annotated = (more) => pod({ metadata: { annotations: { ...many, ...more } } });

  test("excuses the old violation within the budget, and no new one", async () => {
    expect(await admits({ validate }, annotated({}), annotated({ added: "ok" }), { timeout: 30 })).toBe(true);
    expect(await admits({ validate }, annotated({}), annotated({ added: "bad" }), { timeout: 30 })).toBe(
      false,
    );
  });
});
