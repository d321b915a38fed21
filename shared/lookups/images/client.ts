// Reads a registry's documents. Requests for the same one share a load, whichever cluster they are from.

import type { Caller, Lookups } from "../../admission/lookups.ts";
import type { ImageReference } from "../../kubernetes/images.ts";
import { toHex } from "../../values/bytes.ts";
import { Cache } from "../cache.ts";
import { accessKeyOf, Authorizer } from "./authorization.ts";
import { originOf } from "./declared.ts";
import { invalid, RegistryError } from "./errors.ts";
import type { Errand } from "./transport.ts";

const ACCEPT = [
  "application/vnd.oci.image.index.v1+json",
  "application/vnd.oci.image.manifest.v1+json",
  "application/vnd.docker.distribution.manifest.list.v2+json",
  "application/vnd.docker.distribution.manifest.v2+json",
].join();

/** How registries say that they have no such document, or no such route. */
const ABSENT = new Set([400, 404, 405, 406, 501]);

export const SHA256_DIGEST = /^sha256:[0-9a-f]{64}$/;

export interface Wanted {
  /** Below the repository, such as `manifests/1.2`. */
  path: string;
  /** The content must have this. */
  digest?: string;
  /** Only the digest is wanted. Docker Hub does not count such a request as a pull. */
  isHead?: boolean;
  maxBytes: number;
  lifetimeMs: number;
}

export interface Fetched {
  bytes: Uint8Array;
  /** Undefined only if the registry answers a HEAD without one. */
  digest: string | undefined;
  /** The query of a list's next page. */
  next: string | undefined;
}

export class RegistryClient {
  readonly #authorizer: Authorizer;
  readonly #documents = new Cache<Fetched>(8 * 1024 * 1024, ({ bytes }) => bytes.length + 256);

  constructor(lookups: Lookups) {
    this.#authorizer = new Authorizer(lookups);
  }

  peek(caller: Caller, reference: ImageReference, wanted: Wanted): Fetched | undefined {
    return this.#documents.peek(keyOf(caller, reference, wanted));
  }

  get(caller: Caller, reference: ImageReference, wanted: Wanted): Promise<Fetched> {
    return this.#documents.get(keyOf(caller, reference, wanted), wanted.lifetimeMs, caller, (signal) =>
      this.#load({ caller, registry: reference.registry, signal }, reference, wanted),
    );
  }

  async #load(errand: Errand, reference: ImageReference, wanted: Wanted): Promise<Fetched> {
    const { registry, repository } = reference;
    const url = URL.parse(`${originOf(registry, errand.caller.needs)}/v2/${repository}/${wanted.path}`);
    if (!url) throw new RegistryError("invalid", "a registry's address is not valid", registry);
    const { status, headers, body } = await this.#authorizer.send(errand, reference, {
      url,
      method: wanted.isHead ? "HEAD" : undefined,
      headers: { accept: wanted.path.startsWith("blobs/") ? "*/*" : ACCEPT },
      maxBytes: wanted.maxBytes,
    });
    if (ABSENT.has(status)) throw new RegistryError("absent", `the registry ${registry} has no such image`);
    if (status !== 200) throw invalid(registry, `HTTP ${status}`);

    const bytes = new Uint8Array(await body.arrayBuffer());
    const stated = headers.get("docker-content-digest") ?? "";
    const digest = wanted.isHead ? SHA256_DIGEST.exec(stated)?.[0] : await digestOf(bytes);
    if (wanted.digest !== undefined && digest !== wanted.digest)
      throw invalid(registry, "a document does not match its digest");
    return { bytes, digest, next: /<[^>?]*(\?[^>#]*)>[^,]*rel="?next/.exec(headers.get("link") ?? "")?.[1] };
  }
}

function keyOf(caller: Caller, reference: ImageReference, { path, isHead, maxBytes }: Wanted): string {
  return `${accessKeyOf(caller, reference)}/${path} ${isHead ? "HEAD" : maxBytes}`;
}

export async function digestOf(bytes: Uint8Array<ArrayBuffer>): Promise<string> {
  return `sha256:${toHex(new Uint8Array(await crypto.subtle.digest("SHA-256", bytes)))}`;
}
