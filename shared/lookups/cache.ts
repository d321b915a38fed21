import type { Caller } from "../admission/lookups.ts";
import { SharedLoad, type Load } from "./shared-load.ts";

interface Entry<T> {
  /** A finished load leaves only its value, so that nothing of its request is kept. */
  content: SharedLoad<T> | { value: T };
  expiresAt: number;
  size: number;
}

/** Keeps values for a while, within a size, and merges loads that overlap. Failures are not kept. */
export class Cache<T> {
  readonly #entries = new Map<string, Entry<T>>();
  readonly #maxSize: number;
  readonly #sizeOf: (value: T) => number;
  #size = 0;

  constructor(maxSize: number, sizeOf: (value: T) => number) {
    this.#maxSize = maxSize;
    this.#sizeOf = sizeOf;
  }

  get(key: string, lifetimeMs: number, caller: Caller, load: Load<T>): Promise<T> {
    const entry = this.#entries.get(key);
    if (entry === undefined || entry.expiresAt <= performance.now())
      return this.#load(key, lifetimeMs, caller, load);
    const { content } = entry;
    if (content instanceof SharedLoad)
      return content.join(caller, () => this.get(key, lifetimeMs, caller, load));
    return Promise.resolve(content.value);
  }

  /** The value, if it has been loaded and is still good. */
  peek(key: string): T | undefined {
    const entry = this.#entries.get(key);
    if (entry === undefined || entry.content instanceof SharedLoad) return undefined;
    return entry.expiresAt > performance.now() ? entry.content.value : undefined;
  }

  keep(key: string, value: T, lifetimeMs: number): void {
    const size = key.length + this.#sizeOf(value);
    this.#put(key, { content: { value }, expiresAt: performance.now() + lifetimeMs, size });
    for (const oldest of this.#entries.keys()) {
      // The newest stays even when it is too large alone, or every lookup would load it again.
      if (this.#size <= this.#maxSize || oldest === key) break;
      this.delete(oldest);
    }
  }

  delete(key: string): void {
    this.#size -= this.#entries.get(key)?.size ?? 0;
    this.#entries.delete(key);
  }

  #put(key: string, entry: Entry<T>): void {
    this.delete(key);
    this.#entries.set(key, entry);
    this.#size += entry.size;
  }

  async #load(key: string, lifetimeMs: number, caller: Caller, load: Load<T>): Promise<T> {
    const loading = new SharedLoad(caller, load);
    const entry: Entry<T> = { content: loading, expiresAt: loading.dueAt, size: key.length };
    this.#put(key, entry);
    try {
      const value = await loading.result;
      if (this.#entries.get(key) === entry) this.keep(key, value, lifetimeMs);
      return value;
    } catch (error) {
      if (this.#entries.get(key) === entry) this.delete(key);
      throw error;
    }
  }
}
