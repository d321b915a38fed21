// JSON is evaluated as it is. An int is a safe whole number or a bigint, a double is any other number, a
// list is an array and a map is a plain object. What JSON has no form for is boxed.

import { spend } from "../../values/budget.ts";
import { toBase64 } from "../../values/bytes.ts";
import { isRecord, own, setOwn, type JsonRecord } from "../../values/json.ts";
import { fitsInt64 } from "../../values/numbers.ts";
import { paidKeys } from "../../values/paid-json.ts";

/** An expression's own error, which `&&` and `||` may absorb. It is no `Error`, whose stack trace is slow to take. */
export class CelError {
  readonly message: string;

  constructor(message: string) {
    this.message = message;
  }
}

/** A macro can absorb an error for each item, and a throw is slow even without a stack trace. */
const STEPS_TO_THROW = 40;

export function fail(message: string): never {
  spend(STEPS_TO_THROW);
  // oxlint-disable-next-line typescript/only-throw-error -- see CelError
  throw new CelError(message);
}

export function noOverload(): never {
  return fail("no such overload");
}

/** A type whose values are boxed. */
export interface BoxType<T = unknown> {
  name: string;
  /** `===` unless given. */
  equals?(left: T, right: T): boolean;
  /** Also gives `string()`, and the value's form in JSON. */
  format?(value: T): string;
}

export class Box<T = unknown> {
  readonly type: BoxType<T>;
  readonly value: T;

  constructor(type: BoxType<T>, value: T) {
    this.type = type;
    this.value = value;
  }

  /** Undefined for a type that has no text. */
  toText(): string | undefined {
    return this.type.format?.(this.value);
  }
}

export function isBox<T>(type: BoxType<T>, value: unknown): value is Box<T> {
  return value instanceof Box && value.type === type;
}

export const UINT: BoxType<bigint> = { name: "uint" };
/** Only for doubles that would pass for an int. */
const DOUBLE: BoxType<number> = { name: "double" };
export const TYPE: BoxType<string> = { name: "type" };
export const OPTIONAL: BoxType = { name: "optional_type" };
/** A map with a key that is not a string, by `keyText`. */
const MIXED_MAP: BoxType<Map<string, Entry>> = { name: "map" };

export const NONE = new Box(OPTIONAL, undefined);

export function optional(value: unknown): Box {
  return value === undefined ? NONE : new Box(OPTIONAL, value);
}

export type Int = number | bigint;

export function isInt(value: unknown): value is Int {
  return Number.isSafeInteger(value) || typeof value === "bigint";
}

export function int(value: bigint): Int {
  if (!fitsInt64(value)) fail("integer overflow");
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

export function uint(value: bigint): Box<bigint> {
  return BigInt.asUintN(64, value) === value ? new Box(UINT, value) : fail("unsigned integer overflow");
}

export function double(value: number): number | Box<number> {
  return Number.isSafeInteger(value) ? new Box(DOUBLE, value) : value;
}

/** The magnitude of an int, uint or double. */
export function numericOf(value: unknown): number | bigint | undefined {
  if (typeof value === "number" || typeof value === "bigint") return value;
  return isBox(DOUBLE, value) || isBox(UINT, value) ? value.value : undefined;
}

export function typeName(value: unknown): string {
  switch (typeof value) {
    case "string":
      return "string";
    case "boolean":
      return "bool";
    case "bigint":
      return "int";
    case "number":
      return Number.isSafeInteger(value) ? "int" : "double";
    default:
      if (value == null) return "null_type";
      if (Array.isArray(value)) return "list";
      if (value instanceof Box) return value.type.name;
      return value instanceof Uint8Array ? "bytes" : "map";
  }
}

export function isPlainMap(value: unknown): value is JsonRecord {
  return isRecord(value) && !(value instanceof Box) && !(value instanceof Uint8Array);
}

export function isMap(value: unknown): boolean {
  return isPlainMap(value) || isBox(MIXED_MAP, value);
}

export interface Entry {
  key: unknown;
  value: unknown;
}

/** Equal numbers of any type are one key. */
function keyText(key: unknown): string {
  const numeric = numericOf(key);
  return numeric === undefined ? `${typeName(key)} ${String(key)}` : String(numeric);
}

export function mapOf(entries: readonly Entry[]): unknown {
  spend(5 + entries.length * 5);
  const record: JsonRecord = {};
  const mixed = entries.some(({ key }) => typeof key !== "string") ? new Map<string, Entry>() : undefined;
  for (const entry of entries) {
    const { key, value } = entry;
    if (mixed && !["string", "bool", "int", "uint"].includes(typeName(key))) fail("unsupported key type");
    const name = mixed ? keyText(key) : String(key);
    if (mixed ? mixed.has(name) : Object.hasOwn(record, name)) fail("insert failed: repeated key");
    if (mixed) mixed.set(name, entry);
    else setOwn(record, name, value);
  }
  return mixed ? new Box(MIXED_MAP, mixed) : record;
}

/** Undefined when the map has no such key. */
export function mapGet(map: unknown, key: unknown): unknown {
  if (isBox(MIXED_MAP, map)) return map.value.get(keyText(key))?.value;
  return typeof key === "string" ? own(map as JsonRecord, key) : undefined;
}

export function keysOf(map: unknown): unknown[] {
  if (isBox(MIXED_MAP, map)) return Array.from(map.value.values(), ({ key }) => key);
  return paidKeys(map as JsonRecord).filter((key) => (map as JsonRecord)[key] !== undefined);
}

/** A value as it goes into an object. It shares whatever is JSON already. */
export function toJson(value: unknown): unknown {
  spend(2);
  if (typeof value !== "object" || value === null) return value;
  spend(6);
  if (Array.isArray(value)) {
    const items = value.map(toJson);
    return items.some((item, index) => item !== value[index]) ? items : value;
  }
  if (value instanceof Uint8Array) return toBase64(value);
  if (isBox(UINT, value))
    return Number.isSafeInteger(Number(value.value)) ? Number(value.value) : value.value;
  if (isBox(DOUBLE, value)) return value.value;
  if (isBox(OPTIONAL, value) && value !== NONE) return toJson(value.value);
  if (value instanceof Box) return value.toText() ?? fail(`a ${value.type.name} cannot be written as JSON`);
  const entries = paidKeys(value).map((key) => [key, toJson((value as JsonRecord)[key])] as const);
  return entries.some(([key, item]) => item !== (value as JsonRecord)[key])
    ? Object.fromEntries(entries)
    : value;
}
