// Copying a value into WebAssembly costs more than most rules do, so only what they can read is copied.

import { spend } from "../../values/budget.ts";
import { isRecord, own, setOwn, type JsonRecord } from "../../values/json.ts";

/** Some fields of a value, or `true` for the whole of it. */
export type FieldTree = true | { [field: string]: FieldTree };

/** Stands for each item of a list, and each field of a map that the tree does not name. */
export const ANY_FIELD = "*";

export function cutTo(fields: FieldTree, value: unknown): unknown {
  if (fields === true) return value;
  spend(1);
  const ofAny = own(fields, ANY_FIELD);
  if (Array.isArray(value) && ofAny) return value.map((item) => cutTo(ofAny, item));
  if (!isRecord(value)) return value;
  const cut: JsonRecord = {};
  for (const field of Object.keys(ofAny ? value : fields)) {
    const item = own(value, field);
    if (item !== undefined) setOwn(cut, field, cutTo(own(fields, field) ?? ofAny!, item));
  }
  return cut;
}

/** Adds the whole of the value at `path`. */
export function withPath(fields: FieldTree, [field, ...rest]: readonly string[]): FieldTree {
  if (fields === true || field === undefined) return true;
  return { ...fields, [field]: withPath(own(fields, field) ?? {}, rest) };
}
