// The functions of the JMESPath specification.

import { paidText, spend } from "../../values/budget.ts";
import { stringifyJson } from "../../values/json-text.ts";
import { isRecord, type JsonRecord } from "../../values/json.ts";
import { DECIMAL, order, parseHexFloat } from "../../values/numbers.ts";
import { paidEqual, paidKeys } from "../../values/paid-json.ts";
import { lengthOf } from "../../values/text.ts";
import { QueryError, typeOf, type Functions, type Search } from "./compile.ts";

function allOfType<T>(items: unknown[], ...types: string[]): T[] {
  const type = typeOf(items[0]);
  if (items.every((item) => typeOf(item) === type && types.includes(type))) return items as T[];
  throw new QueryError(`a function was given a list that is not all of type ${types.join(" or ")}`);
}

function sortBy(items: unknown[], keyOf?: Search): unknown[] {
  // Kyverno does not work out the key of a single item.
  if (keyOf && items.length === 1) return items;
  const keys = allOfType<number>(keyOf ? items.map((item) => keyOf(item)) : items, "number", "string");
  spend(keys.length * Math.log2(keys.length + 1));
  return keys
    .map((key, index) => ({ key, index }))
    .sort((left, right) => order(left.key, right.key))
    .map(({ index }) => items[index]);
}

const sum = (items: unknown[]): number =>
  allOfType<number>(items, "number").reduce((total, item) => total + Number(item), 0);

function withSortedKeys(value: unknown): unknown {
  spend(2);
  if (Array.isArray(value)) return value.map(withSortedKeys);
  if (!isRecord(value)) return value;
  const keys = paidKeys(value).sort();
  spend(keys.length * (3 + Math.log2(keys.length + 1)));
  return Object.fromEntries(keys.map((key) => [key, withSortedKeys(value[key])]));
}

/** As in Go, equal maps give equal text. */
export function toText(value: unknown): string {
  return typeof value === "string" ? value : paidText(stringifyJson(withSortedKeys(value ?? null)));
}

/** Go's spellings of a number. One that was not read would be neither above nor below any limit. */
export function toNumber(value: unknown): number | undefined {
  if (typeOf(value) === "number") return Number(value);
  if (typeof value !== "string") return undefined;
  const text = value.includes("_") ? value.replace(/(?<=\d)_(?=\d)/g, "") : value;
  if (DECIMAL.test(text)) return Number(text);
  if (/^[-+]?inf(?:inity)?$/i.test(text)) return text.startsWith("-") ? -Infinity : Infinity;
  return parseHexFloat(text);
}

export const STANDARD_FUNCTIONS: Functions = {
  "abs(number)": (value: number) => Math.abs(Number(value)),
  "avg(array)": (items: unknown[]) => (items.length === 0 ? null : sum(items) / items.length),
  "ceil(number)": (value: number) => Math.ceil(Number(value)),
  "contains(array|string, any)": (subject: unknown[] | string, part: unknown) =>
    typeof subject === "string"
      ? typeof part === "string" && subject.includes(part)
      : subject.some((item) => paidEqual(item, part)),
  "ends_with(string, string)": (text: string, suffix: string) => text.endsWith(suffix),
  "floor(number)": (value: number) => Math.floor(Number(value)),
  "join(string, array)": (glue: string, items: unknown[]) => paidText(allOfType(items, "string").join(glue)),
  "keys(object)": paidKeys,
  "length(string|array|object)"(value: string | object) {
    if (typeof value === "string") return lengthOf(value);
    return Array.isArray(value) ? value.length : paidKeys(value).length;
  },
  "map(expression, array)": (search: Search, items: unknown[]) => items.map((item) => search(item) ?? null),
  "max(array)": (items: unknown[]) => sortBy(items).at(-1),
  "max_by(array, expression)": (items: unknown[], keyOf: Search) => sortBy(items.toReversed(), keyOf).at(-1),
  "merge(object...)": (...objects: JsonRecord[]) =>
    Object.fromEntries(objects.flatMap((record) => paidKeys(record).map((key) => [key, record[key]]))),
  "min(array)": (items: unknown[]) => sortBy(items)[0],
  "min_by(array, expression)": (items: unknown[], keyOf: Search) => sortBy(items, keyOf)[0],
  "not_null(any...)": (...values: unknown[]) => values.find((value) => value !== null),
  "reverse(string|array)": (value: string | unknown[]) =>
    typeof value === "string" ? Array.from(value).reverse().join("") : value.toReversed(),
  "sort(array)": sortBy,
  "sort_by(array, expression)": sortBy,
  "starts_with(string, string)": (text: string, prefix: string) => text.startsWith(prefix),
  "sum(array)": sum,
  "to_array(any)": (value: unknown) => (Array.isArray(value) ? (value as unknown[]) : [value]),
  "to_number(any)": toNumber,
  "to_string(any)": toText,
  "type(any)": typeOf,
  "values(object)": (record: JsonRecord) => paidKeys(record).map((key) => record[key]),
};
