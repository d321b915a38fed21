// Users choose image names, so where a lookup may go is decided here and nowhere else.

import type { Needs } from "../../admission/lookups.ts";
import { canonicalRegistry, parseImage, type ImageReference } from "../../kubernetes/images.ts";
import { RegistryError } from "./errors.ts";

const LOOPBACK = /^(?:localhost|127(?:\.\d{1,3}){3}|\[::1\])(?::\d+)?$/;
const DOCKER_HUB = "https://registry-1.docker.io";
const DOCKER_HUB_TOKENS = "https://auth.docker.io";

/** The reference, under its registry's usual name. It throws for one that a handler may not look up. */
export function declaredReference(image: string, needs: Needs | undefined): ImageReference {
  const reference = parseImage(image);
  if (!reference) throw new RegistryError("invalid", "an image reference is not valid", image);
  const registry = canonicalRegistry(reference.registry);
  if (!isDeclared(registry, needs))
    throw new RegistryError("invalid", "a registry is not in needs.registries", registry);
  return registry === reference.registry ? reference : { ...reference, registry };
}

function isDeclared(registry: string, needs: Needs | undefined): boolean {
  return (needs?.registries ?? []).some((declared) =>
    declared.startsWith("*.")
      ? registry.endsWith(declared.slice(1))
      : canonicalRegistry(declared.replace("https://", "")) === registry,
  );
}

export function originOf(registry: string, needs: Needs | undefined): string {
  if (registry === "docker.io") return DOCKER_HUB;
  const isPlain = LOOPBACK.test(registry) && !needs?.registries?.includes(`https://${registry}`);
  return `${isPlain ? "http" : "https"}://${registry}`;
}

/** Whether a registry may send the function there, for a token or a blob. */
export function mayFollow(url: URL, needs: Needs | undefined): boolean {
  if (url.username || url.password) return false;
  if (url.protocol === "https:") return true;
  return isDeclared(url.host, needs) && originOf(url.host, needs) === url.origin;
}

/** A registry names its own token service, and so could have its password sent anywhere. */
export function mayLogIn(service: URL, registry: string, needs: Needs | undefined): boolean {
  if (service.origin === new URL(originOf(registry, needs)).origin) return true;
  if (registry === "docker.io" && service.origin === DOCKER_HUB_TOKENS) return true;
  return needs?.hosts?.some((host) => host === service.host || host === service.origin) === true;
}
