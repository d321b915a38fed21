import { spend } from "./budget.ts";
import { isRecord, jsonEqual, own, setOwn, valueAt, type JsonRecord, type Path } from "./json.ts";

export interface Instruction {
  op: string;
  path: string;
  from?: string;
  value?: unknown;
}

export class FailedTest extends Error {}

function parsePointer(pointer: string): string[] {
  if (pointer !== "" && !pointer.startsWith("/"))
    throw new Error(`the path "${pointer}" does not start with "/"`);
  return pointer
    .split("/")
    .slice(1)
    .map((segment) => segment.replaceAll("~1", "/").replaceAll("~0", "~"));
}

/**
 * Applies a JSON Patch to a copy that shares whatever it leaves alone, which keeps the final diff small and quick.
 * If `lenient`, an `add` creates missing parents, and a `remove` of nothing succeeds, as in Kyverno.
 */
export function applyPatch<T>(document: T, patch: readonly Instruction[], { lenient = false } = {}): T {
  const copy = new WorkingCopy(document);
  for (const instruction of patch) applyOne(copy, instruction, lenient);
  return copy.root as T;
}

/** A map or a list is copied when it is first edited, and edited in place from then on. */
class WorkingCopy {
  root: unknown;
  readonly #copies = new Set<unknown>();

  constructor(root: unknown) {
    this.root = root;
  }

  /** The map or list at a path, which may be edited. */
  open(path: readonly string[]): JsonRecord | unknown[] {
    let parent = this.#editable(this.root);
    this.root = parent;
    for (const key of path) {
      const child = this.#editable(own(parent, key));
      setOwn<unknown>(parent, key, child);
      parent = child;
    }
    return parent;
  }

  set(path: readonly string[], value: unknown): void {
    const key = path.at(-1);
    if (key === undefined) this.root = value;
    else if (valueAt(this.root, path) !== value)
      setOwn(this.open(path.slice(0, -1)) as JsonRecord, key, value);
  }

  /** For a value that is to stand in two places, where an edit of one must not show in the other. */
  share(value: unknown): void {
    if (this.#copies.delete(value)) for (const child of Object.values(value as object)) this.share(child);
  }

  #editable(value: unknown): JsonRecord {
    if (this.#copies.has(value)) return value as JsonRecord;
    const copy = Array.isArray(value) ? [...value] : { ...(value as object) };
    spend(Array.isArray(copy) ? copy.length / ITEMS_MOVED_A_STEP : Object.keys(copy).length * 2);
    this.#copies.add(copy);
    return copy as JsonRecord;
  }
}

const ITEMS_MOVED_A_STEP = 32;

function applyOne(
  copy: WorkingCopy,
  { op, path: pointer, from = "", value = null }: Instruction,
  lenient: boolean,
): void {
  spend(10 + pointer.length / 2);
  const document = copy.root;
  const path = resolved(document, pointer, op === "add" ? 1 : 0);
  const existing = (at: Path, text: string): unknown => {
    const found = valueAt(document, at);
    const isListLength = at.at(-1) === "length" && Array.isArray(valueAt(document, at.slice(0, -1)));
    if (found === undefined || isListLength) throw new Error(`cannot ${op} ${text}: there is nothing there`);
    return found;
  };
  switch (op) {
    case "add":
      if (lenient) addParents(copy, path);
      return add(copy, path, value, pointer);
    case "remove":
      if (lenient && isAbsent(document, path)) return;
      existing(path, pointer);
      return remove(copy, path);
    case "replace":
      existing(path, pointer);
      return copy.set(path, value);
    case "copy":
    case "move": {
      const source = resolved(document, from, 0);
      const moved = existing(source, from);
      copy.share(moved);
      if (op === "move") remove(copy, source);
      return add(copy, resolved(copy.root, pointer, 1), moved, pointer);
    }
    case "test":
      if (jsonEqual(valueAt(document, path) ?? null, value)) return;
      throw new FailedTest(`the test of ${pointer} failed`);
    default:
      throw new Error(`"${op}" is not a JSON Patch operation`);
  }
}

/** A step that is no index into a list is a mistake, not an absence. */
function isAbsent(document: unknown, path: readonly string[]): boolean {
  const isMistake = Array.isArray(valueAt(document, path.slice(0, -1))) && !/^-?\d+$/.test(path.at(-1) ?? "");
  return !isMistake && valueAt(document, path) === undefined;
}

/** Go's library, which both Kubernetes and Kyverno use, counts a negative index from the end. */
function resolved(document: unknown, pointer: string, growth: number): string[] {
  const path = parsePointer(pointer);
  path.forEach((segment, depth) => {
    if (!/^-\d+$/.test(segment)) return;
    const parent = valueAt(document, path.slice(0, depth));
    if (parent == null) path[depth] = "0";
    else if (Array.isArray(parent))
      path[depth] = String(parent.length + Number(segment) + (depth === path.length - 1 ? growth : 0));
  });
  return path;
}

function add(copy: WorkingCopy, path: readonly string[], value: unknown, pointer: string): void {
  const key = path.at(-1);
  const parent = valueAt(copy.root, path.slice(0, -1));
  if (key === undefined || isRecord(parent)) return copy.set(path, value);
  if (!Array.isArray(parent)) throw new Error(`cannot add ${pointer}: its parent does not exist`);
  const index = key === "-" ? parent.length : Number(key);
  if (!/^(?:-|\d+)$/.test(key) || index > parent.length)
    throw new Error(`cannot add ${pointer}: the list has no such place`);
  spend((parent.length - index) / ITEMS_MOVED_A_STEP);
  (copy.open(path.slice(0, -1)) as unknown[]).splice(index, 0, value);
}

function remove(copy: WorkingCopy, path: readonly string[]): void {
  const key = path.at(-1) ?? "";
  const parent = copy.open(path.slice(0, -1));
  if (Array.isArray(parent)) {
    spend((parent.length - Number(key)) / ITEMS_MOVED_A_STEP);
    parent.splice(Number(key), 1);
  } else {
    delete parent[key];
  }
}

function addParents(copy: WorkingCopy, path: readonly string[]): void {
  for (let depth = 1; depth < path.length; depth++) {
    spend(depth / 2);
    const parent = path.slice(0, depth);
    if (valueAt(copy.root, parent) != null) continue;
    add(copy, parent, /^(?:-|\d+)$/.test(path[depth]!) ? [] : {}, `/${path.join("/")}`);
  }
}
