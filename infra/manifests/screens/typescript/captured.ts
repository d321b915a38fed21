// What a handler has captured, and whether the running function is sure to have the same.

import { types } from "node:util";
import type { Node } from "acorn";
import { getOrInsert, unique } from "../../../../shared/values/collections.ts";
import { scopeHolding, type AnyFunction } from "../../../base/closures.ts";
import { memo } from "../../../base/memos.ts";
import type { Obstacle } from "../logic/formula.ts";
import { bindingOf, type Made } from "./flow.ts";
import { ANY_KEY, ITEMS, type Thing } from "./heap.ts";
import { FROM_LIBRARY, LIBRARY_PATH } from "./library.ts";
import { locate, originAt, type Location, type Script } from "./scripts.ts";
import { readAtLoad, stateOf, type State } from "./state.ts";
import type { Opaque } from "./values.ts";

type Captured = { value: unknown } | { obstacle: string | Opaque };

export const CHANGING = "an object that some code changes";

const states = memo<Script, State>();
const changing = new WeakSet<object>();
/** The things that each object has been taken for. */
const matched = memo<object, Set<Thing>>();
const readings = memo<AnyFunction, Map<string, Captured | undefined>>();

function stateIn(script: Script): State {
  return getOrInsert(states, script, () => {
    const state = stateOf(script);
    // A handler gets these through its context.
    match(script.bundle?.clusters, state.clusters, false);
    return state;
  });
}

function obstacleAt(script: Script, construct: string, node: { start: number } | undefined): Obstacle {
  return { construct, place: () => node && originAt(script, node.start)?.place };
}

/** What the analysis knows of a live function. */
function madeAs({ script, start, end }: Location): Made[] {
  // In `a => b => c` both functions end together, and the outer is listed first.
  const candidates =
    stateIn(script)
      .functions.get(end)
      ?.filter(({ node }) => node.start >= start) ?? [];
  return candidates.filter(({ node }) => node === candidates[0]?.node);
}

/** Comes before `code` is run with the handler as its `this`. Gives what keeps it from being screened at all. */
export function examineHandler(handler: object, code: AnyFunction, cluster: object): Obstacle | undefined {
  const location = locate(code);
  if (!location) return undefined;
  const { script } = location;
  const receivers = madeAs(location).flatMap((made) => made.receivers.things);
  // Handlers that one helper made are not told apart, so one that has no use for `this` is spared the doubt.
  if (script.source.slice(location.start, location.end).includes("this")) match(handler, receivers, false);
  const { fault, library, changedCluster } = stateIn(script);
  if (changedCluster)
    for (const one of [cluster, script.bundle?.clusters]) match(one, [changedCluster], false);
  if (fault) return obstacleAt(script, fault.construct, fault.node);
  if (!library?.isPresent) return undefined;
  // The library may choose another in the running function.
  const isLibrarys = library.called.has(location.end) || originAt(script, location.start)?.isLibrary;
  return isLibrarys ? obstacleAt(script, "a handler that a library makes or is handed", location) : undefined;
}

/** Undefined for a global. `obstacle` says why the value cannot be relied on. */
export function readCaptured(fn: AnyFunction, name: string, isTrusted: boolean): Captured | undefined {
  if (isTrusted) return valueIn(fn, name);
  const byName = readings.get(fn) ?? new Map<string, Captured | undefined>();
  readings.set(fn, byName);
  return getOrInsert(byName, name, () => {
    const captured = valueIn(fn, name);
    if (!captured || !("value" in captured)) return captured;
    const obstacle = obstacleTo(fn, name, captured.value);
    return obstacle ? { obstacle } : captured;
  });
}

/** Whether any code may change this object, which was reached from a captured variable, once the project has loaded. */
export function mayChange(object: object): boolean {
  return changing.has(object);
}

function valueIn(fn: AnyFunction, name: string): Captured | undefined {
  const scope = scopeHolding(name, fn);
  if (!scope) return undefined;
  try {
    return { value: scope[name] };
  } catch {
    return { obstacle: "a variable that is not set yet" };
  }
}

function obstacleTo(fn: AnyFunction, name: string, value: unknown): string | Opaque | undefined {
  const location = locate(fn);
  if (!location) return "a function whose source is not known";
  const { script } = location;
  const { unsteady } = stateIn(script);
  const at = (construct: string, node: Node): Opaque => ({
    kind: "opaque",
    obstacle: obstacleAt(script, construct, node),
  });
  const bindings = madeAs(location).flatMap(({ frame }) => bindingOf(frame, name) ?? []);
  if (bindings.length === 0) return "a variable that could not be followed";
  for (const binding of bindings) {
    const read = unsteady.get(binding);
    if (read) return at(readAtLoad(read.name), read.node);
    if (binding.module) return binding.module;
    if (binding.value.things.some(isFromLibrary)) return FROM_LIBRARY;
    if (binding.changedAt) return at("a variable that is reassigned after load", binding.changedAt);
  }
  match(
    value,
    bindings.flatMap((binding) => binding.value.things),
    script.bundle !== undefined,
  );
  return undefined;
}

/**
 * Walks a live value beside the things that it may be, and marks what may change. With `isStrict`, that includes an
 * object for which the script does not account.
 */
function match(value: unknown, things: readonly Thing[], isStrict: boolean): void {
  if (Object(value) !== value || types.isProxy(value)) return;
  const object = value as object;
  const earlier = matched.get(object) ?? new Set();
  const isFirst = !matched.has(object);
  matched.set(object, earlier);
  if (things.length === 0 ? isStrict : things.some(isChanging)) changing.add(object);
  if (things.some((thing) => holdsFromLibrary(thing, object))) changing.add(object);
  const fresh = things.filter((thing) => !earlier.has(thing));
  if (fresh.length === 0 && !(isFirst && isStrict)) return;
  for (const thing of fresh) earlier.add(thing);

  const within = (key?: string): Thing[] =>
    unique(
      things.flatMap(({ fields }) => {
        const slots =
          key === undefined
            ? [...fields.values()]
            : [key, ANY_KEY, ITEMS].map((one) => fields.get(one as string));
        return slots.flatMap((slot) => slot?.things ?? []);
      }),
    );
  const isFunction = typeof object === "function";
  if (Array.isArray(object) || types.isSet(object) || types.isMap(object)) {
    const items = within();
    for (const item of types.isMap(object) ? [...object].flat() : object) match(item, items, isStrict);
  }
  for (const key of Object.getOwnPropertyNames(object)) {
    const inner: unknown = Object.getOwnPropertyDescriptor(object, key)?.value;
    if (Object(inner) === inner) match(inner, within(key), isStrict && !(isFunction && key === "prototype"));
  }
  const parents = things.flatMap((thing) => thing.parents.things).filter(({ path }) => path === undefined);
  const prototype: unknown = Object.getPrototypeOf(object);
  if (parents.length === 0 || prototype === null) return;
  // What an object inherits is read through the object itself.
  match(prototype, parents, false);
  if (changing.has(prototype as object)) changing.add(object);
}

function isFromLibrary({ path }: Thing): boolean {
  return path === LIBRARY_PATH;
}

/** What a library gives may be a primitive, which only its holder can answer for. A kind's schema is none. */
function holdsFromLibrary({ fields }: Thing, object: object): boolean {
  const hasSchema = Object.getOwnPropertyDescriptor(object, "schema")?.value instanceof Object;
  return [...fields].some(
    ([key, { things }]) => !(key === "schema" && hasSchema) && things.some(isFromLibrary),
  );
}

function isChanging({ changedAt, path }: Thing): boolean {
  return changedAt !== undefined || path?.startsWith("unknown") === true;
}
