// AnyIn and the other operators that look for a key's items in a value.

import { toText } from "../../languages/jmespath/functions.ts";
import { spend } from "../../values/budget.ts";
import { parseJson } from "../../values/json-text.ts";
import { isRecord } from "../../values/json.ts";
import { wildcardMatches } from "../../values/wildcard.ts";
import { mask, patternMatches, RANGE, unmask } from "./literal.ts";
import type { Operator } from "./operators.ts";
import { scalarTest } from "./scalars.ts";
import type { Readings } from "./templates.ts";

/** A list's item, as text to be matched and as a pattern for the other side's. */
interface Item {
  text: string;
  pattern: string;
}

export function isRange(value: unknown): value is string {
  return typeof value === "string" && RANGE.test(value) && !value.includes("!");
}

/** A ConfigMap can only hold a list as JSON text. Undefined if the text is not JSON. */
export function jsonIn(text: string): unknown {
  if (!/^\s*(?:[[{"]|(?:-?\d[\d.eE+-]*|true|false|null)\s*$)/.test(text)) return undefined;
  spend(100 + text.length / 8);
  try {
    return parseJson(text);
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

function itemsOf({ value, literal }: Readings): Item[] {
  const literals: unknown[] = Array.isArray(literal) ? literal : [literal];
  const values: unknown[] = Array.isArray(value) ? value : [value];
  spend(literals.length * 2);
  return literals.map((item, index) => {
    if (typeof item === "string") return { text: unmask(item), pattern: item };
    const text = toText(values[index]);
    return { text, pattern: literal === value ? text : mask(text) };
  });
}

function listOf(side: Readings): Item[] {
  const list = typeof side.literal === "string" ? jsonIn(side.literal) : undefined;
  return itemsOf(Array.isArray(list) ? { value: list, literal: list } : side);
}

/** For each of the key's items, whether the value holds it. A wildcard on either side matches the other. */
function memberships(key: Readings, value: Readings): boolean[] | undefined {
  if (key.value === null || value.value === null || isRecord(key.value) || isRecord(value.value))
    return undefined;
  const keys = itemsOf(key);
  if (isRange(value.literal)) return keys.map(({ text }) => text).map(scalarTest(value.literal));
  const values = listOf(value);
  spend(keys.length * values.length);
  return keys.map((one) =>
    values.some(
      (other) => patternMatches(other.pattern, one.text) || patternMatches(one.pattern, other.text),
    ),
  );
}

const isTextList = (list: unknown): list is string[] =>
  Array.isArray(list) && list.every((item) => typeof item === "string");

/** Kyverno cannot compare the operands, so that neither an operator nor its opposite holds. */
const NEITHER = "neither";
type Finding = boolean[] | typeof NEITHER | undefined;

/** For a key that is no list, Kyverno takes only the whole of a text value as a pattern. */
function findOne(key: string, value: unknown, isDeprecated: boolean): Finding {
  if (Array.isArray(value)) return undefined;
  if (typeof value !== "string") return NEITHER;
  if (wildcardMatches(value, key)) return [true];
  if (!isDeprecated && isRange(value)) return undefined;
  const list = jsonIn(value);
  if (list === undefined && !isDeprecated) return [false];
  return isTextList(list) ? [list.includes(key)] : NEITHER;
}

function findEach(keys: readonly unknown[], value: unknown, quantifier: Quantifier): Finding {
  if (typeof value !== "string") return Array.isArray(value) || quantifier === "some" ? undefined : NEITHER;
  if (keys.length === 1 && toText(keys[0]) === value) return [true];
  const list = jsonIn(value);
  return list === undefined || isTextList(list) ? undefined : NEITHER;
}

/** With a list for a key, `In` and `NotIn` know neither wildcards nor ranges. */
function findExactly(keys: readonly unknown[], value: unknown, wanted: boolean): Finding {
  // Kyverno lets both operators hold here.
  if (keys.length === 1 && keys[0] === value) return [wanted];
  const list = typeof value === "string" ? jsonIn(value) : value;
  if (!isTextList(list)) return NEITHER;
  const known = new Set<unknown>(list);
  return keys.map((key) => known.has(key));
}

type Quantifier = "some" | "every";

function membership(quantifier: Quantifier, wanted: boolean, isDeprecated = false): Operator {
  const answer = (found: boolean[]): boolean => found[quantifier]((isIn) => isIn === wanted);
  function find(key: unknown, value: unknown): Finding {
    if (key === null || isRecord(key)) return NEITHER;
    if (!Array.isArray(key)) return findOne(toText(key), value, isDeprecated);
    return isDeprecated ? findExactly(key, value, wanted) : findEach(key, value, quantifier);
  }
  return {
    holds(key, value) {
      const found = memberships(key, value);
      return found !== undefined && answer(found);
    },
    inKyverno(key, value) {
      const found = find(key, value);
      return found === NEITHER ? false : found && answer(found);
    },
  };
}

export const MEMBERSHIPS: Record<string, Operator> = {
  allin: membership("every", true),
  anyin: membership("some", true),
  anynotin: membership("some", false),
  allnotin: membership("every", false),
  in: membership("every", true, true),
  notin: membership("some", false, true),
};
