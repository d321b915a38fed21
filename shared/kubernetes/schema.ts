import { isSharedDeferred } from "../values/deferred.ts";
import { formatPath, isRecord, own, type JsonRecord } from "../values/json.ts";
import { POD_SCHEMA } from "./generated/pod-schema.ts";
import { parseQuantity } from "./quantity.ts";

/**
 * Generated types are written in a small notation, which is expanded only when an edit reaches them:
 * `[T` is a list, `{T` a map, `=a|b` an enumeration, and `name!:T other:T` an object that requires `name`.
 */
export interface Type {
  expected: string;
  accepts(value: unknown): boolean;
  /** The notation of each item or map value. */
  element?: string;
  fields?: Map<string, string>;
  required?: string[];
}

const isString = (value: unknown): value is string => typeof value === "string";
const isInteger = (value: unknown, bits: number): boolean =>
  typeof value === "bigint"
    ? BigInt.asIntN(bits, value) === value
    : typeof value === "number" && Number.isInteger(value) && Math.abs(value + 0.5) < 2 ** (bits - 1);

const types = new Map<string, Type>(
  Object.entries<Type>({
    any: { expected: "JSON", accepts: () => true },
    string: { expected: "a string", accepts: isString },
    boolean: { expected: "true or false", accepts: (value) => typeof value === "boolean" },
    int32: { expected: "a 32-bit integer", accepts: (value) => isInteger(value, 32) },
    int64: { expected: "a 64-bit integer", accepts: (value) => isInteger(value, 64) },
    intOrString: {
      expected: "an integer or a string",
      accepts: (value) => isString(value) || isInteger(value, 32),
    },
    quantity: {
      expected: "a quantity such as 100m or 64Mi",
      accepts: (value) => parseQuantity(value) !== undefined,
    },
    time: {
      expected: "an RFC 3339 time",
      accepts: (value) =>
        isString(value) && /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/.test(value),
    },
  }),
);

/** `definitions` may add to the types of a Pod, but not redefine them. */
export function typeOf(notation: string, definitions = POD_SCHEMA): Type {
  let type = types.get(notation);
  if (type === undefined) types.set(notation, (type = expand(notation, definitions)));
  return type;
}

function expand(notation: string, definitions: Record<string, string>): Type {
  const rest = notation.slice(1);
  if (notation[0] === "[") return { expected: "a list", accepts: Array.isArray, element: rest };
  if (notation[0] === "{") return { expected: "a map", accepts: isRecord, element: rest };
  if (notation[0] === "=") {
    // An empty string gets the field's default.
    const values: unknown[] = ["", ...rest.split("|")];
    return { expected: `one of ${rest.replaceAll("|", ", ")}`, accepts: (value) => values.includes(value) };
  }
  const fields = new Map<string, string>();
  const required: string[] = [];
  for (const [, name = "", mark, type = ""] of definitions[notation]!.matchAll(/([\w$-]+)(!?):(\S+)/g)) {
    fields.set(name, type);
    if (mark) required.push(name);
  }
  return { expected: "an object", accepts: isRecord, fields, required };
}

/** Go's JSON decoder allows 10,000 levels; an edit that adds this many contains itself. */
const MAX_DEPTH = 200;

interface Mistake {
  path: (string | number)[];
  problem: string;
}

/**
 * The first place where an edit is not JSON or, for a Pod, has the wrong type. Only what changed is
 * read. Unknown fields pass, since a newer API server may know them and an older one drops them.
 */
export function findTypeMistake(before: unknown, after: unknown, root: "Pod" | "any"): string | undefined {
  const mistake = check(before, after, root, 0);
  return mistake && `${formatPath(mistake.path.reverse().slice(0, 12))} ${mistake.problem}`;
}

function check(before: unknown, after: unknown, notation: string, depth: number): Mistake | undefined {
  if (before === after || after == null) return undefined;
  if (depth > MAX_DEPTH) return { path: [], problem: "is nested too deeply, or contains itself" };
  const type = typeOf(notation);
  if (!isJsonValue(after)) return { path: [], problem: "is not a JSON value" };
  if (!type.accepts(after)) return { path: [], problem: `must be ${type.expected}` };
  if (typeof after !== "object") return undefined;
  return Array.isArray(after)
    ? checkItems(Array.isArray(before) ? before : [], after, type, depth + 1)
    : checkFields(isRecord(before) ? before : undefined, after as JsonRecord, type, depth + 1);
}

function checkItems(before: unknown[], after: unknown[], type: Type, depth: number): Mistake | undefined {
  const growth = after.length - before.length;
  for (let index = 0; index < after.length; index++) {
    const item = after[index];
    if (item === undefined || (item === null && type.element && before[index] !== null)) {
      return { path: [index], problem: "is missing" };
    }
    // An insertion in front moves items that have not changed.
    if (item === before[index - growth]) continue;
    const mistake = check(before[index], item, type.element ?? "any", depth);
    if (mistake) return within(index, mistake);
  }
  return undefined;
}

function checkFields(
  before: JsonRecord | undefined,
  after: JsonRecord,
  type: Type,
  depth: number,
): Mistake | undefined {
  for (const key in after) {
    if (isSharedDeferred(before, after, key)) continue;
    const value = after[key];
    if (value === before?.[key]) continue;
    const mistake = check(own(before, key), value, type.element ?? type.fields?.get(key) ?? "any", depth);
    if (mistake) return within(key, mistake);
  }
  const missing = type.required?.find((key) => after[key] == null && (!before || before[key] != null));
  return missing === undefined ? undefined : { path: [missing], problem: "is required" };
}

function within(step: string | number, mistake: Mistake): Mistake {
  mistake.path.push(step);
  return mistake;
}

function isJsonValue(value: unknown): boolean {
  if (typeof value === "number") return Number.isFinite(value);
  if (typeof value !== "object") return typeof value !== "function" && typeof value !== "symbol";
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null || Array.isArray(value);
}
