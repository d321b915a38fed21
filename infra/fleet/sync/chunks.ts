import { createHash } from "node:crypto";
import type { UnknownObject } from "../../../shared/kubernetes/objects.ts";
import { objectKey } from "../../../shared/lookups/store.ts";
import { sortBy } from "../../../shared/values/collections.ts";
import { fnv1a } from "../../../shared/values/hash.ts";
import { stringifyJson } from "../../../shared/values/json-text.ts";

export interface Chunk {
  first: string;
  digest: string;
  objects: UnknownObject[];
}

const OBJECTS_PER_CHUNK = 256;
const CHARACTERS_PER_CHUNK = 1_000_000;

/** A watch offers the same list again until something changes. */
const known = new WeakMap<readonly UnknownObject[], Chunk[]>();

export function keyOf({ metadata }: UnknownObject): string {
  return objectKey(metadata.namespace, metadata.name);
}

export function hashOf(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 32);
}

export function chunksOf(objects: readonly UnknownObject[]): Chunk[] {
  const chunks = known.get(objects) ?? cut(objects);
  known.set(objects, chunks);
  return chunks;
}

/** Cuts where a key's hash says to, so that an object that comes or goes changes its own chunk and no other. */
function cut(objects: readonly UnknownObject[]): Chunk[] {
  const runs: { first: string; objects: UnknownObject[]; text: string }[] = [];
  for (const object of sortBy(objects, keyOf)) {
    const key = keyOf(object);
    let run = runs.at(-1);
    if (!run || run.text.length > CHARACTERS_PER_CHUNK || (fnv1a(key) >>> 8) % OBJECTS_PER_CHUNK === 0) {
      run = { first: key, objects: [], text: "" };
      runs.push(run);
    }
    run.text += (run.objects.length > 0 ? "," : "") + stringifyJson(object);
    run.objects.push(object);
  }
  return runs.map(({ text, ...run }) => ({ ...run, digest: hashOf(`[${text}]`) }));
}
