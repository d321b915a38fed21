// Which images a handler is about.

import { imagesOf, jsonEqual, namesOfRegistry, valueAt } from "postern";
import type { DeepReadonly, Needs, PlacedImage, Pod } from "postern";
import { isUnderAny } from "../support/images.ts";

export interface Scope {
  /** With each registry under all its names. */
  prefixes: string[];
  needs: Needs;
}

/** `images` may be malformed until the build has checked it. */
export function scopeOf(images: readonly string[]): Scope {
  const parts = (Array.isArray(images) ? images : []).map((prefix) => String(prefix).split("/"));
  return {
    prefixes: parts.flatMap(([host = "", ...path]) =>
      namesOfRegistry(host).map((name) => [name, ...path].join("/")),
    ),
    needs: { registries: [...new Set(parts.map(([host = ""]) => host))] },
  };
}

/** What a pod already runs is left alone: pinning it would restart a container, and refusing it would block a deletion. */
export function newImagesOf(
  pod: DeepReadonly<Pod>,
  oldPod: DeepReadonly<Pod> | undefined,
  prefixes: readonly string[],
): PlacedImage[] {
  // The general case below covers this too, but a screen cannot follow it.
  if (oldPod && jsonEqual(pod.spec, oldPod.spec)) return [];
  return imagesOf(pod).filter(
    ({ image, path }) => isUnderAny(image, prefixes) && (!oldPod || valueAt(oldPod, path) !== image),
  );
}
