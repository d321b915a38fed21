// Images as Kyverno spells them, and its patterns for them.

import { namesOfRegistry, parseImage } from "../../kubernetes/images.ts";
import { spend } from "../../values/budget.ts";
import { wildcardMatches } from "../../values/wildcard.ts";

export interface ImageInfo {
  registry: string;
  name: string;
  path: string;
  tag?: string;
  digest?: string;
  reference: string;
  referenceWithTag: string;
}

/** Kyverno adds the default registry and tag, but not `library/`. */
export function imageInfoOf(image: string): ImageInfo | undefined {
  spend(30 + image.length / 8);
  const parsed = parseImage(image);
  if (!parsed) return undefined;
  const { registry, repository, digest, tag = digest ? undefined : "latest" } = parsed;
  const path = image.includes(repository) ? repository : repository.replace(/^library\//, "");
  return {
    registry,
    name: path.slice(path.lastIndexOf("/") + 1),
    path,
    ...(tag && { tag }),
    ...(digest && { digest }),
    reference: `${registry}/${path}${digest ? `@${digest}` : `:${tag}`}`,
    referenceWithTag: `${registry}/${path}:${tag ?? ""}`,
  };
}

/**
 * Kyverno compares one spelling, so that adding a digest or `:443` takes an image past `host/app:*` unverified.
 * Here a pattern holds if it fits any spelling of the same image.
 */
export function fitsAny(patterns: readonly string[], image: string): boolean {
  const parsed = parseImage(image);
  if (!parsed) return patterns.some((pattern) => wildcardMatches(pattern, image));
  const { registry, repository, digest, tag = digest ? "" : "latest" } = parsed;
  const hosts = namesOfRegistry(registry);
  const paths = hosts[0] === "docker.io" ? hubPathsOf(repository) : [repository];
  const endings = digest ? [`@${digest}`, `:${tag}`, `:${tag}@${digest}`] : [`:${tag}`];
  const spellings = hosts.flatMap((host) =>
    paths.flatMap((path) => endings.map((end) => `${host}/${path}${end}`)),
  );
  return patterns.some((pattern) => spellings.some((spelling) => wildcardMatches(pattern, spelling)));
}

function hubPathsOf(repository: string): string[] {
  const official = /^(?:library\/)?([^/]+)$/.exec(repository)?.[1];
  return official === undefined ? [repository] : [official, `library/${official}`];
}
