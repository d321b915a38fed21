// Server-side apply's merge, which an ApplyConfiguration uses.

import { spend } from "../values/budget.ts";
import { stringifyJson } from "../values/json-text.ts";
import { formatPath, isRecord, own, setOwn, type JsonRecord, type Path } from "../values/json.ts";
import { fieldShape, type Shape } from "./shapes.ts";

/** A copy of `live` with `applied` merged in, sharing whatever does not change. */
export function mergeApplied(live: unknown, applied: unknown, shape: Shape): unknown {
  spend(4);
  if (Array.isArray(applied))
    return shape.keys || shape.set ? mergeItems(Array.isArray(live) ? live : [], applied, shape) : applied;
  if (!isRecord(applied) || !isRecord(live) || shape.atomic) return applied;
  let result = live;
  for (const key in applied) {
    const before = own(live, key);
    const value = applied[key];
    // Null asks for nothing of a map or a list, and clears a scalar.
    if (value === null && (before === undefined || typeof before === "object")) continue;
    const merged = value === null ? undefined : mergeApplied(before, value, fieldShape(shape, key));
    if (merged === before) continue;
    if (result === live) {
      spend(Object.keys(live).length * 2);
      result = { ...live };
    }
    setOwn(result, key, merged);
  }
  return result;
}

function identityOf(item: unknown, { keys, keyDefaults }: Shape): string {
  if (!keys) return stringifyJson(item);
  const values = keys.map((key) => own(item as JsonRecord, key) ?? own(keyDefaults, key));
  if (values.includes(undefined)) throw new Error(`an item of a list lacks its key: ${keys.join(", ")}`);
  return stringifyJson(values);
}

/** Applied items keep their own order, and live items that are not applied keep their places before and between them. */
function mergeItems(live: unknown[], applied: unknown[], shape: Shape): unknown[] {
  spend((live.length + applied.length) * 30);
  const liveIds = live.map((item) => identityOf(item, shape));
  const appliedIds = applied.map((item) => identityOf(item, shape));
  const wanted = new Set(appliedIds);
  if (wanted.size < appliedIds.length) throw new Error("two items of a list have the same key");
  const liveById = new Map(liveIds.map((id, index) => [id, live[index]]));
  const shared = appliedIds.filter((id) => liveById.has(id)).values();

  const result: unknown[] = [];
  let next = 0;
  let nextShared = shared.next().value;
  const takeUntilShared = (): void => {
    for (; next < live.length && liveIds[next] !== nextShared; next++)
      if (!wanted.has(liveIds[next]!)) result.push(live[next]);
  };
  for (const [index, id] of appliedIds.entries()) {
    takeUntilShared();
    result.push(mergeApplied(liveById.get(id), applied[index], { fields: shape.fields }));
    if (id !== nextShared) continue;
    next++;
    nextShared = shared.next().value;
  }
  takeUntilShared();
  return result.length === live.length && result.every((item, index) => item === live[index]) ? live : result;
}

/** Where `applied` sets a list or a map that can only be replaced whole, which Kubernetes refuses to do by accident. */
export function findAtomics(applied: unknown, shape: Shape, path: Path = []): string[] {
  spend(5);
  if (Array.isArray(applied)) {
    if (!shape.keys && !shape.set) return [formatPath(path)];
    return applied.flatMap((item, index) =>
      findAtomics(item, { fields: shape.fields, atomic: shape.atomic }, [...path, index]),
    );
  }
  if (!isRecord(applied)) return [];
  if (shape.atomic) return [formatPath(path)];
  return Object.entries(applied).flatMap(([key, value]) =>
    findAtomics(value, fieldShape(shape, key), [...path, key]),
  );
}
