// {{ variables }} and context entries, as shared/formats/kyverno/templates.ts and context.ts fill them in.

import type { ContextEntry } from "../../../../shared/formats/kyverno/body.ts";
import { mayNeedMasking } from "../../../../shared/formats/kyverno/literal.ts";
import { spliceQuery } from "../../../../shared/formats/kyverno/splice.ts";
import {
  hasVariables,
  parseExpression,
  partsOf,
  soleVariableOf,
} from "../../../../shared/formats/kyverno/templates.ts";
import { SourceError } from "../../../../shared/languages/cel/ast.ts";
import { toText } from "../../../../shared/languages/jmespath/functions.ts";
import type { Query } from "../../../../shared/languages/jmespath/parser.ts";
import { getOrInsert } from "../../../../shared/values/collections.ts";
import { isRecord } from "../../../../shared/values/json.ts";
import { memo } from "../../../base/memos.ts";
import { and, not, TRUE } from "../../../manifests/screens/logic/formula.ts";
import { textOf } from "./functions.ts";
import { search } from "./queries.ts";
import type { Trace } from "./trace.ts";
import {
  constantOf,
  isMissing,
  isNull,
  itemsFrom,
  just,
  known,
  listOf,
  onlyIf,
  union,
  whenAny,
  type Leaf,
  type Value,
} from "./values.ts";

export interface Scope {
  trace: Trace;
  isDeletion: boolean;
  /** It works the variable out anew at each use, so that its errors count only where it is read. */
  get: (name: string) => Value;
}

export function withVariables(scope: Scope, names: readonly string[], load: () => Value): Scope {
  return { ...scope, get: (name) => (names.includes(name) ? load() : scope.get(name)) };
}

export function withContext(outer: Scope, entries: readonly ContextEntry[] = []): Scope {
  return entries.reduce((scope, { name, variable, apiCall, globalReference, imageRegistry }) => {
    const { trace } = scope;
    if (name.includes(".")) {
      const [, quoted, bare] = /"([^"]*)"|([^.]+)/.exec(name) ?? [];
      return withVariables(scope, [quoted ?? bare ?? ""], () =>
        trace.giveUp("a context entry with a dot in its name"),
      );
    }
    const other = imageRegistry ? "a lookup of an image" : "a lookup of a ConfigMap";
    const lookup = (apiCall && "an apiCall") ?? (globalReference && "a globalReference") ?? other;
    return withVariables(scope, [name], () => (variable ? load(scope, variable) : trace.giveUp(lookup)));
  }, outer);
}

function load(
  scope: Scope,
  { value, jmesPath, default: fallback }: NonNullable<ContextEntry["variable"]>,
): Value {
  const { trace } = scope;
  const data = value == null ? undefined : fill(scope, value);
  const { result, missing } = trace.catchMissing(() =>
    jmesPath ? query(scope, jmesPath, data) : (data ?? []),
  );
  // The default may stand in for that error, so no outer part of the rule can count on catching it.
  trace.sendIf(missing);
  const found = union(result.map(({ when, leaf }) => ({ leaf, when: and(when, not(isNull(leaf))) })));
  const isAbsent = not(whenAny(found));
  const otherwise =
    trace.where(isAbsent, () => (fallback == null ? trace.fail() : fill(scope, fallback))) ?? [];
  trace.sendIf(and(isAbsent, trace.holds(otherwise, isNull)));
  return union(found, onlyIf(isAbsent, otherwise));
}

const parsed = memo<string, Query | undefined>();

function parse(text: string): Query | undefined {
  return getOrInsert(parsed, text, () => {
    try {
      return parseExpression(text);
    } catch (error) {
      if (error instanceof SourceError) return undefined;
      throw error;
    }
  });
}

/** Stands for a variable inside an expression, while that is parsed. */
const SLOT = "\ufffe";

/** A JMESPath expression on the scope, or on other data. */
export function query(scope: Scope, source: string, data?: Value): Value {
  const { trace, get } = scope;
  const spliced = new Map<unknown, Value>();
  let isPasted = false;
  const text = !hasVariables(source)
    ? source
    : spliceQuery(partsOf(source), (part, place) => {
        const before = trace.reads;
        const value = trace.map(variable(scope, part.source), (leaf) => textOf(trace, leaf));
        const fixed = constantOf(value);
        if (fixed && trace.reads === before) return String(fixed.value);
        isPasted ||= place !== "text";
        const slot = SLOT + spliced.size;
        spliced.set(slot, value);
        return slot;
      });
  const tree = isPasted ? undefined : parse(text);
  const isWholeLiteral = (slot: unknown): boolean =>
    JSON.stringify(tree).includes(JSON.stringify({ kind: "literal", value: slot }));
  if (!tree || ![...spliced.keys()].every(isWholeLiteral))
    return trace.giveUp("an expression that a variable writes");
  return trace.map(data ?? just({ kind: "map", get, isFilled: true }), (leaf) =>
    search(trace, tree, leaf, spliced),
  );
}

function variable(scope: Scope, source: string): Value {
  const { trace, isDeletion } = scope;
  const before = trace.reads;
  const value = query(scope, isDeletion ? source.replaceAll("request.object", "request.oldObject") : source);
  trace.missIf(whenAny(value.filter(({ leaf }) => isMissing(leaf))));
  const found = value.filter(({ leaf }) => !isMissing(leaf));
  // Whether the policy's own wildcard counts as one then depends on the request's text.
  if (trace.reads !== before) {
    const isMixed = whenAny(found.filter(({ leaf }) => holdsSyntax(leaf)));
    trace.where(isMixed, () => trace.giveUp("a wildcard in an expression that reads the request"));
  }
  // Where the key is missing the value does not matter, so a constant needs no test.
  const [only] = found;
  return found.length === 1 && only?.leaf.kind === "known" ? [{ ...only, when: TRUE }] : found;
}

function holdsSyntax(leaf: Leaf): boolean {
  if (leaf.kind === "list") return leaf.items.some((item) => holdsSyntax(item.leaf));
  return leaf.kind === "known" && mayNeedMasking(leaf.value);
}

/** A string that is one variable and nothing else becomes that variable's value, of any type. */
export function fill(scope: Scope, document: unknown): Value {
  const { trace } = scope;
  if (!hasVariables(document)) return known(document);
  if (Array.isArray(document)) return listOf(document.flatMap((item) => itemsFrom(fill(scope, item))));
  if (isRecord(document)) {
    const { filled, isFixed } = fillDocument(scope, document);
    return isFixed ? known(filled) : trace.giveUp("a map with variables in it");
  }
  const whole = soleVariableOf(String(document));
  if (whole === undefined) return fillText(scope, String(document));
  return /^(?:un)?quoted:/.test(whole) ? trace.giveUp("a JSON patch") : variable(scope, whole);
}

function fillText(scope: Scope, text: string): Value {
  const values = partsOf(text).map((part) =>
    typeof part === "string" ? known(part) : variable(scope, part.source),
  );
  const parts = values.map(constantOf);
  if (parts.every((part) => part !== undefined))
    return known(parts.map(({ value }) => toText(value)).join(""));
  return just(scope.trace.someText("text that is joined from variables"));
}

/** In a filled-in document, a string that depends on the request. It is a function so that it has no keys to walk. */
export type Hole = () => Value;

export function isHole(part: unknown): part is Hole {
  return typeof part === "function";
}

/** Fills in a pattern or a patch. A variable that gives anything but a scalar could bring anchors, so it is sent. */
export function fillDocument(scope: Scope, document: unknown): { filled: unknown; isFixed: boolean } {
  const { trace } = scope;
  let isFixed = true;
  const fillKey = (key: string): string => {
    const fixed = constantOf(fillText(scope, key));
    if (!fixed) trace.giveUp("a variable in a key");
    return fixed ? String(fixed.value) : key;
  };
  const visit = (part: unknown): unknown => {
    if (!hasVariables(part)) return part;
    if (Array.isArray(part)) return part.map(visit);
    if (isRecord(part))
      return Object.fromEntries(Object.entries(part).map(([key, item]) => [fillKey(key), visit(item)]));
    const value = fill(scope, part);
    const fixed = constantOf(value);
    if (fixed) return fixed.value;
    isFixed = false;
    const scalars = trace.map(value, (leaf) =>
      trace.mapTyped(leaf, (typed) => {
        const isScalar =
          typed.kind === "known" ? typeof typed.value !== "object" : ["text", "number"].includes(typed.kind);
        return isScalar ? just(typed) : trace.giveUp();
      }),
    );
    return (() => scalars) satisfies Hole;
  };
  const filled = visit(document);
  return { filled, isFixed };
}
