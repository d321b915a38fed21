// Tells what was written to the store from what has been damaged there.

import { shortHash } from "../values/hash.ts";
import { isRecord } from "../values/json.ts";
import { CHUNK_NAME, type ChunkEntry, type Index } from "./store.ts";

/** How far the clocks of the function's instances may differ. A stamp from further ahead would never age. */
const MAX_SKEW_MS = 60_000;

export function checksumOf(chunks: readonly ChunkEntry[]): string {
  return shortHash(JSON.stringify(chunks));
}

export function parseOrUndefined(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function listsChunks(value: unknown): value is Partial<Index> & Pick<Index, "chunks"> {
  if (!isRecord(value)) return false;
  const { chunks, retired = [] } = value;
  const isNamed = (entry: unknown): entry is Record<string, unknown> =>
    isRecord(entry) && typeof entry.hash === "string" && CHUNK_NAME.test(entry.hash);
  return (
    Array.isArray(chunks) &&
    chunks.every((entry) => isNamed(entry) && typeof entry.first === "string") &&
    Array.isArray(retired) &&
    retired.every(isNamed)
  );
}

/** Undefined for one that is missing or damaged. */
export function parseIndex(text = ""): Index | undefined {
  const index = parseOrUndefined(text);
  if (!listsChunks(index)) return undefined;
  const { syncedAt, chunks, retired = [], checksum } = index;
  if (typeof syncedAt !== "number" || syncedAt > Date.now() + MAX_SKEW_MS) return undefined;
  return checksum === undefined || checksum === checksumOf(chunks)
    ? { ...index, syncedAt, retired }
    : undefined;
}

export async function digestOf(text: string): Promise<string> {
  const bytes = new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text)), 0, 16);
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** An entry without a digest vouches only for a list of objects. */
export async function isIntact({ digest }: ChunkEntry, text: string | undefined): Promise<boolean> {
  if (text === undefined) return false;
  if (digest !== undefined) return digest === (await digestOf(text));
  const objects = parseOrUndefined(text);
  return (
    Array.isArray(objects) &&
    objects.length > 0 &&
    objects.every((object) => isRecord(object) && isRecord(object.metadata))
  );
}
