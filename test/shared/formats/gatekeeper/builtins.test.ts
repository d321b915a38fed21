// FUZZ_SEED and FUZZ_SCALE give other and longer runs.

import { execFileSync } from "node:child_process";
import * as fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { hostBuiltins } from "../../../../shared/formats/gatekeeper/builtins.ts";
import { Machine } from "../../../../shared/formats/gatekeeper/machine.ts";
import { Wasm } from "../../../../shared/formats/gatekeeper/wasm.ts";
import * as regex from "../../../../shared/languages/cel/library/regex.ts";
import { withOwnBudget } from "../../../../shared/values/budget.ts";
import * as hashes from "../../../../shared/values/digests.ts";
import { parseJson, stringifyJson } from "../../../../shared/values/json-text.ts";
import { jsonEqual } from "../../../../shared/values/json.ts";
import { parseYaml } from "../../../../shared/values/yaml/parse.ts";
import { reviewOf } from "../../../support/app.ts";
import { constraint, template } from "../../../support/gatekeeper.ts";
import { pod } from "../../../support/objects.ts";
import { readPolicies } from "../../../support/policies.ts";
import { createProject } from "../../../support/project.ts";
import { ARGUMENTS } from "../../../support/rego-cases.ts";

const seed = Number(process.env.FUZZ_SEED ?? 12);
const numRuns = 200 * Number(process.env.FUZZ_SCALE ?? 1);

const CASES = [
  { name: "sprintf", args: ["%x", ["ab"]] },
  { name: "time.parse_rfc3339_ns", args: ["2024-02-30T00:00:00Z"] },
  { name: "time.parse_duration_ns", args: ["1μs"] },
];
for (const [name, parts] of Object.entries(ARGUMENTS))
  for (const args of await fc.sample(fc.tuple(...parts), { seed, numRuns, unbiased: true }))
    CASES.push({ name, args });

const rules = Object.entries(ARGUMENTS).map(([name, parts]) => {
  const call = `${name}(${parts.map((_, at) => `term(a[${at}])`).join(", ")})`;
  // opa would print a number as it was written, such as +1, which is not JSON.
  return `call("${name}", a) := ${name === "to_number" ? `round(${call} * 1000) % 1000003` : call}`;
});
const REGO = `package p
flat(x) := {item | some item in x.set} if x.set
else := {pair[0]: pair[1] | some pair in x.pairs} if x.pairs
else := x
term(x) := [flat(item) | some item in x] if is_array(x)
else := flat(x) if flat(x) != x
else := {key: flat(item) | some key, item in x} if is_object(x)
else := x
${rules.join("\n")}
answer(c) := [result | result := call(c.name, c.args)]
violation contains {"msg": "", "answer": answer(input.review.case)}
`;

/** What Postern cannot answer is an error, which refuses. The docs list these. */
const KNOWN_REFUSALS = /sprintf does not support|two groups one name|parsers may overlook/;

let ours, theirs;
beforeAll(async () => {
  const source = { version: "v1", rego: REGO };
  const { policies, diagnostics } = readPolicies([
    template("A", { code: [{ engine: "Rego", source }] }),
    constraint("A"),
  ]);
  expect(diagnostics).toEqual([]);
  const [{ wasm, policy }] = policies;
  const machine = new Machine(new Wasm.Module(wasm!), hostBuiltins({ regex, hashes, parseYaml }), {
    reviewFields: true,
    dataFields: true,
    unsynced: [],
  });
  const { request } = reviewOf(pod());
  ours = (one) =>
    withOwnBudget(() => machine.evaluate(policy.body.rego.entrypoint, { ...request, case: one }))[0].answer;

  using project = await createProject({ "p.rego": REGO, "cases.json": stringifyJson(CASES) });
  const query = "[data.p.answer(c) | some c in input]";
  const options = { cwd: project.root, encoding: "utf8", maxBuffer: 2 ** 30 } as const;
  theirs = parseJson(
    execFileSync("opa", ["eval", "-d", "p.rego", "-i", "cases.json", "-f", "raw", query], options),
  );
}, 600_000);

test("every built-in that Postern supplies has cases, but for the clock", () => {
  expect(Object.keys(hostBuiltins({})).sort()).toEqual([...Object.keys(ARGUMENTS), "time.now_ns"].sort());
});

test.each(Object.keys(ARGUMENTS))("%s answers as opa does", { timeout: 600_000 }, (name) => {
  const disagreements: string[] = [];
  let defined = 0;
  for (const [index, one] of CASES.entries()) {
    if (one.name !== name) continue;
    let postern;
    try {
      postern = ours(one);
    } catch (error) {
      postern = String(error);
      if (KNOWN_REFUSALS.test(postern)) continue;
    }
    defined += theirs[index].length;
    if (!jsonEqual(postern, theirs[index]))
      disagreements.push(stringifyJson({ args: one.args, postern, opa: theirs[index] }));
  }
  expect(disagreements.sort((left, right) => left.length - right.length).slice(0, 14)).toEqual([]);
  expect(defined).toBeGreaterThan(numRuns / 10);
});
