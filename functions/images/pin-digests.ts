import { modeIn, parseImage, pinImages, pureMutator } from "postern";
import type { ModeSetting, Mutator, MutatorSettings } from "postern";
import { configureContainerMutator } from "../support/pod-handlers.ts";
import { imagePrefix } from "../support/schemas.ts";
import { newImagesOf, scopeOf } from "./scope.ts";

export interface PinDigestsOptions extends MutatorSettings {
  /** Registries, each with an optional path. `*.example.com` is any subdomain, and `nginx` is in `docker.io/library`. */
  images: readonly string[];
}

/** A first request to a registry takes a TLS handshake, a challenge and a token. */
export const REGISTRY_TIMEOUT_SECONDS = 5;

/**
 * Adds to each tag the digest that it names now, so that every node runs the same image.
 *
 * @example
 * pinDigests({ images: ["docker.io"] })
 */
export function pinDigests(options: PinDigestsOptions): Mutator {
  return configureContainerMutator(pinner(options.images), options, (z) =>
    z.strictObject({ images: z.array(imagePrefix(z)).min(1) }),
  );
}

/** It edits nothing in a cluster where `mode` refuses nothing. */
export function pinner(images: readonly string[], mode?: ModeSetting): Mutator {
  const { prefixes, needs } = scopeOf(images);
  const handler = pureMutator({
    name: "pin-digests",
    match: { kinds: ["Pod"] },
    timeoutSeconds: REGISTRY_TIMEOUT_SECONDS,
    needs,
    rewrite(pod, context) {
      if (mode !== undefined && modeIn(mode, context.cluster) !== "deny") return pod;
      const tagged = newImagesOf(pod, context.oldObject, prefixes).filter(
        ({ image }) => parseImage(image)?.digest === undefined,
      );
      return tagged.length === 0 ? pod : pinImages(context, pod, tagged);
    },
  });
  // A sidecar's image needs a digest too, and a mirror must be asked for its own.
  return { ...handler, runsLast: true, editsRunningPods: true };
}
