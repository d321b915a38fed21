// The routes that `postern sync` uses. They reach one cluster's part of the store, and judge no review.

import type { Context } from "hono";
import type { Cluster } from "../admission/config.ts";
import type { Feed } from "../lookups/feeds.ts";
import { checksumOf, isIntact, listsChunks, parseIndex, parseOrUndefined } from "../lookups/integrity.ts";
import {
  CHUNK_NAME,
  HOW_TO_ADD_A_STORE,
  INDEX_NAME,
  isOlder,
  MAX_CHUNK_BYTES,
  storeKey,
  type FactStore,
  type Index,
} from "../lookups/store.ts";
import { describeError } from "../values/errors.ts";
import { readBody, Rejection } from "./body.ts";
import type { Environment } from "./environment.ts";

/** The answer to `GET /v1/CLUSTER/facts`. */
export interface FeedList {
  feeds: Feed[];
  /** The function's clock. */
  now: number;
  /** Whether a chunk may be sent compressed. */
  takesGzip?: boolean;
}

/** The answer to a GET of an index. One that is damaged is left out, so that `sync` replaces it. */
export interface IndexReport extends Partial<Index> {
  now: number;
  /** With `?check=POSITION`: which of the chunks from there on are lost or damaged. */
  damaged?: string[];
}

/** One feed's part of the store, by name. */
type Folder = FactStore;

/** They are in memory together, at about a megabyte each at most. */
export const CHUNKS_PER_CHECK = 16;

export function listFeeds(c: Context, cluster: Cluster, { lookups }: Environment): Response {
  const feeds = [...lookups.feedsOf(cluster).values()];
  return c.json({ feeds, now: Date.now(), takesGzip: true } satisfies FeedList);
}

/** Takes feeds that this version does not declare too, so that the next one's facts can arrive before it does. */
export async function accessFacts(
  c: Context,
  cluster: Cluster,
  { store, facts }: Environment,
): Promise<Response> {
  const { feed = "", name = "" } = c.req.param();
  const isIndex = name === INDEX_NAME;
  if (!/^[a-z0-9][a-z0-9.-]{0,359}$/.test(feed) || !(isIndex || CHUNK_NAME.test(name))) return c.notFound();
  if (!store) return c.json({ message: `the function has no facts store: ${HOW_TO_ADD_A_STORE}` }, 501);
  const keyOf = (one: string): string => storeKey(cluster.name, feed, one);
  const folder: Folder = {
    get: (one) => store.get(keyOf(one)),
    put: (one, value) => store.put(keyOf(one), value),
    delete: (one) => store.delete(keyOf(one)),
  };
  const { method } = c.req;
  const body = method === "PUT" ? await readBody(unpacked(c.req.raw), MAX_CHUNK_BYTES) : "";
  const index = isIndex && method === "PUT" ? received(body) : undefined;

  try {
    if (index) {
      const stored = parseIndex(await folder.get(INDEX_NAME));
      if (stored && isOlder(index, stored)) return c.json({ message: "the store has newer facts" }, 409);
      await folder.put(INDEX_NAME, JSON.stringify(index));
    } else if (method === "PUT") {
      await folder.put(name, body);
    } else if (method === "DELETE") {
      if (await isListed(folder, name)) return c.json({ message: "the index lists this chunk" }, 409);
      await folder.delete(name);
    } else {
      // Only an index can be read back. The facts themselves leave through no route.
      return isIndex ? c.json(await reportOn(folder, c.req.query("check"))) : c.notFound();
    }
  } catch (error) {
    return c.json({ message: `the facts store failed: ${describeError(error)}` }, 503);
  }
  if (isIndex) facts.forget(keyOf(INDEX_NAME));
  return c.body(null, 204);
}

/** It has no declared length, so the limit holds for what is unpacked. */
function unpacked(request: Request): Pick<Request, "headers" | "body" | "text"> {
  if (request.headers.get("content-encoding") !== "gzip") return request;
  return new Response(request.body?.pipeThrough(new DecompressionStream("gzip")));
}

function received(body: string): Index {
  const index = parseOrUndefined(body);
  if (!listsChunks(index)) throw new Rejection(400, "the body is not an index of chunks");
  const now = Date.now();
  const { syncedAt = now, resourceVersion, chunks, retired = [] } = index;
  if (typeof syncedAt !== "number") throw new Rejection(400, "syncedAt is not a number");
  return {
    syncedAt: Math.min(syncedAt, now),
    receivedAt: now,
    resourceVersion,
    chunks,
    retired,
    checksum: checksumOf(chunks),
  };
}

async function isListed(folder: Folder, name: string): Promise<boolean> {
  return parseIndex(await folder.get(INDEX_NAME))?.chunks.some(({ hash }) => hash === name) ?? false;
}

async function reportOn(folder: Folder, checkFrom: string | undefined): Promise<IndexReport> {
  const index = parseIndex(await folder.get(INDEX_NAME));
  if (!index || checkFrom === undefined) return { ...index, now: Date.now() };
  // Positions go round, so that a caller need only count up.
  const start = Number(checkFrom) % index.chunks.length;
  const run = [...index.chunks.slice(start), ...index.chunks.slice(0, start)].slice(0, CHUNKS_PER_CHECK);
  const damaged = await Promise.all(
    run.map(async (entry) => {
      const text = await folder.get(entry.hash).catch(() => undefined);
      return (await isIntact(entry, text)) ? [] : [entry.hash];
    }),
  );
  return { ...index, now: Date.now(), damaged: damaged.flat() };
}

/** Seconds since each declared kind was synced, by kind; null where that is not known. */
export async function factAges(
  cluster: Cluster,
  { store, lookups }: Environment,
): Promise<Record<string, number | null>> {
  // A store that hangs must not hold up the probe, which handlers without facts depend on too.
  const tooLate = new Promise<undefined>((resolve) => setTimeout(() => resolve(undefined), 1000));
  const ages = [...lookups.feedsOf(cluster)].map(async ([key, { id }]) => {
    const stored = store?.get(storeKey(cluster.name, id, INDEX_NAME)).catch(() => undefined);
    const index = parseIndex(await Promise.race([stored, tooLate]));
    return [key, index ? Math.round((Date.now() - index.syncedAt) / 1000) : null] as const;
  });
  return Object.fromEntries(await Promise.all(ages));
}
