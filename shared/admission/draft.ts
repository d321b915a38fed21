import { andThen, type Awaitable } from "../values/awaitable.ts";
import { copyKeepingDeferred, hasDeferred, isSharedDeferred, setField } from "../values/deferred.ts";
import { HandlerError } from "../values/errors.ts";
import { isRecord, jsonEqual, own, type JsonRecord } from "../values/json.ts";

/** Lets `edit` work in place on a draft, and returns the result. `object` does not change. */
export function onDraft<T>(object: T, edit: (draft: T) => unknown): Awaitable<T> {
  const parts: Parts = new Map();
  const draft = draftOf(object as JsonRecord, parts);
  return andThen(edit(draft as T), (returned) => {
    if (returned !== draft && isRecord(returned) && "metadata" in returned && returned.kind === draft.kind) {
      throw new HandlerError("it returned a new object; edit the one it is given, or use pureMutator");
    }
    return finish(draft, parts, 0) as T;
  });
}

/** The maps and lists that a handler has read, by what it was given for each. */
type Parts = Map<object, Part>;

/** A shallow copy takes the edits. Each map or list in it becomes a draft in turn when it is first read. */
class Part implements ProxyHandler<JsonRecord> {
  readonly original: JsonRecord;
  readonly copy: JsonRecord;
  readonly #parts: Parts;

  constructor(original: JsonRecord, parts: Parts) {
    this.original = original;
    this.copy = Array.isArray(original)
      ? (original.slice() as unknown as JsonRecord)
      : copyKeepingDeferred(original);
    this.#parts = parts;
  }

  get(copy: JsonRecord, key: string): unknown {
    const value = copy[key];
    if (!isContainer(value) || value !== own(this.original, key)) return value;
    const draft = draftOf(value, this.#parts);
    setField(copy, key, draft);
    return draft;
  }

  set(copy: JsonRecord, key: string, value: unknown): boolean {
    setField(copy, key, value);
    return true;
  }
}

function draftOf(original: JsonRecord, parts: Parts): JsonRecord {
  const part = new Part(original, parts);
  // Labels and the like have nothing in them to protect, and spreading a Proxy is slow.
  const draft = holdsContainers(original) ? new Proxy(part.copy, part) : part.copy;
  parts.set(draft, part);
  return draft;
}

function holdsContainers(value: JsonRecord): boolean {
  if (Array.isArray(value)) return value.some(isContainer);
  if (hasDeferred(value)) return true;
  for (const key in value) if (isContainer(value[key])) return true;
  return false;
}

function isContainer(value: unknown): value is JsonRecord {
  return typeof value === "object" && value !== null;
}

/** An edit that goes this deep contains itself. */
const MAX_DEPTH = 1000;

/**
 * Plain data for what a draft now holds. Whatever is unchanged is the original, which later steps skip unread.
 * The rest is copied, so that an edit which comes late changes nothing.
 */
function finish(value: unknown, parts: Parts, depth: number): unknown {
  if (!isContainer(value)) return value;
  if (depth > MAX_DEPTH)
    throw new HandlerError("invalid edit", "it is nested too deeply, or contains itself");
  const part = parts.get(value);
  const content = part?.copy ?? value;
  if (Array.isArray(content)) return finishList(content, part?.original, parts, depth + 1);
  // A Date or a Map is left for the check of the edit to refuse.
  if (!part && !isPlain(value)) return value;
  return finishRecord(content, part?.original, parts, depth + 1);
}

function finishList(list: unknown[], original: JsonRecord | undefined, parts: Parts, depth: number): unknown {
  const result: unknown[] = [];
  let isChanged = list.length !== original?.length;
  for (let index = 0; index < list.length; index++) {
    const before = original?.[index];
    const after = list[index] === before ? before : finish(list[index], parts, depth);
    result.push(after);
    isChanged ||= after !== before;
  }
  return isChanged ? result : original;
}

function finishRecord(
  record: JsonRecord,
  original: JsonRecord | undefined,
  parts: Parts,
  depth: number,
): unknown {
  const result = copyKeepingDeferred(record);
  const keys = Object.keys(result);
  let isChanged = !original || !jsonEqual(keys, Object.keys(original));
  for (const key of keys) {
    if (isSharedDeferred(original, result, key)) continue;
    const before = own(original, key);
    const value = result[key];
    if (value === before) continue;
    const after = finish(value, parts, depth);
    if (after !== value) setField(result, key, after);
    isChanged ||= after !== before;
  }
  return isChanged ? result : original;
}

function isPlain(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}
