import { describe, expect, test } from "vitest";
import { toYamlStream } from "../../../../infra/base/yaml/write.ts";
import { admit } from "../../../../infra/offline/testing.ts";
import { configOf, testApp } from "../../../support/app.ts";
import { configMap, deployment, namespace, object, pod } from "../../../support/objects.ts";
import { addLabel, clusterPolicy, handlersFrom, readPolicies } from "../../../support/policies.ts";
import { createProject } from "../../../support/project.ts";

const appOf = (...documents) => testApp(handlersFrom(documents));
async function admitBy(policy, subject, options) {
  using project = await createProject({ "policy.json": policy });
  return await admit(
    configOf([], { clusters: { test: { trustUrlToken: true } }, policies: [project.path("policy.json")] }),
    subject,
    options,
  );
}
const containers = (item) => ({ spec: { containers: [item] } });
const noLatest = {
  validate: { message: "no latest in {{ request.namespace }}", pattern: containers({ image: "!*:latest" }) },
};
const latest = pod({ image: "nginx:latest" });

describe("validate", () => {
  test.each([
    [containers({ image: "nginx:*", "X(command)": null }), true],
    [containers({ "(name)": "other", image: "never" }), true],
    [containers({ "(name)": "web", image: "never" }), false],
    [{ spec: { "=(hostPID)": false, "^(containers)": [{ name: "w?b" }] } }, true],
    [containers({ resources: { limits: { memory: "<=1Gi" } } }), true],
    [containers({ resources: { limits: { memory: "1Mi-100Mi" } } }), false],
    [{ metadata: { labels: { "team/*": "?*" } } }, true],
    [{ metadata: { name: "{{ request.object.spec.containers[0].name }}" } }, true],
  ])("pattern %j", async (pattern, allowed) => {
    const subject = pod({
      metadata: { labels: { "team/a": "b" } },
      container: { resources: { limits: { memory: "512Mi" } } },
    });
    expect((await appOf(clusterPolicy({ validate: { pattern } })).validate(subject)).allowed).toBe(allowed);
  });

  test("covers workloads, and says where", async () => {
    const app = appOf(clusterPolicy(noLatest));
    expect((await app.validate(latest)).message).toContain("no latest in default (spec.containers[0].image)");
    expect((await app.validate(deployment({ image: "nginx:latest" }))).allowed).toBe(false);
    expect((await app.validate(deployment())).allowed).toBe(true);
  });

  test("says which item of a loop failed", async () => {
    const foreach = [{ list: "request.object.spec.containers", pattern: { image: "!*:latest" } }];
    expect((await appOf(clusterPolicy({ validate: { foreach } })).validate(latest)).message).toContain(
      "(spec.containers[0].image)",
    );
  });

  test("lets an update through only if the old object broke the rule too", async () => {
    const app = appOf(clusterPolicy(noLatest));
    expect((await app.validate(latest, { oldObject: latest })).allowed).toBe(true);
    expect((await app.validate(latest, { oldObject: pod() })).allowed).toBe(false);
  });

  test("takes its action from the namespace", async () => {
    const app = appOf(
      clusterPolicy(noLatest, {
        validationFailureActionOverrides: [{ action: "Audit", namespaces: ["dev-*"] }],
      }),
    );
    const allowedIn = async (name) =>
      (await app.validate(pod({ image: "a:latest", metadata: { namespace: name } }))).allowed;
    expect([await allowedIn("dev-1"), await allowedIn("prod")]).toEqual([true, false]);
  });

  test("honours a PolicyException, for the rules that it names", async () => {
    const spec = {
      exceptions: [{ policyName: "policy", ruleNames: ["rule"] }],
      match: { any: [{ resources: { names: ["web"] } }] },
    };
    const app = appOf(clusterPolicy(noLatest), object("kyverno.io/v2", "PolicyException", "e", { spec }));
    const subjects = [latest, pod({ name: "other", image: "a:latest" }), deployment({ image: "a:latest" })];
    expect(await Promise.all(subjects.map(async (one) => (await app.validate(one)).allowed))).toEqual([
      true,
      false,
      false,
    ]);
  });

  test("excludes a Pod Security control by image", async () => {
    const app = appOf(
      clusterPolicy({
        validate: {
          podSecurity: {
            level: "baseline",
            exclude: [{ controlName: "Privileged Containers", images: ["tools*"] }],
          },
        },
      }),
    );
    const allowedWith = async (image) =>
      (await app.validate(pod({ image, container: { securityContext: { privileged: true } } }))).allowed;
    expect([await allowedWith("tools:1"), await allowedWith("app:1")]).toEqual([true, false]);
  });

  test("finds a user's roles and a namespace's labels in the facts", async () => {
    const exclude = {
      any: [
        { clusterRoles: ["admin"] },
        { resources: { namespaceSelector: { matchLabels: { free: "*" } } } },
      ],
    };
    const policy = clusterPolicy({ ...noLatest, exclude });
    const binding = object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "a", {
      subjects: [{ kind: "Group", name: "ops" }],
      roleRef: { kind: "ClusterRole", name: "admin" },
    });
    const none = { apiVersion: "rbac.authorization.k8s.io/v1", kind: "RoleBindingList", items: [] };
    const allowed = async (groups, labels) =>
      (
        await admitBy(policy, latest, {
          user: { username: "u", groups },
          facts: [binding, none, namespace("default", labels)],
        })
      ).allowed;
    expect([
      await allowed(["ops"], {}),
      await allowed([], { free: "yes" }),
      await allowed(["dev"], {}),
    ]).toEqual([true, true, false]);
  });
});

describe("mutate", () => {
  test("adds what is missing, to each item that meets a condition", async () => {
    const patchStrategicMerge = containers({ "(image)": "*:latest", "+(imagePullPolicy)": "Always" });
    const given = [
      { name: "a", image: "a:latest", imagePullPolicy: "Never" },
      { name: "b", image: "b:latest" },
      { name: "c", image: "c:1" },
    ];
    const { object: result } = await appOf(clusterPolicy({ mutate: { patchStrategicMerge } })).mutate(
      pod({ spec: { containers: given } }),
    );
    expect(
      Object.fromEntries(result.spec.containers.map(({ name, imagePullPolicy }) => [name, imagePullPolicy])),
    ).toEqual({ a: "Never", b: "Always", c: undefined });
  });

  test("keeps an object's text as text", async () => {
    const text = '{{ request.userInfo }}"\n- op: remove\n  path: /spec';
    const patchesJson6902 =
      '- op: add\n  path: /metadata/annotations/copy\n  value: "{{ request.object.metadata.annotations.a }}"';
    const { object: result } = await appOf(clusterPolicy({ mutate: { patchesJson6902 } })).mutate(
      pod({ metadata: { annotations: { a: text } } }),
    );
    expect(result).toMatchObject(pod({ metadata: { annotations: { a: text, copy: text } } }));
  });

  test("reads a ConfigMap, and a Policy only its own namespace's", async () => {
    const rule = {
      context: [{ name: "teams", configMap: { name: "settings", namespace: "shared" } }],
      ...addLabel("team", "{{ teams.data.web }}"),
    };
    const facts = [configMap("settings", { metadata: { namespace: "shared" }, data: { web: "blue" } })];
    const labelsBy = async (policy) => (await admitBy(policy, pod(), { facts })).object.metadata.labels;
    expect(await labelsBy(clusterPolicy(rule))).toEqual({ team: "blue" });
    expect(await labelsBy({ ...clusterPolicy(rule), kind: "Policy" })).toBeUndefined();
  });
});

describe("the build", () => {
  test.each([
    [{ generate: { kind: "Secret" } }, "generating resources is not supported"],
    [{ validate: { patern: {} } }, "validate.patern: unknown key"],
    [addLabel("a", "{{ lenght(@) }}"), "there is no function lenght"],
    [{ ...noLatest, preconditions: { all: [{ key: 1, operator: "Is", value: 1 }] } }, "preconditions"],
  ])("stops at %j", (rule, message) => {
    const { policies, diagnostics } = readPolicies([clusterPolicy(rule)]);
    expect([policies, diagnostics[0]]).toEqual([
      [],
      expect.stringMatching(new RegExp(`^policy.yaml:\\d+:\\d+: policy/rule: .*${message}`)),
    ]);
  });

  test("check without manifests says what would run", async () => {
    using project = await createProject({
      "policies/all.yaml": toYamlStream([
        clusterPolicy(noLatest),
        clusterPolicy({ validate: { manifests: {} } }, {}, "signed"),
      ]),
    });
    const { code, stdout, stderr } = await project.run(["check", "--policy", "policies"]);
    expect([code, stderr]).toEqual([1, "1 would run, 1 would not\n"]);
    expect(stdout).toMatch(
      /^runs +policy\/rule .*\nunsupported signed\/rule \(policies\/all.yaml:\d+\): verifying manifest/,
    );
  });
});
