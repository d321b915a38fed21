// `object.subset`.

import { compareTerms, type Term } from "./terms.ts";

function equals(left: Term, right: Term): boolean {
  return compareTerms(left, right) === 0;
}

/** Undefined for types that cannot be compared so. */
export function isSubset(whole: Term, part: Term): boolean | undefined {
  if (!Array.isArray(whole) || !(part instanceof Set)) return isSubsetOfItsType(whole, part);
  // OPA finds nothing in an empty list, not even the empty set.
  return whole.length > 0 && isSubsetOfItsType(new Set(whole), part);
}

function isSubsetOfItsType(whole: Term, part: Term): boolean | undefined {
  if (whole instanceof Set && part instanceof Set)
    return [...part].every((item) => keyIn(whole, item) !== undefined);
  if (Array.isArray(whole) && Array.isArray(part)) {
    const startsAt = (start: number): boolean =>
      start + part.length <= whole.length && part.every((item, at) => equals(whole[start + at]!, item));
    return part.length === 0 || whole.some((_, start) => startsAt(start));
  }
  if (!(whole instanceof Map) || !(part instanceof Map)) return undefined;
  return [...part].every(([wanted, item]) => {
    const key = keyIn(whole, wanted);
    const found = key === undefined ? undefined : whole.get(key);
    return found !== undefined && (isSubsetOfItsType(found, item) ?? equals(found, item));
  });
}

/** The collection's own key that equals `wanted`. */
function keyIn(collection: Set<Term> | Map<Term, Term>, wanted: Term): Term | undefined {
  if (typeof wanted !== "object") return collection.has(wanted) ? wanted : undefined;
  return [...collection.keys()].find((key) => equals(key, wanted));
}
