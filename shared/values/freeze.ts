import { defer, deferredAt, hasDeferred } from "./deferred.ts";

/** `T`, with every field and list in it read-only. */
export type DeepReadonly<T> = T extends object ? Frozen<T> : T;

/** It has a name so that a type error gives that, and not every field. */
export type Frozen<T> = { readonly [Key in keyof T]: DeepReadonly<T[Key]> };

/** Freezes a JSON document in place. A deferred field is frozen when it is made. */
export function deepFreeze<T>(value: T): T {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) for (const item of value) deepFreeze(item);
  else for (const key in value) if (!freezeWhenMade(value, key)) deepFreeze(value[key]);
  return Object.freeze(value);
}

function freezeWhenMade(record: { managedFields?: unknown }, key: string): boolean {
  // `managedFields` is three quarters of the work on a large pod, so it is put off even if it has been parsed.
  if (key === "managedFields" && !hasDeferred(record) && Object.isExtensible(record)) {
    const { managedFields } = record;
    defer(record, { key, value: undefined, make: () => managedFields });
  }
  const deferred = deferredAt(record, key);
  if (!deferred || deferred.value !== undefined) return false;
  const { make } = deferred;
  deferred.make = () => deepFreeze(make());
  return true;
}
