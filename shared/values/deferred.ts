// A field whose value is made when it is first read. To a handler it is an ordinary field. Code that walks
// whole objects asks here first, so that it does not make what nobody wants.

import { setOwn, type JsonRecord } from "./json.ts";

const DEFERRED = Symbol("deferred");

export interface Deferred {
  key: string;
  make: () => unknown;
  /** Undefined until it is made. */
  value: unknown;
}

interface Holder {
  [DEFERRED]?: Deferred;
}

/** One getter for all records: a closure for each would give each a hidden class of its own. */
const GETTER = {
  enumerable: true,
  configurable: true,
  get(this: Required<Holder>): unknown {
    const deferred = this[DEFERRED];
    return (deferred.value ??= deferred.make());
  },
};

/** The large parts of a review that few handlers read. No record has both. */
function isDeferrable(key: string): boolean {
  return key === "managedFields" || key === "oldObject";
}

/** Several records may share one deferred field. */
export function defer(record: object, deferred: Deferred): void {
  Object.defineProperty(record, DEFERRED, { value: deferred });
  Object.defineProperty(record, deferred.key, GETTER);
}

/** Undefined for an ordinary field, and for one that has since been replaced or deleted. */
export function deferredAt(record: object | undefined, key: string): Deferred | undefined {
  const deferred = isDeferrable(key) ? (record as Holder | undefined)?.[DEFERRED] : undefined;
  return deferred && Object.getOwnPropertyDescriptor(record, key)?.get ? deferred : undefined;
}

/** Whether two records share a deferred field, which is then equal without being read. */
export function isSharedDeferred(left: object | undefined, right: object, key: string): boolean {
  const deferred = deferredAt(left, key);
  return deferred !== undefined && deferred === deferredAt(right, key);
}

/** Whether spreading a record may make a deferred field. */
export function hasDeferred(record: object): boolean {
  return (record as Holder)[DEFERRED] !== undefined;
}

/** A shallow copy, in which a deferred field is still deferred. */
export function copyKeepingDeferred(record: JsonRecord): JsonRecord {
  if (!hasDeferred(record)) return { ...record };
  const copy: JsonRecord = {};
  for (const key in record) {
    const deferred = deferredAt(record, key);
    if (deferred) defer(copy, deferred);
    else setOwn(copy, key, record[key]);
  }
  return copy;
}

/** Writes a field of such a copy. A deferred field has no setter. */
export function setField(record: JsonRecord, key: string, value: unknown): void {
  if (isDeferrable(key))
    Object.defineProperty(record, key, { value, enumerable: true, writable: true, configurable: true });
  else setOwn(record, key, value);
}
