import { BoundedCache } from "../values/bounded-cache.ts";

export interface ImageReference {
  /** With its port, if any. `docker.io` when the reference names none. */
  registry: string;
  /** The path below the registry: `library/nginx` for `nginx`. */
  repository: string;
  tag?: string;
  digest?: string;
}

const REGISTRY = /^(?:[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?|\[[a-f0-9:]+\])(?::\d+)?$/i;
const REPOSITORY = /^[a-z0-9]+(?:(?:[./]|__?|-+)[a-z0-9]+)*$/;
const TAG = /^\w[\w.-]{0,127}$/;
const DIGEST = /^[a-z][a-z0-9]*(?:[-_+.][a-z][a-z0-9]*)*:[0-9a-f]{32,}$/i;
/** More than all the images of one object, so that a loop over long ones reads each only once. */
const MAX_REMEMBERED_CHARACTERS = 4_000_000;

const parsed = new BoundedCache<Readonly<ImageReference> | undefined>(1000, MAX_REMEMBERED_CHARACTERS);

/**
 * Reads an image reference as a container runtime does. Undefined when it is not valid.
 *
 * @example
 * parseImage("host:5000/app"); // { registry: "host:5000", repository: "app" }
 */
export function parseImage(image: string | undefined): Readonly<ImageReference> | undefined {
  if (typeof image !== "string") return undefined;
  // Several handlers read each image, and a fleet runs the same few again and again.
  const known = parsed.get(image);
  if (known || parsed.has(image)) return known;
  const reference = parse(image);
  parsed.set(image, reference);
  return reference;
}

function parse(image: string): Readonly<ImageReference> | undefined {
  const [named, digest] = cut(image, image.indexOf("@"));
  const colon = named.lastIndexOf(":");
  const [name, tag] = cut(named, colon > named.lastIndexOf("/") ? colon : -1);
  const [first, rest] = cut(name, name.indexOf("/"));

  const hasRegistry = rest !== undefined && (first === "localhost" || /[.:A-Z]/.test(first));
  // Only its capitals make `Acme/app` a host and a path: in lower case it would pass for an image on Docker Hub.
  const host = /[.:]/.test(first) ? first.toLowerCase() : first;
  const registry = hasRegistry && host !== "index.docker.io" ? host : "docker.io";
  const path = hasRegistry ? rest : name;
  const repository = registry === "docker.io" && !path.includes("/") ? `library/${path}` : path;

  const valid =
    REGISTRY.test(registry) &&
    REPOSITORY.test(path) &&
    (tag === undefined || TAG.test(tag)) &&
    (digest === undefined || DIGEST.test(digest));
  return valid ? Object.freeze({ registry, repository, tag, digest }) : undefined;
}

function cut(text: string, at: number): [before: string, after?: string] {
  return at < 0 ? [text] : [text.slice(0, at), text.slice(at + 1)];
}

const DOCKER_HUB_HOSTS = ["docker.io", "index.docker.io", "registry-1.docker.io", "registry.hub.docker.com"];

/** A runtime pulls the same image under any of these names, so a rule about one must cover them all. */
export function namesOfRegistry(registry: string): string[] {
  const host = registry.replace(/:443$/, "");
  if (/:\d+$/.test(host)) return [host];
  return (DOCKER_HUB_HOSTS.includes(host) ? DOCKER_HUB_HOSTS : [host]).flatMap((one) => [one, `${one}:443`]);
}

/** The first of those names. */
export function canonicalRegistry(registry: string): string {
  const host = registry.endsWith(":443") ? registry.slice(0, -":443".length) : registry;
  return DOCKER_HUB_HOSTS.includes(host) ? "docker.io" : host;
}

export function formatImage({ registry, repository, tag, digest }: ImageReference): string {
  return `${registry}/${repository}${tag ? `:${tag}` : ""}${digest ? `@${digest}` : ""}`;
}

/**
 * Whether an image lies at or below `prefix`, a registry with an optional path. Whole segments are
 * compared, so `ghcr.io/acme` takes neither `ghcr.io/acme-evil/app` nor `ghcr.io.evil.test/acme/app`.
 * A leading `*.` stands for any subdomain.
 */
export function imageIsUnder({ registry, repository }: ImageReference, prefix: string): boolean {
  const [host, path] = cut(prefix, prefix.indexOf("/"));
  if (host.startsWith("*.") ? !registry.endsWith(host.slice(1)) : registry !== host) return false;
  return !path || repository === path || repository.startsWith(path.endsWith("/") ? path : `${path}/`);
}
