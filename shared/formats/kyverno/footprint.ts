// The part of an object that an expression depends on.

import { spend } from "../../values/budget.ts";
import { isRecord, type JsonRecord } from "../../values/json.ts";

/** What was read of the maps at one place. All the items of a list share a place. */
interface Reads {
  keys: Map<string, Reads>;
  isEnumerated: boolean;
  /** Listing the keys of a map does not fetch their values. */
  isFetched: boolean;
  /** A loop may fetch one large map for each of its keys, so each value's view is made once. */
  views?: Map<object, unknown>;
}

const noReads = (): Reads => ({ keys: new Map(), isEnumerated: false, isFetched: false });

/**
 * Watching an evaluation shows computed keys and loops over a map, but nothing past the point where it
 * stopped. So a field also counts if the expression's text names it.
 */
export class Footprint {
  readonly #words: ReadonlySet<string>;
  readonly #reads = noReads();

  constructor(words: ReadonlySet<string>) {
    this.#words = words;
  }

  /** A view of the object that notes what is read from it. */
  watch<T>(object: T): T {
    return watched(object, this.#reads) as T;
  }

  /** The object without the fields that cannot matter. */
  partOf(object: unknown): unknown {
    return this.#partOf(object, this.#reads, false);
  }

  /** Whether the keys of the map at a path were listed. */
  enumerates(path: readonly string[]): boolean {
    return this.#readsAt(path)?.isEnumerated ?? false;
  }

  /** Whether a key of the map at a path is named, or its value was fetched. */
  singlesOut(path: readonly string[], key: string): boolean {
    return this.#names(key) || (this.#readsAt([...path, key])?.isFetched ?? false);
  }

  mentionsPartOf(text: string): boolean {
    return wordsIn(text).some((word) => this.#words.has(word));
  }

  #readsAt(path: readonly string[]): Reads | undefined {
    return path.reduce<Reads | undefined>((reads, key) => reads?.keys.get(key), this.#reads);
  }

  #partOf(value: unknown, reads: Reads, isItem: boolean): unknown {
    spend(1);
    if (Array.isArray(value)) return value.map((item: unknown) => this.#partOf(item, reads, true));
    if (!isRecord(value)) return value;
    if (reads.isEnumerated) return value;
    const counted = Object.keys(value).filter(
      (key) => reads.keys.has(key) || this.#names(key) || (isItem && key === "name"),
    );
    const wasOpened = isItem || reads.keys.size > 0;
    // Nothing says which keys of such a map matter, so they all do.
    if (!wasOpened && counted.length === 0) return value;
    const entries = counted
      .map((key) => [key, this.#partOf(value[key], reads.keys.get(key) ?? noReads(), false)] as const)
      .filter(([, part]) => part !== undefined);
    // The first label of an object brings its `labels` along, which changes nothing either.
    return entries.length === 0 ? undefined : Object.fromEntries(entries);
  }

  #names(key: string): boolean {
    return wordsIn(key).every((word) => this.#words.has(word));
  }
}

export function wordsIn(text: string): string[] {
  spend(3 + text.length / 4);
  return text.match(/\w+/g) ?? [];
}

function watched(value: unknown, reads: Reads): unknown {
  spend(1);
  if (typeof value !== "object" || value === null) return value;
  const view = reads.views?.get(value) ?? viewOf(value, reads);
  (reads.views ??= new Map()).set(value, view);
  return view;
}

function viewOf(value: object, reads: Reads): unknown {
  if (Array.isArray(value)) return value.map((item: unknown) => watched(item, reads));
  spend(10 + Object.keys(value).length * 2);
  const note = (key: string | symbol): Reads => {
    spend(3);
    const name = String(key);
    const below = reads.keys.get(name) ?? noReads();
    reads.keys.set(name, below);
    return below;
  };
  // The target is a copy, because a proxy cannot stand in for the fields of a frozen object.
  return new Proxy<JsonRecord>(
    { ...value },
    {
      get(target, key) {
        const below = note(key);
        below.isFetched = true;
        return watched(Reflect.get(target, key), below);
      },
      getOwnPropertyDescriptor(target, key) {
        note(key);
        return Reflect.getOwnPropertyDescriptor(target, key);
      },
      ownKeys(target) {
        reads.isEnumerated = true;
        return Reflect.ownKeys(target);
      },
    },
  );
}
