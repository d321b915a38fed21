export type JsonRecord = Record<string, unknown>;

/** The way from a document's root to one value. */
export type Path = readonly (string | number)[];

export function isRecord(value: unknown): value is JsonRecord {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Reads a key as data: `constructor` and `__proto__` are absent unless the record has them. */
export function own<T>(record: Readonly<Record<string, T>> | null | undefined, key: string): T | undefined {
  return record != null && Object.hasOwn(record, key) ? record[key] : undefined;
}

/** Writes a key as data: plain assignment to `__proto__` would change the prototype. */
export function setOwn<T>(record: Record<string, T>, key: string, value: T): void {
  if (key !== "__proto__") record[key] = value;
  else Object.defineProperty(record, key, { value, enumerable: true, writable: true, configurable: true });
}

export function valueAt(document: unknown, path: Path): unknown {
  let value = document;
  for (const step of path) {
    if (typeof value !== "object" || value === null) return undefined;
    value = own(value as JsonRecord, String(step));
  }
  return value;
}

/** A copy of `document` with `value` at `path`, sharing all the rest. Missing parents become maps. */
export function withValue<T>(document: T, path: Path, value: unknown, depth = 0): T {
  if (depth === path.length) return value as T;
  const key = String(path[depth]);
  const child = own(document as JsonRecord | undefined, key);
  const replacement = withValue(child, path, value, depth + 1);
  if (replacement === child) return document;
  const copy = (Array.isArray(document) ? [...document] : { ...document }) as JsonRecord;
  setOwn(copy, key, replacement);
  return copy as T;
}

/** Equality of JSON documents. As in JSON, a key that is `undefined` is absent. */
export function jsonEqual(left: unknown, right: unknown): boolean {
  if (left === right) return true;
  if (Array.isArray(left) && Array.isArray(right))
    return left.length === right.length && left.every((item, index) => jsonEqual(item, right[index]));
  if (!isRecord(left) || !isRecord(right)) return false;
  for (const key in left) if (!jsonEqual(left[key], own(right, key))) return false;
  for (const key in right) if (right[key] !== undefined && !Object.hasOwn(left, key)) return false;
  return true;
}

/** How many values a document holds, itself included. */
export function countValues(value: unknown): number {
  if (typeof value !== "object" || value === null) return 1;
  let count = 1;
  for (const child of Array.isArray(value) ? value : Object.values(value)) count += countValues(child);
  return count;
}

/** A deep copy. Unlike `structuredClone`, it also copies a part of the draft that a mutator edits. */
export function cloneJson<T>(value: T): T {
  if (Array.isArray(value)) return value.map(cloneJson) as T;
  if (!isRecord(value)) return value;
  const copy: JsonRecord = {};
  for (const key of Object.keys(value)) setOwn(copy, key, cloneJson(value[key]));
  return copy as T;
}

/** Writes a path as people read it: `spec.containers[0].image`, `metadata.labels["a.b/c"]`. */
export function formatPath(path: Path): string {
  let text = "";
  for (const step of path) {
    if (typeof step === "number") text += `[${step}]`;
    else if (/^[A-Za-z_][\w-]*$/.test(step)) text += text === "" ? step : `.${step}`;
    else text += `[${JSON.stringify(step)}]`;
  }
  return text;
}

const PATH_STEP = /(?:^|\.)([^.[\]"]+)|\[(\d+)\]|\[("(?:[^"\\]|\\.)*")\]/gy;

/** Reads what `formatPath` writes. Undefined when it is not a path. */
export function parsePath(path: string | Path): Path | undefined {
  if (typeof path !== "string") return path;
  const steps = [...path.matchAll(PATH_STEP)];
  if (steps.length === 0 || steps.map(([text]) => text).join("") !== path) return undefined;
  return steps.map(
    ([, name, index, quoted]) => name ?? (index ? Number(index) : (JSON.parse(quoted!) as string)),
  );
}
