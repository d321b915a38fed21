import { isSharedDeferred } from "./deferred.ts";
import { formatPath, isRecord, jsonEqual, own, type JsonRecord, type Path } from "./json.ts";

export type PatchOperation =
  | { op: "add" | "replace"; path: string; value: unknown }
  | { op: "remove"; path: string };

/**
 * The JSON Patch that turns `before` into `after`. Subtrees that the two share are skipped unread,
 * so after a copy-on-write edit the cost follows the size of the edit, not of the document.
 */
export function diff(before: unknown, after: unknown): PatchOperation[] {
  const patch: PatchOperation[] = [];
  diffValues(before, after, "", patch);
  return patch;
}

export function escapeSegment(key: string): string {
  return key.includes("/") || key.includes("~") ? key.replaceAll("~", "~0").replaceAll("/", "~1") : key;
}

function diffValues(before: unknown, after: unknown, path: string, patch: PatchOperation[]): void {
  if (before === after) return;
  if (Array.isArray(before) && Array.isArray(after)) diffLists(before, after, path, patch);
  else if (isRecord(before) && isRecord(after)) diffRecords(before, after, path, patch);
  else patch.push({ op: "replace", path, value: after });
}

function diffRecords(before: JsonRecord, after: JsonRecord, path: string, patch: PatchOperation[]): void {
  for (const key in before) {
    if (isSharedDeferred(before, after, key)) continue;
    const old = before[key];
    const value = own(after, key);
    if (old === value || old === undefined) continue;
    const child = `${path}/${escapeSegment(key)}`;
    if (value === undefined) patch.push({ op: "remove", path: child });
    else diffValues(old, value, child, patch);
  }
  for (const key in after) {
    if (isSharedDeferred(before, after, key)) continue;
    const value = after[key];
    if (value !== undefined && own(before, key) === undefined) {
      patch.push({ op: "add", path: `${path}/${escapeSegment(key)}`, value });
    }
  }
}

/** Keeps the items that stay out of the patch, wherever others are inserted or removed. */
function diffLists(before: unknown[], after: unknown[], path: string, patch: PatchOperation[]): void {
  let next = 0;
  let index = 0;
  const surplus = (): number => before.length - next - (after.length - index);

  for (; index < after.length; index++) {
    const item = after[index];
    while (surplus() > 0 && !isSameItem(before[next], item) && comesWithin(before, next, surplus(), item)) {
      patch.push({ op: "remove", path: `${path}/${index}` });
      next++;
    }
    if (next === before.length || (surplus() < 0 && !isSameItem(before[next], item) && isInsertion())) {
      patch.push({ op: "add", path: `${path}/${index}`, value: item });
    } else {
      const old = before[next++];
      if (old !== item) diffValues(old, item, `${path}/${index}`, patch);
    }
  }
  for (; next < before.length; next++) patch.push({ op: "remove", path: `${path}/${after.length}` });

  function isInsertion(): boolean {
    return comesWithin(after, index, -surplus(), before[next]);
  }
}

/** Looking further would make a wholesale rewrite of a long list quadratic. */
const LOOKAHEAD = 64;

function comesWithin(list: unknown[], from: number, distance: number, item: unknown): boolean {
  const last = from + Math.min(distance, LOOKAHEAD);
  for (let at = from + 1; at <= last; at++) if (isSameItem(list[at], item)) return true;
  return false;
}

/** Kubernetes' lists identify most items by name, so an edited container is still the same one. */
function isSameItem(left: unknown, right: unknown): boolean {
  if (isRecord(left) && isRecord(right) && typeof left.name === "string") return left.name === right.name;
  return jsonEqual(left, right);
}

/** Where two documents differ, in the form that violations use. A list that changed its length counts as a whole. */
export function changedPaths(before: unknown, after: unknown, path: Path = []): string[] {
  if (before === after) return [];
  if (Array.isArray(before) && Array.isArray(after) && before.length === after.length)
    return after.flatMap((item, index) => changedPaths(before[index], item, [...path, index]));
  if (!isRecord(before) || !isRecord(after)) return jsonEqual(before, after) ? [] : [formatPath(path)];
  return [...new Set([...Object.keys(before), ...Object.keys(after)])]
    .filter((key) => !isSharedDeferred(before, after, key))
    .flatMap((key) => changedPaths(own(before, key), own(after, key), [...path, key]));
}
