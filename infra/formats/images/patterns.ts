// What a pattern for images says about their registry, before any image is known.

import { canonicalRegistry, namesOfRegistry } from "../../../shared/kubernetes/images.ts";
import type { Path } from "../../../shared/values/json.ts";
import { not, or, TRUE, type Formula } from "../../manifests/screens/logic/formula.ts";
import { isImage, isUnder } from "../../manifests/screens/logic/images.ts";
import type { Term } from "../../manifests/screens/logic/terms.ts";
import { someImage } from "../../manifests/screens/pod-images.ts";
import type { Reading } from "../common/reading.ts";
import type { Uses } from "../common/uses.ts";

const HOST = /^(?:localhost|[a-z0-9-]+(?:\.[a-z0-9-]+)+|[a-z0-9-]+(?=:))(?::\d+)?(?=\/)/;
const SUBDOMAINS = /^\*(?:\.[a-z0-9-]+){2,}(?=\/)/;

/** The function calls only declared registries. A policy declares those that it spells out. */
export function declareRegistry(reading: Reading, uses: Uses, path: Path, pattern: string): void {
  const registry = HOST.exec(pattern)?.[0] ?? SUBDOMAINS.exec(pattern)?.[0];
  uses.addRegistry(reading, path, registry);
}

/** True wherever one of a pod's images may fit one of the patterns. */
export function mayHaveImage(pod: Term, patterns: readonly string[]): Formula {
  const prefixes = new Set(patterns.flatMap(prefixesOf));
  if (prefixes.has("") || patterns.length === 0) return someImage(pod, () => TRUE);
  return someImage(pod, (image) =>
    or(not(isImage(image)), ...[...prefixes].map((prefix) => isUnder(image, prefix))),
  );
}

/** The whole segments before the first wildcard or variable. An empty prefix is any image. */
function prefixesOf(pattern: string): string[] {
  const host = HOST.exec(pattern)?.[0];
  if (host === undefined) return [""];
  const path = /^(?:\/[a-z0-9._-]+(?=\/))*/.exec(pattern.slice(host.length))?.[0] ?? "";
  // On Docker Hub, `library/` may be left out.
  const isOfficial = canonicalRegistry(host) === "docker.io" && path === "/library";
  return namesOfRegistry(host).map((name) => (isOfficial ? name : name + path));
}
