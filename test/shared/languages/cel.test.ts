import { tests } from "@bufbuild/cel-spec/testdata/conformance.js";
import { expect, test } from "vitest";
import { compileCel } from "../../../shared/languages/cel/compile.ts";
import { Functions } from "../../../shared/languages/cel/library.ts";
import { BASE_LIBRARIES } from "../../../shared/languages/cel/library/index.ts";
import { library as regex } from "../../../shared/languages/cel/library/regex.ts";
import { parseCel } from "../../../shared/languages/cel/parser.ts";
import { duration, timestamp } from "../../../shared/languages/cel/time.ts";
import * as values from "../../../shared/languages/cel/values.ts";
import { withOwnBudget } from "../../../shared/values/budget.ts";
import { bytesOfLatin1 } from "../../../shared/values/bytes.ts";
import { parseDuration } from "../../../shared/values/duration.ts";
import { parseTimestamp } from "../../../shared/values/time.ts";

const functions = new Functions([...BASE_LIBRARIES, regex]);

const READERS = {
  nullValue: () => null,
  boolValue: (value) => value,
  stringValue: (value) => value,
  int64Value: (text) => values.int(BigInt(text)),
  uint64Value: (text) => values.uint(BigInt(text)),
  doubleValue: (value) => values.double(Number(value)),
  bytesValue: (text) => bytesOfLatin1(atob(text)),
  typeValue: (name) => new values.Box(values.TYPE, name),
  listValue: (list) => (list.values ?? []).map(read),
  mapValue: (map) =>
    values.mapOf((map.entries ?? []).map(({ key, value }) => ({ key: read(key), value: read(value) }))),
  objectValue: (any) =>
    any["@type"].endsWith("Duration")
      ? duration(parseDuration(any.value))
      : timestamp(parseTimestamp(any.value)),
};

function read(value) {
  const [[kind, content]] = Object.entries(value);
  return READERS[kind](content);
}

/** A form in which two values are equal only if their types are too. */
function exact(value) {
  if (Array.isArray(value)) return value.map(exact);
  if (values.isMap(value))
    return new Map(values.keysOf(value).map((key) => [exact(key), exact(values.mapGet(value, key))]));
  const content = value instanceof values.Box ? value.value : value;
  // The suite's JSON has lost the sign of zero.
  return `${values.typeName(value)} ${String(content)}`;
}

/** `cel.block` is an optimiser's notation, which no policy can use. It means the same as nested `cel.bind`. */
function withoutBlocks(expr) {
  return expr
    .replace(/cel\.index\((\d+)\)/g, "block$1")
    .replace(/cel\.iterVar\((\d+), (\d+)\)/g, "item$1_$2");
}

function block({ args: [{ items }, body] }, compiler) {
  const bind = (inner, { value }, index) => ({
    kind: "call",
    name: "cel.bind",
    args: [{ kind: "name", name: `block${index}` }, value, inner],
  });
  return compiler.compile(items.reduceRight(bind, body));
}

function evaluate({ expr, bindings = {}, container }) {
  const variable = (name) => {
    const binding = bindings[`${container}.${name}`] ?? bindings[name];
    return binding && (() => read(binding.value));
  };
  const compiled = compileCel(parseCel(withoutBlocks(expr)), {
    variable,
    functions,
    macro: (name) => (name === "cel.block" ? block : undefined),
    strictPresence: true,
    unchecked: true,
  });
  return withOwnBudget(() => compiled(undefined));
}

function whyLeftOut(suite, { expr, bindings, value, checkOnly, typedResult }) {
  if (checkOnly || (typedResult && !typedResult.result)) return "type checker";
  const objects = JSON.stringify([bindings, value, typedResult]).match(/"@type":"[^"]*"/g) ?? [];
  const usesMessage =
    /TestAllTypes|TestRequired|NestedTestAllTypes|GlobalEnum|Value\{|google\.protobuf\.(?!Timestamp\b(?!\{)|Duration\b(?!\{))|cel\.expr\./.test(
      expr,
    );
  if (usesMessage || suite === "enums" || objects.some((type) => !/Duration|Timestamp/.test(type)))
    return "protobuf";
  return undefined;
}

const cases = tests.suites.flatMap((suite) =>
  (suite.suites ?? []).flatMap((section) =>
    (section.tests ?? []).map(({ original }) => ({
      name: `${suite.name}/${section.name}/${original.name}`,
      original,
      leftOut: whyLeftOut(suite.name, original),
    })),
  ),
);

test("every conformance case that needs no protobuf message or type checker passes", () => {
  const failures = cases.flatMap(({ name, original, leftOut }) => {
    if (leftOut) return [];
    let actual;
    try {
      actual = exact(evaluate(original));
    } catch (error) {
      if (!(error instanceof values.CelError)) return `${name}: ${original.expr} threw ${String(error)}`;
      return original.evalError || original.anyEvalErrors
        ? []
        : `${name}: ${original.expr} failed with ${error.message}`;
    }
    if (original.evalError || original.anyEvalErrors)
      return `${name}: ${original.expr} gave ${JSON.stringify(actual)}, not an error`;
    const expected = exact(read(original.value ?? original.typedResult?.result ?? { boolValue: true }));
    try {
      expect(actual).toEqual(expected);
      return [];
    } catch {
      return `${name}: ${original.expr} gave ${JSON.stringify(actual)}, not ${JSON.stringify(expected)}`;
    }
  });
  expect(failures).toEqual([]);
  const counts = Object.groupBy(cases, ({ leftOut }) => leftOut ?? "run");
  // The docs give these counts.
  expect(Object.fromEntries(Object.entries(counts).map(([reason, { length }]) => [reason, length]))).toEqual({
    run: 1637,
    protobuf: 682,
    "type checker": 25,
  });
});
