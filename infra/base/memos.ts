// Tables that spare repeated work. A command that loads one version of a project after another empties them.

const releases: (() => void)[] = [];

/** A map of results that can all be worked out again. */
export function memo<Key, Value>(): Map<Key, Value> {
  const results = new Map<Key, Value>();
  releases.push(() => results.clear());
  return results;
}

/** Gives one object for each key. Once released, an object stays that key's for as long as anything else holds it. */
export class Interned<Value extends object> {
  readonly #held = new Map<string, Value>();
  readonly #released = new Map<string, WeakRef<Value>>();

  constructor() {
    releases.push(() => this.#release());
  }

  get(key: string, create: () => Value): Value {
    let value = this.#held.get(key);
    if (!value) this.#held.set(key, (value = this.#released.get(key)?.deref() ?? create()));
    return value;
  }

  #release(): void {
    for (const [key, reference] of this.#released) if (!reference.deref()) this.#released.delete(key);
    for (const [key, value] of this.#held) this.#released.set(key, new WeakRef(value));
    this.#held.clear();
  }
}

export function releaseMemos(): void {
  for (const release of releases) release();
}
