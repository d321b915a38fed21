import { compareResourceVersions } from "../kubernetes/resource-versions.ts";

/**
 * How facts are stored. Stores hold this format, so later versions must go on reading it, also where it
 * lacks the optional fields.
 *
 *     facts/v1/CLUSTER/FEED/index   an Index
 *     facts/v1/CLUSTER/FEED/HASH    a JSON array of objects
 *
 * Objects are sorted by key and cut into chunks. A chunk never changes and is written before the index
 * that lists it, so a reader sees one whole snapshot even in a store that is only eventually consistent.
 * Times are by the function's clock, in milliseconds since 1970.
 */
export interface Index extends Stamp {
  chunks: ChunkEntry[];
  /** Chunks that a reader with an older index may still want, and that `sync` deletes later. */
  retired: { hash: string; at: number }[];
  /** Of `chunks`. */
  checksum?: string;
}

/** How new a snapshot is. */
export interface Stamp {
  /** It holds every change that the cluster made before this time. */
  syncedAt: number;
  /** It holds every change up to this version, and none after. */
  resourceVersion?: string;
  /** When it was stored. */
  receivedAt?: number;
}

export interface ChunkEntry {
  /** The key of its first object. */
  first: string;
  /** Its name in the store. */
  hash: string;
  /** Of its text. */
  digest?: string;
  storedAt: number;
}

/** Whether storing `next` would be a step back. */
export function isOlder(next: Stamp, stored: Stamp): boolean {
  // Versions start over in a cluster that is restored or rebuilt, and time does not.
  if (next.syncedAt > (stored.receivedAt ?? stored.syncedAt)) return false;
  const order = compareResourceVersions(next.resourceVersion, stored.resourceVersion);
  return order ? order < 0 : next.syncedAt < stored.syncedAt;
}

/** Workers KV, a bucket, or a directory on Node. */
export interface FactStore {
  get(key: string): Promise<string | undefined>;
  /** The value may expire after `RETENTION_SECONDS`. */
  put(key: string, value: string): Promise<void>;
  delete(key: string): Promise<void>;
}

export const HOW_TO_ADD_A_STORE =
  "bind a KV namespace as POSTERN_FACTS, or on Lambda set POSTERN_FACTS_BUCKET";

export const INDEX_NAME = "index";
export const CHUNK_NAME = /^[0-9a-f]{32}$/;
export const RETENTION_SECONDS = 2 * 86_400;
/** KV takes 25 MiB a value. */
export const MAX_CHUNK_BYTES = 24 * 1024 * 1024;

export function storeKey(cluster: string, feed: string, name: string): string {
  return `facts/v1/${cluster}/${feed}/${name}`;
}

/** Sorts a namespace's objects together: a space comes before every character of a name. */
export function objectKey(namespace: string | undefined, name: string | undefined): string {
  return `${namespace ?? ""} ${name ?? ""}`;
}

export interface KvNamespace {
  get(key: string): Promise<string | null>;
  put(key: string, value: string, options: { expirationTtl: number }): Promise<void>;
  delete(key: string): Promise<void>;
}

export function kvStore(namespace: KvNamespace): FactStore {
  return {
    get: async (key) => (await namespace.get(key)) ?? undefined,
    put: (key, value) => namespace.put(key, value, { expirationTtl: RETENTION_SECONDS }),
    delete: (key) => namespace.delete(key),
  };
}
