// Does to a constraint's parameters what the API server would: defaults, checks and prunes them.

import { matches } from "../../../shared/languages/cel/library/regex.ts";
import { withOwnBudget } from "../../../shared/values/budget.ts";
import { stringifyJson } from "../../../shared/values/json-text.ts";
import {
  formatPath,
  isRecord,
  jsonEqual,
  own,
  setOwn,
  type JsonRecord,
  type Path,
} from "../../../shared/values/json.ts";
import type { Reading } from "../common/reading.ts";

type Bound = "minimum" | "maximum" | `${"min" | "max"}${"Length" | "Items" | "Properties"}`;

export interface Schema extends Partial<Record<Bound, number>> {
  type?: string;
  default?: unknown;
  nullable?: boolean;
  enum?: unknown[];
  pattern?: string;
  exclusiveMinimum?: boolean;
  exclusiveMaximum?: boolean;
  required?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  items?: Schema;
  "x-kubernetes-preserve-unknown-fields"?: boolean;
}

/** A `legacy` schema keeps the fields that it does not name. */
export function conform(
  reading: Reading,
  schema: Schema,
  given: unknown,
  path: Path,
  legacy: boolean,
): unknown {
  const value = given === undefined || (given === null && !schema.nullable) ? schema.default : given;
  if (value == null) return value;
  const mistake = findMistake(schema, value);
  if (mistake !== undefined) {
    reading.report("invalid", path, `${formatPath(path)}: ${mistake}`);
    return value;
  }
  const { items, properties, additionalProperties: others, required } = schema;
  if (Array.isArray(value))
    return isRecord(items)
      ? value.map((item, index) => conform(reading, items, item, [...path, index], legacy) ?? null)
      : value;
  if (!isRecord(value)) return value;

  const result: JsonRecord = {};
  const keepsUnknown =
    legacy || others === true || schema["x-kubernetes-preserve-unknown-fields"] || !schema.type;
  for (const key of new Set([...Object.keys(value), ...Object.keys(properties ?? {})])) {
    const place = [...path, key];
    const inner = own(properties, key) ?? (typeof others === "object" ? others : undefined);
    const item = inner ? conform(reading, inner, own(value, key), place, legacy) : own(value, key);
    if (item === undefined) continue;
    if (inner || keepsUnknown) setOwn<unknown>(result, key, item);
    else
      reading.report(
        "notice",
        place,
        `${formatPath(place)}: the template's schema lacks it, so it is dropped`,
      );
  }
  for (const key of Array.isArray(required) ? required : [])
    if (!Object.hasOwn(result, key))
      reading.report("invalid", path, `${formatPath([...path, key])}: is required`);
  return result;
}

function typeOf(value: unknown): string {
  if (typeof value === "bigint" || Number.isInteger(value)) return "integer";
  return Array.isArray(value) ? "array" : typeof value;
}

function findMistake(schema: Schema, value: unknown): string | undefined {
  const type = typeOf(value);
  if (schema.type && schema.type !== type && !(schema.type === "number" && type === "integer"))
    return `must be of type ${schema.type}, not ${type}`;
  if (Array.isArray(schema.enum) && !schema.enum.some((one) => jsonEqual(one, value)))
    return `must be one of ${schema.enum.map((one) => stringifyJson(one)).join(", ")}`;
  if (typeof value === "number") {
    const { minimum = -Infinity, maximum = Infinity } = schema;
    const { exclusiveMinimum: above, exclusiveMaximum: below } = schema;
    if (above ? value <= minimum : value < minimum)
      return `must be ${above ? "more than" : "at least"} ${minimum}`;
    if (below ? value >= maximum : value > maximum)
      return `must be ${below ? "less than" : "at most"} ${maximum}`;
  }
  if (typeof value !== "string" && typeof value !== "object") return undefined;
  const collectionUnit = type === "array" ? "Items" : "Properties";
  const unit = type === "string" ? "Length" : collectionUnit;
  const size = (typeof value === "string" ? Array.from(value) : Object.keys(value!)).length;
  const least = schema[`min${unit}`] ?? 0;
  const most = schema[`max${unit}`];
  if (size < least) return `its size must be at least ${least}`;
  if (most !== undefined && size > most) return `its size must be at most ${most}`;
  const { pattern } = schema;
  if (typeof value !== "string" || pattern === undefined) return undefined;
  try {
    return withOwnBudget(() => matches(value, pattern)) ? undefined : `must match ${pattern}`;
  } catch {
    return `the template's pattern ${pattern} is not valid`;
  }
}
