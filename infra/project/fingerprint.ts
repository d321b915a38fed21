// A digest of a value and of all that it can reach, through the variables that its functions captured too.

import { createHash } from "node:crypto";
import { types } from "node:util";
import type { Node } from "acorn";
import { getOrInsert } from "../../shared/values/collections.ts";
import { hiddenStateOf, isPartOfNode, scopeHolding, treeOf, type AnyFunction } from "../base/closures.ts";

export function digestOfText(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 12);
}

/** Equal for values that behave alike in two builds, whatever the bundler called their variables. */
export function digestOf(root: unknown): string {
  const parts: string[] = [];
  const queue: object[] = [];
  const numbers = new Map<object, number>();
  function write(value: unknown): void {
    if (Object(value) !== value) parts.push(typeof value, String(value));
    else parts.push(`#${getOrInsert(numbers, value as object, () => queue.push(value as object))}`);
  }
  write(root);
  for (const object of queue) {
    const contents = contentsOf(object);
    parts.push(`(${contents.length})`);
    for (const value of contents) write(value);
  }
  return digestOfText(JSON.stringify(parts));
}

const cachedContents = new WeakMap<object, unknown[]>();

function contentsOf(object: object): unknown[] {
  let contents = cachedContents.get(object);
  if (!contents) cachedContents.set(object, (contents = readContents(object)));
  return contents;
}

function readContents(object: object): unknown[] {
  if (object === globalThis || object === process || object === process.env) return [];
  if (typeof object === "function") return contentsOfFunction(object as AnyFunction);
  if (types.isMap(object) || types.isSet(object)) return [...object.entries()].flat();
  if (types.isRegExp(object) || object instanceof URL) return [object.toString()];
  if (types.isDate(object)) return [object.getTime()];
  if (types.isTypedArray(object)) return [object.join()];
  if (types.isAnyArrayBuffer(object)) return [new Uint8Array(object).join()];
  const prototype = Object.getPrototypeOf(object) as object | null;
  const isPlain = prototype === null || prototype === Object.prototype || prototype === Array.prototype;
  if (isPlain) return propertiesOf(object);
  const fields = [...hiddenStateOf(object)].filter(([name]) => name.startsWith("#"));
  return [prototype, ...propertiesOf(object), ...fields.map(([, value]) => value)];
}

/** Accessors are read as code, and never called. */
function propertiesOf(object: object, ignored: readonly PropertyKey[] = []): unknown[] {
  return Reflect.ownKeys(object)
    .filter((key) => !ignored.includes(key))
    .flatMap((key) => {
      const { value, get, set }: Record<string, unknown> = {
        ...Reflect.getOwnPropertyDescriptor(object, key),
      };
      return (get ?? set) ? [key, get, set] : [key, value];
    });
}

function contentsOfFunction(fn: AnyFunction): unknown[] {
  const tree = treeOf(fn);
  if (!tree) {
    const hidden = hiddenStateOf(fn);
    const bound = ["[[TargetFunction]]", "[[BoundThis]]", "[[BoundArgs]]"].map((slot) => hidden.get(slot));
    return bound[0] ? bound : [fn.name];
  }
  if (isPartOfNode(fn)) return [fn.name];
  const { digest, names } = getOrInsert(shapes, tree, () => shapeOf(tree));
  const captured = names.map((name) => {
    const scope = scopeHolding(name, fn);
    if (scope) return scope[name];
    return name in globalThis ? name : undefined;
  });
  return [digest, ...captured, ...propertiesOf(fn, ["name", "arguments", "caller"])];
}

interface Shape {
  digest: string;
  /** Of its variables, in the order in which they appear. */
  names: string[];
}

const shapes = new Map<Node, Shape>();
const IGNORED_KEYS = new Set(["start", "end", "shorthand", "raw"]);

/** A function's syntax, with a number in place of each variable's name. */
function shapeOf(tree: Node): Shape {
  const names = new Map<string, number>();
  const text = JSON.stringify(tree, function (this: { computed?: boolean }, key, value: unknown) {
    if (IGNORED_KEYS.has(key)) return undefined;
    if (typeof value === "bigint") return String(value);
    const { type, name = "" } = (value ?? {}) as { type?: string; name?: string };
    if (type !== "Identifier" && type !== "PrivateIdentifier") return value;
    const isField = type === "Identifier" && (key === "key" || key === "property") && !this.computed;
    return isField ? name : getOrInsert(names, type === "Identifier" ? name : `#${name}`, () => names.size);
  });
  return { digest: digestOfText(text), names: [...names.keys()] };
}
