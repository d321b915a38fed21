// An API server decodes an object before any webhook sees it, so handlers rely on the types of its fields.

import { OTHER_TYPES } from "../../shared/kubernetes/generated/api-schema.ts";
import { KIND_TYPES } from "../../shared/kubernetes/generated/kind-types.ts";
import { POD_SCHEMA } from "../../shared/kubernetes/generated/pod-schema.ts";
import { typeOf } from "../../shared/kubernetes/schema.ts";
import { formatPath, isRecord, own, valueAt, type Path } from "../../shared/values/json.ts";
import { failAt } from "../base/yaml/objects.ts";
import type { Source } from "../base/yaml/read.ts";

const ALL_TYPES = { ...POD_SCHEMA, ...OTHER_TYPES };

/** Fails at the first field of the wrong type in the object at `root`. Of a custom kind, only the metadata is known. */
export function requireFieldTypes(source: Source, root: Path = []): void {
  const path = [...root];
  function visit(value: unknown, notation: string): void {
    if (notation === "any") return;
    // A mutator may yet replace a value that is not in an enumeration.
    const type = typeOf(notation.startsWith("=") ? "string" : notation, ALL_TYPES);
    // A null stands for an empty value, which will not do for a list's item that has required fields.
    if (value == null && !(typeof path.at(-1) === "number" && type.required?.length)) return;
    if (!type.accepts(value)) failAt(source, path, `${formatPath(path)} must be ${type.expected}`);
    if (typeof value !== "object" || value === null) return;
    for (const [key, item] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
      path.push(key);
      visit(item, type.element ?? type.fields?.get(String(key)) ?? "any");
      path.pop();
    }
  }

  const object = valueAt(source.value, root);
  if (!isRecord(object)) return;
  const notation = own(KIND_TYPES, `${String(object.apiVersion)} ${String(object.kind)}`);
  if (notation !== undefined) return visit(object, notation);
  path.push("metadata");
  visit(object.metadata, "ObjectMeta");
}
