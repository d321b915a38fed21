import { expect, test } from "vitest";
import { testApp } from "../../../support/app.ts";
import { LOOPS, podOfContainers } from "../../../support/kyverno-loops.ts";
import { clusterPolicy, handlersFrom } from "../../../support/policies.ts";

const mutated = (rule, object) =>
  testApp(handlersFrom([clusterPolicy(rule)])).mutate(object, { timeout: 30 });

// Going through the containers once for each of them would take 16 million steps, which is past the budget.
test.each([
  ["default requests", ({ spec }) => spec.containers.filter((one) => one.resources.requests.cpu === "50m")],
  [
    "a mirror's registry",
    ({ spec }) => spec.containers.filter((one, at) => one.image === `mirror.test/team/app${at}:1.2`),
  ],
  ["an annotation for each", ({ metadata }) => Object.keys(metadata.annotations)],
  ["a JSON patch", ({ metadata }) => Object.keys(metadata.annotations)],
  ["a nested loop", ({ spec }) => spec.containers.filter((one) => one.env[0].value === "new")],
])("a loop that adds %s gets through 4,000 containers", async (name, editsOf) => {
  const answer = await mutated(LOOPS[name], podOfContainers(4000));
  expect(answer.warnings).toEqual([]);
  expect(editsOf(answer.object)).toHaveLength(4000);
});

const COUNT = "{{ length(request.object.metadata.annotations || `{}`) }}";
const annotating = (list, key, value) => ({
  list,
  order: "Ascending",
  patchStrategicMerge: { metadata: { annotations: { [key]: value } } },
});
const annotationsAfter = async (...foreach) =>
  (await mutated({ mutate: { foreach } }, podOfContainers(2))).object.metadata.annotations;
const NAMES = "request.object.spec.containers[].name";

test("request.object stands still during a loop, and the next loop sees its edits", async () => {
  const loops = ["first", "second"].map((name) => annotating(NAMES, `${name}-{{ element }}`, `saw ${COUNT}`));
  expect(await annotationsAfter(...loops)).toEqual({
    "first-c0": "saw 0",
    "first-c1": "saw 0",
    "second-c0": "saw 2",
    "second-c1": "saw 2",
  });
});

test("a nested loop sees all edits so far only after a sibling that made one", async () => {
  const foreach = ["first", "second"].map((name) =>
    annotating("[element]", `${name}-{{ element }}`, `saw ${COUNT}`),
  );
  expect(await annotationsAfter({ list: NAMES, foreach })).toEqual({
    "first-c0": "saw 0",
    "second-c0": "saw 1",
    "first-c1": "saw 0",
    "second-c1": "saw 3",
  });
});

test("anchors see what earlier elements did", async () => {
  expect(await annotationsAfter(annotating(NAMES, "+(first)", "{{ element }}"))).toEqual({ first: "c0" });
});

test("an edit of what a JSON patch copied leaves the source alone", async () => {
  const patchesJson6902 = JSON.stringify([
    { op: "add", path: "/metadata/labels/a", value: "1" },
    { op: "copy", from: "/metadata/labels", path: "/metadata/annotations" },
    { op: "add", path: "/metadata/annotations/b", value: "2" },
  ]);
  const { metadata } = (await mutated({ mutate: { patchesJson6902 } }, podOfContainers(1))).object;
  expect([metadata.labels, metadata.annotations]).toEqual([{ a: "1" }, { a: "1", b: "2" }]);
});
