// Screens take no more work and memory than they need.

import { setImmediate } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, test, vi } from "vitest";
import { releaseMemos } from "../../../../infra/base/memos.ts";
import { manifestsOf } from "../../../../infra/base/yaml/objects.ts";
import { parseDocuments } from "../../../../infra/base/yaml/read.ts";
import { toYaml } from "../../../../infra/base/yaml/write.ts";
import { screenOfKyverno } from "../../../../infra/formats/kyverno/screen/index.ts";
import { readLibrary } from "../../../../infra/formats/load.ts";
import { screenWith } from "../../../../infra/manifests/screens/front-end.ts";
import { exceeds, fixed, sum } from "../../../../infra/manifests/screens/logic/amounts.ts";
import { digestOf } from "../../../../infra/manifests/screens/logic/digest.ts";
import * as logic from "../../../../infra/manifests/screens/logic/formula.ts";
import { inputFor } from "../../../../infra/manifests/screens/logic/input.ts";
import { toCel } from "../../../../infra/manifests/screens/logic/print.ts";
import { at, field, variableOver } from "../../../../infra/manifests/screens/logic/terms.ts";
import { hasText, isSame } from "../../../../infra/manifests/screens/logic/tests.ts";
import { admit } from "../../../../infra/offline/testing.ts";
import { validator } from "../../../../shared/index.ts";
import { pod } from "../../../support/objects.ts";
import { clusterPolicy } from "../../../support/policies.ts";

const { and, FALSE, has, isKind, isOneOf, not, or, some, TRUE, unknown } = logic;
const input = inputFor("Pod", false);
const name = at(input.object, ["metadata", "name"]);
const node = at(input.object, ["spec", "nodeName"]);
const containers = at(input.object, ["spec", "containers"]);

function objector(frontEnd) {
  const handler = validator({ name: "no", match: { kinds: ["Pod"] }, validate: () => [{ message: "no" }] });
  screenWith(handler, frontEnd);
  return handler;
}

test("a screen that plainly sends a request is not written as CEL", async () => {
  const write = vi.fn(() => "false");
  const handler = objector(({ object }) => {
    const term = at(object, ["metadata", "name"]);
    return or(isOneOf(term, ["web"]), logic.test("watched", { terms: [term], write }));
  });
  expect((await admit(handler, pod())).violations).toHaveLength(1);
  expect(write).not.toHaveBeenCalled();
});

test("a wrong screen is still found where only its CEL can add up a list", async () => {
  const withMoreThan = (count) =>
    objector(({ object }) =>
      exceeds(sum(variableOver(at(object, ["spec", "containers"]), "list"), fixed(1)), fixed(count)),
    );
  await expect(admit(withMoreThan(5), pod())).rejects.toThrow("its screen would have kept");
  expect((await admit(withMoreThan(0), pod())).violations).toHaveLength(1);
});

test("podSecurity rules derive only the checks in which they differ", () => {
  const derivations = (podSecurity) => {
    const text = toYaml(clusterPolicy({ validate: { podSecurity: { version: "v1.29", ...podSecurity } } }));
    const [read] = readLibrary(manifestsOf(parseDocuments(text, "policy.yaml"))).policies;
    const fromCode = vi.fn(() => FALSE);
    screenOfKyverno(read, input, fromCode);
    return fromCode.mock.calls.length;
  };
  expect(derivations({ level: "restricted" })).toBeGreaterThan(15);
  expect(derivations({ level: "restricted", exclude: [{ controlName: "Host Namespaces" }] })).toBe(1);
});

test("a digest tells formulas apart by each of their parts, and not by their unknowns", () => {
  const outer = variableOver(containers, "list");
  const inner = variableOver(containers, "list", [outer]);
  const pairs = (left, right) =>
    some(outer, some(inner, and(isSame(field(left, "name"), field(right, "image")))));
  const formulas = [
    TRUE,
    FALSE,
    has(name),
    has(node),
    not(has(name)),
    isKind(field(input.object, "other"), "list"),
    isKind(field(input.object, "other"), "map"),
    isOneOf(field(input.object, "other"), ["1"]),
    isOneOf(field(input.object, "other"), [1]),
    hasText(name, "startsWith", "a"),
    hasText(name, "startsWith", "b"),
    or(has(name), has(node)),
    and(has(name), has(node)),
    pairs(outer, inner),
    pairs(inner, outer),
    exceeds(sum(outer, fixed(1)), fixed(5)),
    exceeds(sum(outer, fixed(2)), fixed(5)),
  ];
  expect(new Set(formulas.map(digestOf)).size).toBe(formulas.length);
  expect(digestOf(and(has(name), unknown([])))).toBe(digestOf(has(name)));
});

test("a release lets go of formulas, and those in use stay the only ones of their shape", async () => {
  setFlagsFromString("--expose-gc");
  const kept = or(has(name), isOneOf(node, ["kept"]));
  const dropped = new WeakRef(and(kept, isOneOf(name, ["dropped"]), unknown([])));
  toCel(dropped.deref());
  digestOf(dropped.deref());
  releaseMemos();
  await setImmediate();
  runInNewContext("gc")();
  expect(dropped.deref()).toBeUndefined();
  expect(or(has(name), isOneOf(node, ["kept"]))).toBe(kept);
});
