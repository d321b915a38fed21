import type { Caller } from "../admission/lookups.ts";
import type { UnknownObject } from "../kubernetes/objects.ts";
import { HandlerError } from "../values/errors.ts";
import { parseJson } from "../values/json-text.ts";
import { Cache } from "./cache.ts";
import { Collection } from "./collection.ts";
import type { FactQuery, FactSource } from "./facts.ts";
import type { Feed } from "./feeds.ts";
import { digestOf, isIntact, parseIndex } from "./integrity.ts";
import {
  HOW_TO_ADD_A_STORE,
  INDEX_NAME,
  storeKey,
  type ChunkEntry,
  type FactStore,
  type Index,
} from "./store.ts";

interface Sized {
  collection: Collection;
  characters: number;
}

/** An index, with a name for its content that a heartbeat does not change. */
type Snapshot = Index & { id: string };

const INDEX_LIFETIME_MS = 1000;
/** Characters of JSON. Parsed, they take several times as much of an isolate's 128 MB. */
const CHUNK_CACHE_SIZE = 16 * 1024 * 1024;

const CHUNKS_AT_ONCE = 16;
/** A Worker may make 1,000 KV operations for one request, and parsed JSON takes a few times its text of the 128 MB. */
const MAX_LIST_CHUNKS = 800;
const MAX_LIST_CHARACTERS = 24 * 1024 * 1024;

/** Reads synced facts. A lookup reads the index and the chunks that can hold its answer, and keeps them. */
export class StoredFacts implements FactSource {
  readonly #store: FactStore | undefined;
  readonly #indexes = new Cache<Snapshot>(4 * 1024 * 1024, ({ chunks }) => chunks.length * 100);
  readonly #chunks = new Cache<Sized>(CHUNK_CACHE_SIZE, ({ characters }) => characters);
  /** Runs of chunks. They share the chunks' objects, and also keep them alive. */
  readonly #ranges = new Cache<Sized>(CHUNK_CACHE_SIZE, ({ characters }) => characters);

  constructor(store: FactStore | undefined) {
    this.#store = store;
  }

  async read({ caller, feed, maxAgeSeconds, from = "", to }: FactQuery): Promise<Collection> {
    const { id, chunks, syncedAt } = await this.#snapshot(caller, feed);
    const age = Math.floor((Date.now() - syncedAt) / 1000);
    if (!(age <= maxAgeSeconds)) {
      throw new HandlerError(
        `the ${feed.kind.kind} facts are stale`,
        `${age} s old, and ${maxAgeSeconds} s is the limit; is \`postern sync --watch\` running?`,
      );
    }
    const start = Math.max(0, countUpTo(chunks, from) - 1);
    const end = to === undefined ? chunks.length : countUpTo(chunks, to);
    if (end - start === 1) return (await this.#chunk(caller, feed, chunks[start]!)).collection;
    const range = await this.#ranges.get(`${id} ${start} ${end}`, Infinity, caller, async () => {
      const parts: { collection: Collection }[] = [];
      let characters = 0;
      for (let at = start; at < end; at += CHUNKS_AT_ONCE) {
        const batch = chunks.slice(at, Math.min(at + CHUNKS_AT_ONCE, end));
        for (const part of await Promise.all(batch.map((entry) => this.#chunk(caller, feed, entry)))) {
          parts.push(part);
          characters += part.characters;
        }
        if (characters > MAX_LIST_CHARACTERS || end - start > MAX_LIST_CHUNKS)
          throw new HandlerError(
            `the ${feed.kind.kind} facts are too many to list`,
            "list one namespace, or sync fewer `fields`",
          );
      }
      return { collection: new Collection(parts.flatMap(({ collection }) => collection.all)), characters };
    });
    return range.collection;
  }

  #snapshot(caller: Caller, feed: Feed): Promise<Snapshot> {
    const key = storeKey(caller.cluster.name, feed.id, INDEX_NAME);
    return this.#indexes.get(key, INDEX_LIFETIME_MS, caller, async () => {
      const index = parseIndex(await this.#get(key, feed, "have not been synced; run `postern sync`"));
      if (!index) throw unreadable(feed, "the index is damaged");
      return { ...index, id: `${key} ${await digestOf(index.chunks.map(({ hash }) => hash).join())}` };
    });
  }

  /** This instance has just stored a newer index. */
  forget(indexKey: string): void {
    this.#indexes.delete(indexKey);
  }

  #chunk(caller: Caller, feed: Feed, entry: ChunkEntry): Promise<Sized> {
    const key = storeKey(caller.cluster.name, feed.id, entry.hash);
    return this.#chunks.get(key, Infinity, caller, async () => {
      const text = await this.#get(key, feed, "are incomplete in the store");
      if (!(await isIntact(entry, text))) throw unreadable(feed, "a chunk is damaged");
      return { collection: new Collection(parseJson(text) as UnknownObject[]), characters: text.length };
    });
  }

  async #get(key: string, feed: Feed, ifAbsent: string): Promise<string> {
    const subject = `the ${feed.kind.kind} facts`;
    if (!this.#store) throw new HandlerError(`${subject} have no store: ${HOW_TO_ADD_A_STORE}`);
    try {
      const text = await this.#store.get(key);
      if (text !== undefined) return text;
    } catch (error) {
      throw unreadable(feed, (error as NodeJS.ErrnoException).code ?? (error as Error).name);
    }
    throw new HandlerError(`${subject} ${ifAbsent}`);
  }
}

function unreadable({ kind }: Feed, cause: string): HandlerError {
  return new HandlerError(`the ${kind.kind} facts cannot be read from the store`, cause);
}

/** How many chunks start at or before a key. */
function countUpTo(chunks: readonly ChunkEntry[], key: string): number {
  let low = 0;
  let high = chunks.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (chunks[middle]!.first <= key) low = middle + 1;
    else high = middle;
  }
  return low;
}
