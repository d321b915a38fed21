// Brings the store up to a snapshot of one feed. Any number of processes may do so at once, without a lock.

import { setTimeout as sleep } from "node:timers/promises";
import type { IndexReport } from "../../../shared/http/facts-routes.ts";
import type { UnknownObject } from "../../../shared/kubernetes/objects.ts";
import type { Feed } from "../../../shared/lookups/feeds.ts";
import {
  INDEX_NAME,
  isOlder,
  RETENTION_SECONDS,
  type ChunkEntry,
  type Index,
  type Stamp,
} from "../../../shared/lookups/store.ts";
import { jsonEqual } from "../../../shared/values/json.ts";
import { ApiError, type Api } from "../../kube/api.ts";
import { chunksOf, hashOf, type Chunk } from "./chunks.ts";
import { callFeed, putChunk, readIndex } from "./routes.ts";

interface PushOptions {
  /** Without one, the objects are taken to be current. */
  stamp?: Stamp;
  /** Sends every chunk, whether or not the store seems to have it. */
  resend?: boolean;
  /** Has a run of chunks checked, from this position, and sends again those that are damaged. */
  checkFrom?: number;
}

export interface Pushed {
  /** How many chunks were sent. */
  sent: number;
  /** How many of them the store had lost or damaged. */
  repaired: number;
}

/** Well before the store expires a chunk that has not changed. */
const REFRESH_MS = (RETENTION_SECONDS * 1000) / 4;
/** Well after KV has stopped serving any index that lists the chunk. */
const RETIREMENT_MS = 10 * 60_000;
/** Shorter than retirement, so that a name is out of use for good by the time that it is deleted. */
const NAMING_PERIOD_MS = RETIREMENT_MS / 2;
const ATTEMPTS = 3;

/** Makes the store hold exactly these objects, unless it has newer ones. */
export async function pushFeed(
  target: Api,
  feed: Feed,
  objects: readonly UnknownObject[],
  options: PushOptions = {},
): Promise<Pushed> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await pushOnce(target, feed, chunksOf(objects), options);
    } catch (error) {
      if (attempt === ATTEMPTS || !(error instanceof ApiError) || error.status !== 503) throw error;
      // KV takes one write a second for a key, and another `sync` may just have had it.
      await sleep(1000 + 500 * Math.random());
    }
  }
}

async function pushOnce(
  target: Api,
  feed: Feed,
  chunks: readonly Chunk[],
  options: PushOptions,
): Promise<Pushed> {
  const stored = await readIndex(target, feed, options.checkFrom);
  const { now, syncedAt, damaged = [] } = stored;
  const { stamp = { syncedAt: now }, resend = false } = options;
  const isBehind = syncedAt !== undefined && isOlder(stamp, { ...stored, syncedAt });
  const byDigest = new Map(stored.chunks?.map((entry) => [entry.digest, entry]));

  const pushed = { sent: 0, repaired: 0 };
  const entries: ChunkEntry[] = [];
  for (const { first, digest, objects } of chunks) {
    const entry = byDigest.get(digest);
    // Even a snapshot that is behind can mend the chunks that it shares with the store.
    if (isBehind && !entry) continue;
    const hash = entry?.hash ?? nameFor(digest, now);
    const isDamaged = damaged.includes(hash);
    const isKept = entry && !isDamaged && !resend && (isBehind || now - entry.storedAt <= REFRESH_MS);
    entries.push({ first, hash, digest, storedAt: isKept ? entry.storedAt : now });
    if (isKept) continue;
    await putChunk(target, feed, hash, objects);
    pushed.sent++;
    if (isDamaged) pushed.repaired++;
  }

  const isStored = syncedAt === stamp.syncedAt && jsonEqual(entries, stored.chunks);
  // A read of KV can be old, so equal chunks alone do not show that the store has this snapshot.
  if (isBehind || (isStored && stamp.resourceVersion === stored.resourceVersion)) return pushed;
  await replaceIndex(target, feed, { ...stamp, chunks: entries }, stored);
  return pushed;
}

/**
 * Replicas give the same content the same name. Content that comes back later gets another, so that no
 * deletion, however late it arrives, can hit a chunk that is in use again.
 */
function nameFor(digest: string, now: number): string {
  return hashOf(`${Math.floor(now / NAMING_PERIOD_MS)} ${digest}`);
}

async function replaceIndex(
  target: Api,
  feed: Feed,
  index: Omit<Index, "retired">,
  { now, chunks = [], retired = [] }: IndexReport,
): Promise<void> {
  const live = new Set(index.chunks.map(({ hash }) => hash));
  const unused = [...retired, ...chunks.map(({ hash }) => ({ hash, at: now }))].filter(
    ({ hash }) => !live.has(hash),
  );
  const body: Index = { ...index, retired: unused.filter(({ at }) => now - at < RETIREMENT_MS) };
  try {
    await callFeed(target, feed, INDEX_NAME, { method: "PUT", body });
  } catch (error) {
    // Another `sync` has stored newer facts since the index was read.
    if (error instanceof ApiError && error.status === 409) return;
    throw error;
  }
  for (const { hash, at } of unused) {
    // What is not deleted expires.
    if (now - at >= RETIREMENT_MS) await callFeed(target, feed, hash, { method: "DELETE" }).catch(() => {});
  }
}
