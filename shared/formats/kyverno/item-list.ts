// A list that is being merged into. Finding an item, or moving it to the front, does not go through the others.

import { spend } from "../../values/budget.ts";

export interface Entry {
  readonly item: unknown;
  /** The lowest comes first. */
  readonly rank: number;
}

/** A way to look items up. Those with the same name must give the same keys. */
export interface Index {
  name: string;
  keyOf: (item: unknown) => unknown;
}

interface Filing extends Index {
  byKey: Map<unknown, Set<Entry>>;
}

const STEPS_TO_FILE = 4;

export class ItemList {
  readonly #entries: Set<Entry>;
  readonly #filings: Filing[] = [];
  #front = 0;

  constructor(items: readonly unknown[]) {
    spend(items.length * STEPS_TO_FILE);
    this.#entries = new Set(items.map((item, rank) => ({ item, rank })));
  }

  items(): unknown[] {
    return inOrder(this.#entries).map(({ item }) => item);
  }

  find(index: Index, key: unknown): Entry[] {
    const filing = this.#filings.find(({ name }) => name === index.name) ?? this.#fileBy(index);
    return inOrder(filing.byKey.get(key) ?? []);
  }

  /** An item must be removed before it is edited, since its keys may change. */
  remove(entry: Entry): void {
    this.#entries.delete(entry);
    for (const { byKey, keyOf } of this.#filings) byKey.get(keyOf(entry.item))?.delete(entry);
  }

  prepend(item: unknown): void {
    const entry = { item, rank: --this.#front };
    this.#entries.add(entry);
    for (const filing of this.#filings) file(entry, filing);
  }

  #fileBy(index: Index): Filing {
    const filing: Filing = { ...index, byKey: new Map() };
    for (const entry of this.#entries) file(entry, filing);
    this.#filings.push(filing);
    return filing;
  }
}

function file(entry: Entry, { byKey, keyOf }: Filing): void {
  spend(STEPS_TO_FILE);
  const key = keyOf(entry.item);
  byKey.set(key, (byKey.get(key) ?? new Set<Entry>()).add(entry));
}

function inOrder(entries: Iterable<Entry>): Entry[] {
  const all = [...entries];
  spend(1 + all.length);
  return all.sort((left, right) => left.rank - right.rank);
}
