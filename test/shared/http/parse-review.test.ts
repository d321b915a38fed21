import * as fc from "fast-check";
import { mutator, validator } from "postern";
import { afterEach, expect, test, vi } from "vitest";
import { parseReview } from "../../../shared/http/parse-review.ts";
import { reviewOf, testApp } from "../../support/app.ts";
import { configMap } from "../../support/objects.ts";

afterEach(() => vi.restoreAllMocks());

test("no content of a review makes it parse differently", async () => {
  const text = fc.constantFrom(
    "a",
    "]",
    "x]},",
    '"',
    "\\",
    ',"oldObject":{',
    '"managedFields":[',
    ',"options":',
  );
  const key = fc.constantFrom(
    "a",
    "oldObject",
    "managedFields",
    "dryRun",
    "options",
    "metadata",
    '"managedFields',
  );
  const { value, map } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(0, true, false),
      text,
      fc.array(tie("value"), { maxLength: 2 }),
      tie("map"),
    ),
    map: fc.dictionary(key, tie("value"), { maxKeys: 4, noNullPrototype: true }),
  }));
  const managedFields = fc.option(fc.array(fc.record({ manager: text, fieldsV1: map }), { maxLength: 2 }), {
    nil: undefined,
  });
  const object = fc.record({ data: value, metadata: fc.record({ name: text, managedFields }), spec: map });
  const request = fc.record({
    userInfo: fc.option(map),
    object: fc.option(object),
    oldObject: fc.option(object),
    dryRun: fc.boolean(),
    options: fc.option(
      fc.record({ preconditions: fc.constant({}), dryRun: fc.constant(["All"]), fieldManager: text }),
    ),
  });
  let deferred = 0;
  await fc.assert(
    fc.property(request, (one) => {
      const body = JSON.stringify({ request: one });
      const review = parseReview(body);
      if (Object.getOwnPropertyDescriptor(review.request, "oldObject").get) deferred++;
      expect(JSON.stringify(review)).toBe(body);
    }),
    { seed: 16, numRuns: 3000 },
  );
  expect(deferred).toBeGreaterThan(300);
});

const managedFields = [{ manager: "new-manager", fieldsV1: { "f:data": {} } }];
const sent = configMap("a", { metadata: { labels: { app: "shop" }, managedFields }, data: { a: "new" } });
const oldObject = configMap("a", { data: { a: "old-value" } });
const match = { kinds: ["ConfigMap"] };

test("what no handler reads is not parsed", async () => {
  const relabel = ({ metadata }) => void (metadata.labels = { ...metadata.labels, team: "a" });
  const app = testApp([
    validator({
      name: "any",
      match: { ...match, objectSelector: { matchLabels: { app: "shop" } } },
      validate: () => [],
    }),
    mutator({ name: "label", match, mutate: relabel }),
  ]);
  const parse = vi.spyOn(JSON, "parse");
  const answerTo = async (phase, options) =>
    (await app.post(await app.urlOf(phase), JSON.stringify(reviewOf(sent, options)))).text();

  expect(await answerTo("validate", { oldObject })).toContain('"allowed":true');
  expect(await answerTo("mutate", {})).toContain(
    btoa('[{"op":"add","path":"/metadata/labels/team","value":"a"}]'),
  );
  const parsed = parse.mock.calls.filter(([text]) => !text.includes("sourcesContent")).join();
  expect(parsed).toContain('"data":{"a":"new"}');
  expect(parsed).not.toMatch(/new-manager|old-value/);
});

test("a deferred part is an ordinary field to a handler", async () => {
  const validate = (object, { ...rest }) => [
    { message: `${structuredClone(object).metadata.managedFields[0].manager} ${rest.oldObject.data.a}` },
  ];
  const answer = await testApp([validator({ name: "reads", match, validate })]).validate(sent, { oldObject });
  expect(answer.message).toBe("reads: new-manager old-value");
});

test.each([
  [(metadata) => delete metadata.managedFields, undefined],
  [(metadata) => (metadata.managedFields = []), []],
  [(metadata) => (metadata.managedFields[0].manager = "b"), [{ ...managedFields[0], manager: "b" }]],
  [(metadata) => (delete metadata.managedFields, (metadata.managedFields = [{}])), [{}]],
])("a mutator can change managedFields: %s", async (edit, expected) => {
  const app = testApp([mutator({ name: "edit", match, mutate: ({ metadata }) => void edit(metadata) })]);
  expect((await app.mutate(sent)).object.metadata.managedFields).toEqual(expected);
});
