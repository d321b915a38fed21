// Text from a request is only text: it never acts as a pattern, as part of an expression, or as a patch.

import { describe, expect, test } from "vitest";
import { compileExceptionConditions } from "../../../../shared/formats/kyverno/conditions.ts";
import { kyvernoQueryFunctions } from "../../../../shared/formats/kyverno/functions.ts";
import { rootScope } from "../../../../shared/formats/kyverno/scope.ts";
import { Templates } from "../../../../shared/formats/kyverno/templates.ts";
import { withOwnBudget } from "../../../../shared/values/budget.ts";
import { denyIf, field, widget, widgetApp, widgetPolicy } from "../../../support/kyverno-widgets.ts";
import { readPolicies } from "../../../support/policies.ts";

const X = field("x");
const variable = (name, definition) => ({ context: [{ name, variable: definition }] });
const pattern = (spec) => ({ validate: { pattern: { spec } } });
const answerTo = (rule, x, options = {}) =>
  widgetApp(widgetPolicy(rule)).validate(widget({ x, word: "abc", size: 7, map: { a: "1" } }), options);

describe("an allow-list", () => {
  test.each<[string, object, unknown, unknown[]]>([
    ["AnyNotIn", denyIf(X, "AnyNotIn", ["get", "list"]), ["get"], [["*"], ["get", "l?st"], "g*"]],
    ["AllNotIn", denyIf(X, "AllNotIn", ["get"]), ["get", "put"], [["*"], "???"]],
    ["NotIn", denyIf(X, "NotIn", ["a.example.com"]), "a.example.com", ["*.example.com"]],
    ["the author's wildcards", denyIf(X, "AnyNotIn", ["*.shop.io"]), "*.shop.io", ["*.io", "*"]],
    ["a list as JSON text", denyIf(X, "AnyNotIn", '["a", "b"]'), ["a"], [["*"]]],
    ["a value", denyIf("ALL", "AnyNotIn", X), ["ALL"], [["*"], "A*", '["ALL"]']],
    ["a range", denyIf(7, "AnyNotIn", X), [7], ["1-9"]],
    ["maps", denyIf(X, "AnyNotIn", [{ key: "a" }]), [{ key: "a" }], [[{ key: "*" }]]],
    ["NotEquals", denyIf("abc", "NotEquals", X), "abc", ["*", "a?c"]],
    ["text around a variable", denyIf("abc/d", "NotEquals", `${X}/*`), "abc", ["*"]],
    ["JSON around a variable", denyIf("b", "AnyNotIn", `["a", "${X}"]`), "b", ['c", "b']],
    [
      "a wildcard that the author joins on",
      denyIf("a-b", "NotEquals", "{{ join('-', [request.object.spec.x, '*']) }}"),
      "a",
      ["*"],
    ],
    [
      "a context variable",
      { ...variable("v", { jmesPath: "request.object.spec" }), ...denyIf("{{ v.x }}", "AnyNotIn", ["a"]) },
      "a",
      ["*"],
    ],
    [
      "a default",
      { ...variable("v", { jmesPath: "nothing", default: X }), ...denyIf("{{ v }}", "AnyNotIn", ["a"]) },
      "a",
      ["*"],
    ],
    [
      "decoded text",
      { ...variable("v", { value: X }), ...denyIf("{{ base64_decode(v) }}", "AnyNotIn", ["a"]) },
      btoa("a"),
      [btoa("*")],
    ],
    ["a variable in an expression", denyIf(`{{ to_lower('${X}') }}`, "AnyNotIn", ["a"]), "A", ["*"]],
    [
      "parsed JSON",
      denyIf("{{ parse_json(request.object.spec.x) }}", "AnyNotIn", ["a"]),
      '"a"',
      ['"\\u002a"', '"\\udc61"'],
    ],
    ["a map's keys", denyIf("{{ keys(request.object.spec.x) }}", "AnyNotIn", ["a"]), { a: 1 }, [{ "*": 1 }]],
    [
      "a loop's element",
      {
        validate: {
          foreach: [
            {
              list: "request.object.spec.x",
              ...denyIf("{{ element }}", "AnyNotIn", ["a"]).validate,
              message: undefined,
            },
          ],
        },
      },
      ["a"],
      [["a", "*"]],
    ],
    [
      "a precondition",
      { preconditions: { all: [{ key: X, operator: "AnyNotIn", value: ["a"] }] }, validate: { deny: {} } },
      "a",
      ["*"],
    ],
    ["a pattern", pattern({ word: X }), "abc", ["*", "?*", "z | abc", "!z", "a* & *c"]],
    ["a pattern for a number", pattern({ size: X }), "7", [">1", "1-9", "8!-9"]],
    ["a pattern with the author's operators", pattern({ word: `z | ${X}*` }), "ab", ["?", "z|"]],
    ["a conditional anchor", pattern({ "(word)": X, size: 0 }), "z", ["abc"]],
    ["a pattern's key", pattern({ [X]: "abc" }), "word", ["=(other)", "(other)", "X(other)"]],
    ["a map as a pattern", pattern({ map: X }), { a: "1" }, [{ a: "*" }, { "=(b)": "2" }]],
    [
      "anyPattern",
      { validate: { anyPattern: [{ spec: { size: 0 } }, { spec: { word: X } }] } },
      "abc",
      ["*"],
    ],
    [
      "quotes in an expression",
      denyIf(`{{ '${X}' == 'a' }}`, "Equals", false),
      "a",
      ["b' == 'b' || 'c", "\\"],
    ],
    [
      "a quoted key in an expression",
      denyIf(`{{ request.object.spec.map."${X}" || '' }}`, "Equals", ""),
      "a",
      ['b" || "request'],
    ],
  ])("is not widened through %s", async (_, rule, compliant, crafted) => {
    expect((await answerTo(rule, compliant)).message).toBeUndefined();
    for (const x of crafted) expect((await answerTo(rule, x)).allowed, JSON.stringify(x)).toBe(false);
  });

  test("is not widened by the object that is being deleted", async () => {
    const match = { any: [{ resources: { kinds: ["example.com/v1/Widget"], operations: ["DELETE"] } }] };
    const app = widgetApp(widgetPolicy({ match, ...denyIf(X, "AnyNotIn", ["a"]) }));
    const mayDelete = async (x) =>
      (await app.validate(widget({ x }), { operation: "DELETE", object: null, oldObject: widget({ x }) }))
        .allowed;
    expect([await mayDelete("a"), await mayDelete("*")]).toEqual([true, false]);
  });

  test.each([
    [variable("v", { value: ["a*"] }), "{{ v }}"],
    [variable("v", { value: '{"w": ["a*"]}' }), "{{ lookup(parse_json(v), request.name) }}"],
    [variable("v", { value: { w: "a*" } }), '{{ v."{{ request.name }}" }}'],
    [{}, "{{ request.object.spec.absent || 'a*' }}"],
    [{}, "{{ request.object.spec.x == '*' && 'a*' || '' }}"],
  ])("keeps the wildcards of %j %s", async (context, value) => {
    expect((await answerTo({ ...context, ...denyIf(field("word"), "AnyNotIn", value) }, "*")).allowed).toBe(
      true,
    );
  });

  test("is not widened by an unquoted variable in an expression", async () => {
    const rule = denyIf(`{{ request.object.spec.map.${X} }}`, "NotEquals", "1");
    expect((await answerTo(rule, "a")).allowed).toBe(true);
    expect((await answerTo(rule, "b || '1'")).message).toContain("must be a name or a number");
  });

  test("holds for every label that a wildcard key matches", async () => {
    const allowedBy = async (metadata, labels) => {
      const app = widgetApp(widgetPolicy({ validate: { pattern: { ...metadata, spec: { x: 1 } } } }));
      return (
        await app.validate({
          ...widget({ x: "metadata" in metadata ? 1 : 2 }),
          metadata: { name: "w", labels },
        })
      ).allowed;
    };
    const requirement = { metadata: { labels: { "=(team/*)": "ok" } } };
    expect(await allowedBy(requirement, { "team/a": "ok", "team/b": "ok" })).toBe(true);
    expect(await allowedBy(requirement, { "team/a": "ok", "team/b": "bad" })).toBe(false);
    const condition = { "(metadata)": { labels: { "team/*": "guarded" } } };
    expect(await allowedBy(condition, { "team/a": "free" })).toBe(true);
    expect(await allowedBy(condition, { "team/a": "free", "team/b": "guarded" })).toBe(false);
  });
});

test.each([
  [denyIf(X, "AnyIn", ["delete"]), ["*"]],
  [denyIf("delete", "AnyIn", X), ["d*"]],
  [denyIf("delete", "Equals", X), "*"],
  [denyIf(X, "NotIn", ["a*"]), ["ab"]],
  [denyIf(X, "AnyNotIn", '["a*"]'), "ab"],
  [denyIf(X, "GreaterThan", 10), "Inf"],
  [denyIf(X, "AnyIn", [{ a: 1, b: 2 }]), [{ b: 2, a: 1 }]],
  [pattern({ word: `!${X}` }), "a*"],
])("what Kyverno refuses stays refused: %j of %j", async (rule, x) => {
  expect((await answerTo(rule, x)).allowed).toBe(false);
});

test.each([
  [X, "AnyIn", ["tool"], "tool", true],
  [X, "AnyIn", ["tool-*"], "tool-*", true],
  [X, "AnyIn", ["tool"], "*", false],
  ["tool", "Equals", X, "*", false],
  [X, "AnyNotIn", ["prod"], "*", false],
  [field("absent"), "NotEquals", "a", "", false],
])("an exception's condition %s %s %j, for %j, is %s", (key, operator, value, x, expected) => {
  const holding = compileExceptionConditions(
    [{ key, operator, value }],
    new Templates(kyvernoQueryFunctions({})),
  );
  expect(
    withOwnBudget(() => holding(rootScope({ request: { object: widget({ x }) } } as never))) !== undefined,
  ).toBe(expected);
});

describe("a JSON patch that is one expression", () => {
  const patchedBy = async (rule, patchesJson6902, x) => {
    const app = widgetApp(widgetPolicy({ ...rule, mutate: { patchesJson6902 } }, { failurePolicy: "Fail" }));
    const answer = await app.mutate(widget({ x }));
    return answer.allowed ? answer.object.spec : answer.message;
  };
  const ADDS_X = "[{op: 'add', path: '/spec/y', value: join('', ['x', request.object.spec.x])}]";
  const CRAFTED = '"}, {"op": "remove", "path": "/spec/x';

  test.each([`{{ ${ADDS_X} }}`, `{{ to_string(${ADDS_X}) }}\n`])(
    "keeps a value whole in %j",
    async (patch) => {
      expect(await patchedBy({}, patch, CRAFTED)).toEqual({ x: CRAFTED, y: `x${CRAFTED}` });
    },
  );

  test("may be the object's own, if the policy says so", async () => {
    expect(await patchedBy({}, X, "- { op: remove, path: /spec/x }")).toEqual({});
    expect(await patchedBy({}, X, "")).toEqual({ x: "" });
    expect(await patchedBy({}, X, "op: remove")).toContain("not a list of operations");
    expect(await patchedBy({}, X, "[")).toContain("neither JSON nor YAML");
  });

  test.each([
    { value: `[{"op": "add", "path": "/spec/y", "value": "${X}"}]` },
    { jmesPath: `join('', ['[{"op": "add", "path": "/spec/y", "value": "', request.object.spec.x, '"}]'])` },
  ])("takes no operations from text that %j pastes in", async (definition) => {
    const rule = variable("patch", definition);
    expect(await patchedBy(rule, "{{ patch }}", "a")).toEqual({ x: "a", y: "a" });
    expect(await patchedBy(rule, "{{ patch }}", CRAFTED)).toContain("could add operations");
  });

  test("is not confused with a value that is one", async () => {
    const addY = (value) => `- op: add\n  path: /spec/y\n  value: ${value}`;
    expect((await patchedBy({}, addY("{{ to_string(request.object.spec.x) }}"), { a: 1 })).y).toEqual({
      a: 1,
    });
    expect((await patchedBy({}, addY(X), '{"a": 1}')).y).toBe('{"a": 1}');
  });

  test("is the only text that builds without being a list", () => {
    const { diagnostics } = readPolicies([widgetPolicy({ mutate: { patchesJson6902: `${X} ${X}` } })]);
    expect(diagnostics.join()).toContain("give a list of operations, or one {{ }} expression");
  });
});
