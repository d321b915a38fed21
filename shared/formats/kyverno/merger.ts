// Strategic merges into one object. A map or a list is copied when it is first touched and edited in place from
// then on, so a merge costs what its patch holds, however large the object is.

import type { Shape } from "../../kubernetes/shapes.ts";
import { spend } from "../../values/budget.ts";
import { isRecord, jsonEqual, own, setOwn, type JsonRecord } from "../../values/json.ts";
import { paidKeys } from "../../values/paid-json.ts";
import { ItemList, type Index } from "./item-list.ts";

export type FieldShape = (shape: Shape, field: string) => Shape;

const REPLACE = { $patch: "replace" };

/** Until it is settled, a value that a merge gives is JSON in which an `ItemList` may stand for a list. */
export class Merger {
  readonly #fieldShape: FieldShape;
  /** What each copy was made from. */
  readonly #originals = new Map<unknown, unknown>();
  /** Of the lists that were searched, and not merged into. */
  readonly #searched = new Map<unknown, ItemList>();

  constructor(fieldShape: FieldShape) {
    this.#fieldShape = fieldShape;
  }

  /** Undefined removes the field. `live` may not be used again. */
  merge(live: unknown, patch: unknown, shape: Shape): unknown {
    spend(12);
    if (Array.isArray(patch)) return this.#mergeList(live, patch, shape);
    if (!isRecord(patch)) return patch ?? undefined;
    if (patch.$patch === "delete") return undefined;
    const result = this.#editable(patch.$patch === "replace" ? {} : asMap(live));
    for (const [key, value] of Object.entries(patch)) {
      const merged =
        key === "$patch" ? undefined : this.merge(own(result, key), value, this.#fieldShape(shape, key));
      if (merged === undefined) delete result[key];
      else setOwn<unknown>(result, key, merged);
    }
    return result;
  }

  /** Plain JSON, in which what did not change keeps its identity. */
  settled(value: unknown): unknown {
    spend(1);
    if (!this.#originals.has(value)) return value;
    spend(20);
    const original = this.#originals.get(value);
    const plain =
      value instanceof ItemList
        ? value.items().map((item) => this.settled(item))
        : this.#settledMap(value as JsonRecord);
    return jsonEqual(plain, original) ? original : plain;
  }

  /** Undefined for anything but a list. */
  listOf(live: unknown): ItemList | undefined {
    if (!Array.isArray(live)) return live instanceof ItemList ? live : undefined;
    const list = this.#searched.get(live) ?? new ItemList(live);
    this.#searched.set(live, list);
    return list;
  }

  #settledMap(map: JsonRecord): JsonRecord {
    const plain: JsonRecord = {};
    for (const key of Object.keys(map)) setOwn(plain, key, this.settled(map[key]));
    return plain;
  }

  #editable(map: JsonRecord): JsonRecord {
    if (this.#originals.has(map)) return map;
    // Each key is copied now, and copied and compared again when the map is settled.
    spend(15 + paidKeys(map).length * 6);
    const copy = { ...map };
    this.#originals.set(copy, map);
    return copy;
  }

  #editableList(live: unknown): ItemList {
    if (live instanceof ItemList) return live;
    const original = Array.isArray(live) ? live : [];
    const list = this.#searched.get(original) ?? new ItemList(original);
    this.#searched.delete(original);
    this.#originals.set(list, original);
    return list;
  }

  /** As in Kyverno, the patch's items come first, even those that the list already had. */
  #mergeList(live: unknown, given: readonly unknown[], shape: Shape): unknown {
    spend(given.length * 30);
    const patch = given.filter((item) => !jsonEqual(item, REPLACE));
    if (patch.length < given.length || (!shape.patchKey && !shape.set))
      return jsonEqual(patch, live) ? live : patch;
    const list = this.#editableList(live);
    const index = byIdentity(shape);
    const existing = new Map<unknown, unknown>();
    const merged = new Map<unknown, unknown>();
    for (const item of patch) {
      const identity = index.keyOf(item);
      for (const entry of list.find(index, identity)) {
        list.remove(entry);
        existing.set(identity, entry.item);
      }
      merged.set(identity, this.merge(merged.get(identity) ?? existing.get(identity), item, shape));
    }
    for (const item of [...merged.values()].reverse()) if (item !== undefined) list.prepend(item);
    return list;
  }
}

/** Anything but a map counts as an empty one. */
export function asMap(live: unknown): JsonRecord {
  return isRecord(live) && !(live instanceof ItemList) ? live : {};
}

function byIdentity({ patchKey, keys = [patchKey!], keyDefaults }: Shape): Index {
  return {
    name: "identity",
    keyOf: (item) =>
      isRecord(item) ? JSON.stringify(keys.map((key) => own(item, key) ?? own(keyDefaults, key))) : item,
  };
}
