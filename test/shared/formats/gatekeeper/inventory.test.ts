import { expect, test } from "vitest";
import { testApp } from "../../../support/app.ts";
import { appWithFacts } from "../../../support/facts.ts";
import { constraint, regoPolicy, template } from "../../../support/gatekeeper.ts";
import { hostsOf, ingress, storedIngresses, UNIQUE_HOSTS } from "../../../support/ingress-hosts.ts";
import { pod } from "../../../support/objects.ts";
import { handlersFrom, readPolicies } from "../../../support/policies.ts";

test("a template joins 20 hosts with 10,000 stored Ingresses", async () => {
  const app = await appWithFacts(handlersFrom(UNIQUE_HOSTS), storedIngresses(10_000));
  const hosts = [...hostsOf("new", 19), "h1.app-9999.example.com"];
  expect((await app.validate(ingress("shop", "new", hosts), { timeout: 30 })).message).toBe(
    "uniquehosts: h1.app-9999.example.com belongs to team-499/app-9999",
  );
}, 60_000);

test("the work inside a built-in is paid for", async () => {
  const body = `text := input.review.object.metadata.annotations.text
    numbers.range(1, 5000)[_]
    contains(text, "b")
    msg := "found"`;
  const app = testApp(handlersFrom(regoPolicy("Search", body)));
  const answer = await app.validate(pod({ metadata: { annotations: { text: "a".repeat(200_000) } } }), {
    timeout: 30,
  });
  expect(answer.message).toContain("budget");
});

const HEADER =
  "package p\nimport future.keywords\nimport data.lib.x\nimport data.inventory.cluster as stored";
const LIB = "package lib.x\nname(o) = o.name";
const HELPERS = `
size(o) = o.size { o.big } else = o.small
same(o, o) = true
limit = 1`;

// Each case reads below a key of its own, so that one build serves all.
const CASES = {
  "a path": ["data.inventory.cluster.KEY[_].a.b == 1", { "*": { a: { b: true } } }],
  "a variable": ["o := stored.KEY; o.a == 1; p := o.b; p[_] == 1", { a: true, b: { "*": true } }],
  "a unification": ["stored.KEY = o; o.a == 1", { a: true }],
  "a test of presence": ["not stored.KEY.a", { a: {} }],
  "some and every": [
    "some o in stored.KEY; every k, p in o.a { p.b == k }",
    { "*": { a: { "*": { b: true } } } },
  ],
  "a function with an else": ["size(stored.KEY) == 1", { size: true, big: {}, small: true }],
  "a lib's function": ["x.name(stored.KEY) == 1", { name: true }],
  "object.get": ['object.get(stored.KEY, "a", {}).b == 1', { a: { b: true } }],
  "a named key beside any key": [
    "stored.KEY[_].a == 1; stored.KEY.k.b == 1",
    { "*": { a: true }, k: { a: true, b: true } },
  ],
  "a built-in": ["o := stored.KEY; o.a == 1; count(o) == 1", true],
  "a comparison": ["o := input.review.object; o = stored.KEY", true],
  "two unifications": ["o = stored.KEY; o = input.review.object", true],
  "a rule's value": ["limit = stored.KEY", true],
  "a pattern": ['{"a": a} := stored.KEY', true],
  "a repeated parameter": ["same(stored.KEY, input.review.object)", true],
  "a function's output": ["size(input.review.object, stored.KEY)", true],
  "a comprehension": ["count([o | o := stored.KEY]) == 1", true],
  "a key": ["input.review.object[stored.KEY]", true],
  "another input": ["limit with input as stored.KEY", true],
};

function dataFieldsOf(bodies) {
  const rules = bodies.map((body) => `violation[{"msg": "no"}] { ${body} }`);
  const rego = [HEADER, HELPERS, ...rules].join("\n");
  const { policies, diagnostics } = readPolicies([
    UNIQUE_HOSTS[0],
    template("A", { rego, libs: [LIB] }),
    constraint("A"),
  ]);
  expect(diagnostics).toEqual([]);
  return policies[0].policy.body.rego.dataFields;
}

test("only what templates can read of the inventory is copied", () => {
  const cases = Object.entries(CASES);
  const fields = dataFieldsOf(cases.map(([name, [body]]) => body.replaceAll(".KEY", `["${name}"]`)));
  expect(fields.inventory.cluster).toEqual(Object.fromEntries(cases.map(([name, [, read]]) => [name, read])));
});

test("all of it is copied where one function may stand in for another", () => {
  expect(dataFieldsOf(["size(stored.a) == 1 with size as count"])).toBe(true);
});
