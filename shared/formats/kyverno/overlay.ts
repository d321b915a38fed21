// patchStrategicMerge: first its anchors are resolved against the object, then what is left is merged in.

import type { Shape } from "../../kubernetes/shapes.ts";
import { spend } from "../../values/budget.ts";
import { isRecord, own, setOwn, type JsonRecord } from "../../values/json.ts";
import type { Index, ItemList } from "./item-list.ts";
import { asMap, Merger, type FieldShape } from "./merger.ts";
import { compilePattern, hasAnchor, parseKey } from "./patterns.ts";
import { isPlainText } from "./scalars.ts";

/** A `(condition)` that fails drops its list item; a `<(global)` one drops the whole patch. */
const UNMET = Symbol("condition");
const UNMET_GLOBALLY = Symbol("global condition");
const ANCHORS = ["", "<", "+"];

export interface Overlay {
  document: unknown;
  shapeOf: (object: JsonRecord) => Shape;
  fieldShape: FieldShape;
}

/** Each overlay's anchors see what those before it did. */
export function applyOverlays<T>(object: T, overlays: readonly Overlay[]): T {
  let merger: Merger | undefined;
  let live: unknown = object;
  for (const { document, shapeOf, fieldShape } of overlays) {
    merger ??= new Merger(fieldShape);
    const patch = resolve(document, live, merger);
    if (isRecord(patch)) live = merger.merge(live, patch, shapeOf(asMap(live)));
  }
  return merger ? (merger.settled(live) as T) : object;
}

/** Gives a patch without anchors, undefined if nothing is left of it, or why it does not apply. */
function resolve(overlay: unknown, live: unknown, merger: Merger): unknown {
  if (!hasAnchor(overlay, ANCHORS)) return overlay;
  spend(30);
  return Array.isArray(overlay)
    ? resolveList(overlay, merger.listOf(live), merger)
    : resolveMap(overlay as JsonRecord, asMap(live), merger);
}

function resolveMap(overlay: JsonRecord, live: JsonRecord, merger: Merger): unknown {
  const fields = Object.entries(overlay).map(([text, value]) => {
    const { anchor, key } = parseKey(text);
    // `(annotations): { +(a): b }` asks only that the map exists, and adds to it.
    const adds = isRecord(value) && Object.keys(value).some((inner) => parseKey(inner).anchor === "+");
    return { anchor, key, value, adds, current: own(live, key) };
  });
  const isUnmet = ({ value, adds, current }: (typeof fields)[number]): boolean =>
    current === undefined || (!adds && compilePattern(value)(merger.settled(current)) !== undefined);
  if (fields.some((field) => field.anchor === "<" && isUnmet(field))) return UNMET_GLOBALLY;
  if (fields.some((field) => field.anchor === "" && isUnmet(field))) return UNMET;

  let patch: JsonRecord | undefined;
  for (const { anchor, key, value, adds, current } of fields) {
    if (anchor === "+" ? current !== undefined : anchor !== undefined && !adds) continue;
    const resolved = resolve(value, current, merger);
    if (typeof resolved === "symbol") return resolved;
    if (resolved !== undefined) setOwn<unknown>((patch ??= {}), key, resolved);
  }
  return patch;
}

/** An item with anchors stands for each live item that meets them, told apart by name. */
function resolveList(overlay: readonly unknown[], live: ItemList | undefined, merger: Merger): unknown {
  const items = overlay.filter((item) => !hasAnchor(item, ANCHORS));
  for (const item of overlay.filter((one) => hasAnchor(one, ANCHORS))) {
    if (hasAnchor(item, ["<"])) {
      const results = (live?.items() ?? [undefined]).map((current) => resolve(item, current, merger));
      if (results.includes(UNMET_GLOBALLY) && results.every((result) => typeof result === "symbol"))
        return UNMET_GLOBALLY;
      continue;
    }
    for (const current of live ? candidatesFor(item, live) : []) {
      const result = resolve(item, current, merger);
      const name = merger.settled(own(asMap(current), "name"));
      if (isRecord(result) && name) items.push({ ...result, name });
    }
  }
  return items.length === 0 ? undefined : items;
}

/** Filed under this are the items whose field is there and no string, which a text may still match. */
const NOT_TEXT = Symbol("not text");

/** The live items that may meet an item's conditions. One such as `(name): web` spares trying them all. */
function candidatesFor(item: unknown, live: ItemList): unknown[] {
  for (const [text, wanted] of Object.entries(asMap(item))) {
    const { anchor, key } = parseKey(text);
    if (anchor !== "" || !isPlainText(wanted)) continue;
    const index = byField(key);
    if (live.find(index, NOT_TEXT).length === 0) return live.find(index, wanted).map((entry) => entry.item);
  }
  return live.items();
}

function byField(field: string): Index {
  return {
    name: `field ${field}`,
    keyOf(item) {
      const value = own(asMap(item), field);
      return value === undefined || typeof value === "string" ? value : NOT_TEXT;
    },
  };
}
