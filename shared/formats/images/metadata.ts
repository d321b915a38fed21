// An image's manifest and config, in the shapes of Kyverno's `imageRegistry` and of its `image.GetMetadata`.

import type { Call } from "../../admission/context.ts";
import type { ImageDescription } from "../../admission/images.ts";
import { parseImage } from "../../kubernetes/images.ts";
import type { PodSpec } from "../../kubernetes/objects.ts";
import { imagesOf, templateOf } from "../../kubernetes/pods.ts";
import { describeImage } from "../../lookups/images/registry.ts";
import type { Wait } from "../common/waiting.ts";

/** More would use up the requests that the policy needs for the images that it does read. */
const MAX_FETCHED_AHEAD = 20;

const started = new WeakSet<Call>();

/** A policy asks for one image at a time, and nearly always goes on to the pod's others. */
async function fetchAhead(call: Call): Promise<void> {
  if (started.has(call)) return;
  started.add(call);
  const { object, kind } = call.request;
  const spec = kind.kind === "Pod" ? object?.spec : templateOf(kind.kind, object)?.spec;
  const images = imagesOf({ spec: (spec ?? {}) as PodSpec }).slice(0, MAX_FETCHED_AHEAD);
  await Promise.allSettled(images.map(({ image = "" }) => describeImage(call, image)));
}

interface Described extends ImageDescription {
  /** Docker Hub's is `index.docker.io`. */
  registry: string;
  repository: string;
  tag: string | undefined;
  isPinned: boolean;
}

function lookUp(call: Call, wait: Wait, image: string): Described {
  const description = wait(`image ${image}`, () => {
    fetchAhead(call).catch(() => undefined);
    return describeImage(call, image);
  });
  const { registry, repository, digest, tag = digest ? undefined : "latest" } = parseImage(image)!;
  const host = registry === "docker.io" ? "index.docker.io" : registry;
  return { ...description, registry: host, repository, tag, isPinned: digest !== undefined };
}

export function forContext(call: Call, wait: Wait, image: string): object {
  const { registry, repository, tag, isPinned, digest, index, manifest, config } = lookUp(call, wait, image);
  return {
    image,
    resolvedImage: `${registry}/${repository}@${digest}`,
    registry,
    repository,
    identifier: [tag, isPinned && digest].filter(Boolean).join("@"),
    manifestList: index ?? null,
    manifest,
    configData: config,
  };
}

export function forCel(call: Call, wait: Wait, image: string): object {
  const { registry, repository, tag, isPinned, digest, index, manifest, config } = lookUp(call, wait, image);
  return {
    image,
    resolvedImage: `${registry}/${repository}${tag ? `:${tag}` : ""}@${digest}`,
    registry,
    repository,
    identifier: isPinned ? digest : tag,
    ...(tag && { tag }),
    digest,
    ...(index && { imageIndex: index }),
    manifest,
    // Kyverno's own sample policies look for `Volumes` and `Env` one level too high, and so would never find them.
    config: { ...config.config, ...config },
  };
}
