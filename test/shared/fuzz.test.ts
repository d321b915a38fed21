// Seeded, so that a failure repeats. FUZZ_SEED and FUZZ_SCALE try other and more inputs.

import * as fc from "fast-check";
import { expect, test } from "vitest";
import { mutator, validator } from "../../shared/admission/handler.ts";
import { formatImage, parseImage } from "../../shared/kubernetes/images.ts";
import { canonicalQuantity, parseQuantity } from "../../shared/kubernetes/quantity.ts";
import { SourceError } from "../../shared/languages/cel/ast.ts";
import { compileCel } from "../../shared/languages/cel/compile.ts";
import { Functions } from "../../shared/languages/cel/library.ts";
import { BASE_LIBRARIES } from "../../shared/languages/cel/library/index.ts";
import { library as regex } from "../../shared/languages/cel/library/regex.ts";
import { parseCel } from "../../shared/languages/cel/parser.ts";
import { CelError } from "../../shared/languages/cel/values.ts";
import { BudgetExceeded, withOwnBudget } from "../../shared/values/budget.ts";
import { diff } from "../../shared/values/diff.ts";
import { applyPatch } from "../../shared/values/json-patch.ts";
import { reviewOf, testApp } from "../support/app.ts";
import { regoPolicy } from "../support/gatekeeper.ts";
import { deployment, object, pod } from "../support/objects.ts";
import { admissionPolicy, clusterPolicy, handlersFrom } from "../support/policies.ts";

const { FUZZ_SEED = 9, FUZZ_SCALE = 1 } = process.env;
const sample = (arbitrary, runs) =>
  fc.sample(arbitrary, { numRuns: runs * Number(FUZZ_SCALE), seed: Number(FUZZ_SEED) });
const word = (words) => fc.constantFrom(...words.split(" "));
const soup = (words, maxLength) => fc.array(word(words), { maxLength }).map((parts) => parts.join(""));

const KEYS = ["__proto__", "constructor", "toString", "hasOwnProperty", "length"];
const { json } = fc.letrec((tie) => ({
  json: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(null, true, 0, -1.5, "", "a", "*", "{{ a }}"),
    fc.array(tie("json"), { maxLength: 3 }),
    fc
      .array(fc.tuple(fc.constantFrom(...KEYS, "name", "a/~"), tie("json")), { maxLength: 3 })
      .map(Object.fromEntries),
  ),
}));

const functions = new Functions([...BASE_LIBRARIES, regex]);
function crashesOfCel(sources) {
  const data = JSON.parse('{"a":[1,"b",{"c":null}],"__proto__":{"d":1.5}}');
  const variable = (name) => (name === "o" || name === "x" ? () => data : undefined);
  const crashes = new Map();
  for (const source of sources) {
    try {
      withOwnBudget(() => compileCel(parseCel(source), { functions, variable })({}));
    } catch (error) {
      if (![SourceError, CelError, BudgetExceeded].some((type) => error instanceof type))
        crashes.set(String(error), source);
    }
  }
  return [...crashes];
}

test("CEL's parser fails only with its own error", async () => {
  const tokens = `o . ? : ( ) [ ] { } , ! - == && 1 0x 1e u .5 ' " ''' r b \\ \\u \\U \\x d800 FFFFFFFF \\777 // \n \` in has all __proto__ 😀`;
  expect(crashesOfCel(await sample(soup(tokens, 8), 10_000))).toEqual([]);
});

test("CEL's evaluator fails only with its own errors", async () => {
  const leaf = word(
    "o x o.a o.__proto__ o.constructor o.?a 0 -1 2 9223372036854775807 -9223372036854775808 18446744073709551615u 0.5 1e308 (0.0/0.0) '' 'a' '%s%d' '(' '😀' 'constructor' b'\\xff' null true [] {} [2,1] ['a'] duration('1h') timestamp(0) int optional.none()",
  );
  const method = word(
    "size contains startsWith matches find findAll charAt indexOf lastIndexOf substring replace split join format trim reverse slice flatten distinct sort sum min max orValue value getHours getDayOfYear",
  );
  const global = word(
    "int uint double string bytes bool type dyn size duration timestamp lists.range optional.of sets.contains strings.quote",
  );
  const { cel } = fc.letrec((tie) => {
    const [one, few] = [tie("cel"), fc.array(tie("cel"), { maxLength: 2 })];
    const form = (write, ...parts) => fc.tuple(...parts).map((values) => write(...values));
    return {
      cel: fc.oneof(
        { maxDepth: 2 },
        leaf,
        form((a, op, b) => `(${a} ${op} ${b})`, one, word("+ - * / % == < in && ||"), one),
        form((a, name, args) => `(${a}).${name}(${args})`, one, method, few),
        form((name, a) => `${name}(${a})`, global, one),
        form((a, name, b) => `(${a}).${name}(x, ${b})`, one, word("all map filter exists_one sortBy"), one),
        form((a, b) => `(${a})[${b}]`, one, one),
        form((a, b) => `{${a}: ${b}}`, one, one),
      ),
    };
  });
  expect(crashesOfCel(await sample(cel, 12_000))).toEqual([]);
}, 60_000);

test("a quantity keeps its value in canonical form", async () => {
  for (const text of await sample(soup("0 1 5 1024 999 . - + e E m n k Ki Gi i", 5), 10_000)) {
    const nanos = parseQuantity(text);
    if (nanos !== undefined && nanos < 10n ** 100n && nanos > -(10n ** 100n))
      expect(parseQuantity(canonicalQuantity(text)), text).toBe(nanos);
  }
});

test("an image reference means the same when written in full", async () => {
  const parts = `a a b.io localhost docker.io index. A / / : 5000 . - _ [::1] @ @sha256:${"0".repeat(64)}`;
  for (const text of await sample(soup(parts, 6), 15_000)) {
    const image = parseImage(text);
    if (image) expect(parseImage(formatImage(image)), text).toEqual(image);
  }
});

test("a diff applies, whatever the keys", async () => {
  for (const [before, after] of await sample(fc.tuple(json, json), 3000))
    expect(diff(applyPatch(before, diff(before, after)), after)).toEqual([]);
});

const noLatest = (name) =>
  validator({
    name,
    match: { kinds: ["Pod"] },
    controllers: "deny",
    validate: ({ spec }) => (spec.containers[0].image.endsWith(":latest") ? [{ message: "latest" }] : []),
  });
const imported = (...documents) => handlersFrom(documents.flat());
const IMAGE = "object.spec.containers[0].image";

function pathsIn(value, path = []) {
  const children = typeof value === "object" && value !== null ? Object.entries(value) : [];
  return [path, ...children.flatMap(([key, child]) => pathsIn(child, [...path, key]))];
}

test.each([
  ["TypeScript", () => [noLatest("a"), noLatest("b")], pod],
  ["TypeScript on a workload", () => [noLatest("a"), noLatest("b")], deployment],
  [
    "CEL",
    () => imported(admissionPolicy("a", { validations: [{ expression: `!${IMAGE}.endsWith(':latest')` }] })),
    pod,
  ],
  [
    "Kyverno",
    () =>
      imported(clusterPolicy({ validate: { pattern: { spec: { containers: [{ image: "!*:latest" }] } } } })),
    pod,
  ],
  [
    "Rego",
    () => imported(regoPolicy("A", `endswith(input.review.${IMAGE}, ":latest")\nmsg := "latest"`)),
    pod,
  ],
])("no junk beside a violation gets it past %s", async (_, handlers, make) => {
  const exceptions = [{ handler: "*", namespace: "*", image: "trusted.io/*", reason: "trusted" }];
  const app = testApp(handlers(), { exceptions });
  const url = await app.urlOf("validate");
  const subject = make({ image: "nginx:latest", metadata: { labels: { a: "b" } } });
  const review = reviewOf(subject);
  const fields = fc.constantFrom(
    ...KEYS,
    "labels",
    "annotations",
    "initContainers",
    "name",
    "status",
    "userInfo",
  );
  const places = fc.constantFrom(...pathsIn(review).filter((path) => path.length > 0));
  for (const [place, key, value] of await sample(fc.tuple(places, fields, json), 400)) {
    const copy = structuredClone(review);
    const parent = place.slice(0, -1).reduce((node, step) => node[step], copy);
    if (!Array.isArray(parent)) Object.defineProperty(parent, key, { value, enumerable: true });
    const body = JSON.stringify(copy);
    const answer = await app.post(url, body);
    if (answer.status !== 400) expect((await answer.json()).response.allowed, body).toBe(false);
  }
});

test("a damaged body gets a review or a 400", async () => {
  const app = testApp([noLatest("a")]);
  const [url, body] = [await app.urlOf("validate"), JSON.stringify(reviewOf(pod()))];
  const edit = fc.tuple(
    fc.nat(body.length),
    fc.nat(8),
    soup(`" { } [ ] : , \\ null 12345678901234567890`, 2),
  );
  for (const [at, length, text] of await sample(edit, 1500))
    expect([200, 400]).toContain(
      (await app.post(url, body.slice(0, at) + text + body.slice(at + length))).status,
    );
});

test.each(KEYS)("validators read the key %s as data", async (key) => {
  const app = testApp(
    imported(
      admissionPolicy("cel", { validations: [{ expression: `'${key}' in object.spec.extra` }] }),
      clusterPolicy({ validate: { pattern: { spec: { extra: { [key]: "*" } } } } }),
    ),
  );
  const withExtra = (extra) => app.validate(pod({ spec: { extra } }));
  expect((await withExtra({ [key]: "a" })).allowed).toBe(true);
  expect((await withExtra({})).message.split("\n")).toHaveLength(2);
});

test.each(KEYS)("mutators keep and write the key %s as data", async (key) => {
  const setters = (name) => [
    imported(clusterPolicy({ mutate: { patchStrategicMerge: { spec: { extra: { [name]: "new" } } } } })),
    imported(
      object("mutations.gatekeeper.sh/v1", "Assign", "set", {
        spec: {
          applyTo: [{ groups: [""], versions: ["v1"], kinds: ["Pod"] }],
          location: `spec.extra.${name}`,
          parameters: { assign: { value: "new" } },
        },
      }),
    ),
  ];
  const draft = mutator({
    name: "a",
    match: { kinds: ["Pod"] },
    mutate: ({ spec }) => void (spec.extra.other = "new"),
  });
  const patchBy = async (handlers, extra) => (await testApp(handlers).mutate(pod({ spec: { extra } }))).patch;
  const adding = (name) => [{ op: "add", path: `/spec/extra/${name}`, value: "new" }];
  for (const handlers of setters(key)) expect(await patchBy(handlers, {})).toEqual(adding(key));
  for (const handlers of [...setters("other"), [draft]])
    for (const value of ["a", { polluted: true }, null])
      expect(await patchBy(handlers, { [key]: value })).toEqual(adding("other"));
  const inside = mutator({
    name: "a",
    match: { kinds: ["Pod"] },
    mutate: ({ spec }) => void (spec.extra[key].polluted = "new"),
  });
  expect(await patchBy([inside], { [key]: {} })).toEqual(adding(`${key}/polluted`));
  expect({}.polluted).toBeUndefined();
});
