import { isSharedDeferred } from "../values/deferred.ts";
import { stringifyJson } from "../values/json-text.ts";
import { isRecord, own } from "../values/json.ts";
import type { FailurePolicy } from "./handler.ts";

const MIB = 1024 * 1024;
/** No API server takes more than 3 MiB. An edit that may be dropped must also fit what etcd takes by default. */
const MAX_OBJECT_BYTES: Record<FailurePolicy, number> = { Fail: 3 * MIB, Ignore: 1.5 * MIB };
/** Measuring an object costs more than most mutators do, so it is left until they have added this much. */
const UNMEASURED_CHARACTERS = 16 * 1024;

/** Whether the edit from `before` to `after` makes the object too large to store. `original` is what was reviewed. */
export function findSizeMistake(
  original: unknown,
  before: unknown,
  after: unknown,
  failurePolicy: FailurePolicy,
): string | undefined {
  if (roomAfter(original, after, UNMEASURED_CHARACTERS) >= 0) return undefined;
  const bytes = bytesOf(after);
  const limit = MAX_OBJECT_BYTES[failurePolicy];
  return bytes > limit && bytes > bytesBefore(before as object)
    ? `it makes the object larger than ${limit / MIB} MiB`
    : undefined;
}

/** When an edit is refused, the next is compared with the same object. */
const measured = new WeakMap<object, number>();

function bytesBefore(object: object): number {
  const bytes = measured.get(object) ?? bytesOf(object);
  measured.set(object, bytes);
  return bytes;
}

function bytesOf(value: unknown): number {
  return new TextEncoder().encode(stringifyJson(value)).length;
}

/** Takes roughly the length of what is new from `room`, and stops once that is used up. */
function roomAfter(before: unknown, after: unknown, room: number): number {
  if (before === after) return room;
  let left = room - 4;
  if (typeof after === "string") return left - after.length;
  if (Array.isArray(after)) {
    const old: unknown[] = Array.isArray(before) ? before : [];
    // An insertion in front moves items that have not changed.
    const shift = old.length - after.length;
    for (let index = 0; index < after.length && left >= 0; index++)
      if (index + shift < 0 || after[index] !== old[index + shift])
        left = roomAfter(old[index], after[index], left);
  } else if (isRecord(after)) {
    const old = isRecord(before) ? before : undefined;
    for (const key in after) {
      if (left < 0) break;
      if (isSharedDeferred(old, after, key)) continue;
      if (after[key] !== old?.[key]) left = roomAfter(own(old, key), after[key], left - key.length);
    }
  }
  return left;
}
