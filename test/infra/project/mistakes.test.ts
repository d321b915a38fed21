import { mutator, validator } from "postern";
import { noMutableTags, sidecar } from "postern/handlers";
import { expect, test } from "vitest";
import { findMistakes } from "../../../infra/project/mistakes.ts";
import { configOf } from "../../support/app.ts";

const checking = (match, rest = {}) =>
  validator({ name: "a", match: { kinds: ["Pod"], ...match }, validate: () => [], ...rest });
const changing = (match, rest = {}) =>
  mutator({ name: "a", match: { kinds: ["Pod"], ...match }, mutate() {}, ...rest });

test.each([
  [checking({}, { failurPolicy: "Fail" }), "failurPolicy: unknown key"],
  [checking({ namespace: ["a"] }), "match.namespace: unknown key"],
  [checking({ kinds: ["Pdo"] }), 'match.kinds[0]: unknown kind "Pdo"; did you mean "Pod"?'],
  [checking({ kinds: ["ingresses"] }), 'match.kinds[0]: unknown kind "ingresses"; did you mean "Ingress"?'],
  [
    checking({ kinds: [{ group: "a.io", version: "v1", kind: "A", resource: "as" }] }),
    "match.kinds[0].scope: ",
  ],
  [checking({ kinds: ["Lease"] }), "match.kinds[0]: Lease is exempt"],
  [checking({ kinds: ["ValidatingWebhookConfiguration"] }), "match.kinds[0]: the API server never sends"],
  [checking({ kinds: ["Secret"] }), 'match.kinds: Secrets would leave cluster "test"'],
  [checking({ operations: ["CONNECT"] }), "match.kinds[0]: none of match.operations ever happens to Pod"],
  [checking({ namespaces: ["kube-system"] }), "match.namespaces: kube-system is exempt"],
  [checking({ clusters: ["tset"] }), 'match.clusters: no cluster is "tset"; did you mean "test"?'],
  [checking({}, { mode: { prod: "warn" } }), 'mode: no cluster is "prod"'],
  [checking({}, { timeoutSeconds: 31 }), "timeoutSeconds: "],
  [checking({}, { validate: undefined }), "validate: must be a function"],
  [
    checking({ kinds: ["Service"] }, { controllers: "deny" }),
    "controllers: applies only to a validator of Pods",
  ],
  [changing({}, { mode: "warn" }), 'mode: a mutator takes "audit"'],
  [changing({ operations: ["CREATE", "UPDATE"] }), "match.operations: pods are mutated on CREATE only"],
  [
    changing({ kinds: ["Service"], operations: ["DELETE"] }),
    "match.operations: a DELETE has no object to mutate",
  ],
  [noMutableTags({ name: "a", tag: ["x"] }), "tag: unknown key"],
  [sidecar({ name: "a" }), "container: is required"],
])("names the handler and the field (%#)", (handler, mistake) => {
  expect(findMistakes(configOf([handler]))).toEqual([expect.stringContaining(`handler "a": ${mistake}`)]);
});

test.each([
  [{ url: "http://a.test" }, "url: must start with https://"],
  [{ url: undefined }, "url: is required, here or in clusters.test"],
  [
    { clusters: { test: { url: "https://a.test?x" } } },
    "clusters.test.url: must have no user, query or fragment",
  ],
  [{ clusters: { "a/b": {} } }, 'clusters["a/b"]: a cluster name is'],
  [{ handler: [] }, "handler: unknown key"],
  [{ handers: [] }, 'handers: unknown key; did you mean "handlers"?'],
  [{ clusters: { test: { contxet: "a" } } }, 'contxet: unknown key; did you mean "context"?'],
  [{ policies: [{ path: "a", Mode: "warn" }] }, 'policies[0].Mode: unknown key; did you mean "mode"?'],
  [{ handlers: [noMutableTags] }, "handlers[0]: is not a handler"],
  [{ handlers: [checking({}), changing({})] }, 'handler "a": name: is used twice'],
  [{ retired: "a" }, "retired: "],
  [{ retired: [""] }, "retired[0]: "],
  [{ handlers: [checking({})], retired: ["a"] }, 'retired: "a" is still a handler'],
])("names the field of the config (%#)", (fields, mistake) => {
  expect(findMistakes(configOf([], fields))).toEqual([expect.stringContaining(mistake)]);
});

const canary = { url: "https://canary.test" };
const withEndpoints = (fields) => ({
  endpoints: { canary, prod: { url: "https://prod.test" } },
  clusters: { test: { endpoint: "canary" } },
  ...fields,
});

test.each([
  [{ url: "https://a.test" }, "url: give either it or endpoints"],
  [{ endpoints: {} }, "endpoints: name at least one endpoint"],
  [{ endpoints: { canary: {} } }, "endpoints.canary.url: is required"],
  [{ endpoints: { canary: { url: "http://a.test" } } }, "endpoints.canary.url: must start with https://"],
  [{ endpoints: { canary: { ...canary, comand: "x" } } }, "endpoints.canary.comand: unknown key"],
  [{ endpoints: { canary, 2: canary } }, "an endpoint's name starts with a letter"],
  [
    { endpoints: { canary, prod: { url: `${canary.url}/` } } },
    'endpoints.prod.url: "canary" has the same one',
  ],
  [{ clusters: { test: {} } }, "clusters.test.endpoint: is required"],
  [{ clusters: { test: { endpoint: "canry" } } }, 'no endpoint "canry"; did you mean "canary"?'],
])("names the field of the endpoints (%#)", (fields, mistake) => {
  expect(findMistakes(withEndpoints(fields))).toEqual([expect.stringContaining(mistake)]);
});

test("a cluster need not name the only endpoint", () => {
  expect(
    findMistakes(withEndpoints({ endpoints: { canary }, clusters: { test: {} }, retired: ["gone"] })),
  ).toEqual([]);
});
