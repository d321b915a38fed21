import { containersOf, formatImage, imageIsUnder, mutator, parseImage } from "postern";
import type { Mutator, MutatorSettings } from "postern";
import { configureContainerMutator } from "../support/pod-handlers.ts";
import { imagePrefix } from "../support/schemas.ts";

export interface RegistryMirrorOptions extends MutatorSettings {
  /** From a registry, with an optional path, to what replaces it. The longest that fits wins. */
  mirrors: Readonly<Record<string, string>>;
}

/**
 * Pulls images through mirrors. An image that is already at one is left alone.
 *
 * @example
 * registryMirror({ mirrors: { "docker.io": "mirror.example.com/hub" } })
 */
export function registryMirror(options: RegistryMirrorOptions): Mutator {
  const trimmed = (prefix: unknown): string => String(prefix).replace(/\/$/, "");
  const mirrors = Object.entries(options.mirrors ?? {})
    .map(([from, to]) => ({ from: trimmed(from), to: trimmed(to) }))
    .sort((left, right) => right.from.length - left.from.length);

  function mirrored(image: string | undefined): string | undefined {
    const reference = parseImage(image);
    if (!reference || mirrors.some(({ to }) => imageIsUnder(reference, to))) return undefined;
    const mirror = mirrors.find(({ from }) => imageIsUnder(reference, from));
    if (!mirror) return undefined;
    const rest = formatImage(reference).slice(mirror.from.length);
    if (rest.startsWith("/") || mirror.to.includes("/")) return mirror.to + rest;
    // A bare host with a tag would name an image on Docker Hub, so the image keeps its own name.
    return mirror.to + mirror.from.slice(mirror.from.lastIndexOf("/")) + rest;
  }

  const handler = mutator({
    name: "registry-mirror",
    match: { kinds: ["Pod"] },
    mutate(pod) {
      for (const { container } of containersOf(pod)) {
        const image = mirrored(container.image);
        if (image) container.image = image;
      }
      for (const { image: source } of pod.spec.volumes ?? []) {
        const reference = source && mirrored(source.reference);
        if (reference) source.reference = reference;
      }
    },
  });
  return configureContainerMutator(handler, options, (z) => {
    const prefix = imagePrefix(z, { wildcard: false });
    const isMirrored = (from: string): boolean => mirrors.some(({ to }) => `${from}/`.startsWith(`${to}/`));
    const source = prefix.refine(
      (from) => !isMirrored(trimmed(from)),
      "lies under a mirror, whose images are left alone",
    );
    return z.strictObject({
      mirrors: z.record(source, prefix).refine(() => mirrors.length > 0, "name at least one registry"),
    });
  });
}
