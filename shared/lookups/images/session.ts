// One handler call's use of registries, within limits of its own: an object's author decides how much there is to read.

import type { Call, Context } from "../../admission/context.ts";
import type { Descriptor, ImageManifest } from "../../admission/images.ts";
import type { Lookups } from "../../admission/lookups.ts";
import type { ImageReference } from "../../kubernetes/images.ts";
import { isRecord } from "../../values/json.ts";
import { RegistryClient, SHA256_DIGEST, type Fetched, type Wanted } from "./client.ts";
import { invalid, RegistryError, unreachable } from "./errors.ts";

const MIB = 1024 * 1024;
const MAX_REQUESTS = 256;
const MAX_BYTES = 32 * MIB;
const MAX_MANIFEST_BYTES = MIB;
const MAX_BLOB_BYTES = 8 * MIB;

/** Long enough for the pods of one rollout, and short enough for a tag that was just pushed again. */
const TAG_LIFETIME_MS = 5000;
const CONTENT_LIFETIME_MS = 3_600_000;
/** Ahead of the handler's own deadline, whose error would not say which registry hangs. */
const MARGIN_MS = 50;

const clients = new WeakMap<Lookups, RegistryClient>();
const sessions = new WeakMap<Context<unknown>, Session>();

export function sessionOf(call: Call): Session {
  const session = sessions.get(call) ?? new Session(call);
  sessions.set(call, session);
  return session;
}

export class Session {
  readonly #call: Call;
  readonly #client: RegistryClient;
  #requests = 0;
  #bytes = 0;
  #results: Map<string, Promise<unknown>> | undefined;

  constructor(call: Call) {
    this.#call = call;
    this.#client = clients.get(call.lookups) ?? new RegistryClient(call.lookups);
    clients.set(call.lookups, this.#client);
  }

  /** Does some work once for this call, so that it also sees a tag only once. */
  once<T>(key: string, work: () => Promise<T>): Promise<T> {
    const result = (this.#results ??= new Map<string, Promise<unknown>>()).get(key) ?? work();
    this.#results.set(key, result);
    return result as Promise<T>;
  }

  async digestOfTag(reference: ImageReference): Promise<string> {
    const path = `manifests/${reference.tag ?? "latest"}`;
    const wanted = { path, maxBytes: MAX_MANIFEST_BYTES, lifetimeMs: TAG_LIFETIME_MS };
    const { digest } = await this.#get(reference, { ...wanted, isHead: true });
    return digest ?? (await this.#get(reference, wanted)).digest!;
  }

  /** A document that changes as signatures are added, and so is not kept. */
  async listing(
    reference: ImageReference,
    path: string,
  ): Promise<{ manifest: ImageManifest; next?: string }> {
    const { bytes, next } = await this.#get(reference, { path, maxBytes: MAX_MANIFEST_BYTES, lifetimeMs: 0 });
    return { manifest: parseManifest(reference, bytes), next };
  }

  async manifest(reference: ImageReference, digest: string): Promise<ImageManifest> {
    return parseManifest(reference, await this.#content(reference, "manifests", digest, MAX_MANIFEST_BYTES));
  }

  /** A descriptor's own `urls` are never followed. */
  async blob(reference: ImageReference, { digest, size }: Descriptor): Promise<Uint8Array> {
    if (!(size >= 0 && size <= MAX_BLOB_BYTES))
      throw invalid(reference.registry, `a document is larger than ${MAX_BLOB_BYTES} bytes`);
    this.#use(0, size);
    return this.#content(reference, "blobs", digest, size);
  }

  async #content(
    reference: ImageReference,
    route: string,
    digest: string,
    maxBytes: number,
  ): Promise<Uint8Array> {
    if (!SHA256_DIGEST.test(digest)) throw new RegistryError("invalid", "only SHA-256 digests are supported");
    const wanted = { path: `${route}/${digest}`, digest, maxBytes, lifetimeMs: CONTENT_LIFETIME_MS };
    return (await this.#get(reference, wanted)).bytes;
  }

  async #get(reference: ImageReference, wanted: Wanted): Promise<Fetched> {
    const fetched =
      this.#client.peek(this.#call, reference, wanted) ?? (await this.#fetch(reference, wanted));
    if (!wanted.path.startsWith("blobs/")) this.#use(0, fetched.bytes.length);
    return fetched;
  }

  async #fetch(reference: ImageReference, wanted: Wanted): Promise<Fetched> {
    this.#use(1, 0);
    // The engine fixes the deadline once the handler has returned its promise.
    await Promise.resolve();
    const ms = this.#call.deadline - MARGIN_MS - performance.now();
    const late = (): RegistryError => unreachable(reference.registry, "no answer in time");
    if (ms <= 0) throw late();
    let timer: ReturnType<typeof setTimeout> | undefined;
    const expiry = new Promise<never>((_, reject) => {
      timer = setTimeout(() => reject(late()), ms);
    });
    try {
      return await Promise.race([this.#client.get(this.#call, reference, wanted), expiry]);
    } finally {
      clearTimeout(timer);
    }
  }

  #use(requests: number, bytes: number): void {
    this.#requests += requests;
    this.#bytes += bytes;
    if (this.#requests > MAX_REQUESTS || this.#bytes > MAX_BYTES)
      throw new PastLimit(
        "invalid",
        `the images take more than ${MAX_REQUESTS} requests or ${MAX_BYTES / MIB} MiB to look up`,
      );
  }
}

/** Says nothing about the document at hand, so it must not pass for a fault of that one. */
export class PastLimit extends RegistryError {}

export function parseDocument({ registry }: ImageReference, bytes: Uint8Array): object {
  try {
    const document: unknown = JSON.parse(new TextDecoder().decode(bytes));
    if (isRecord(document)) return document;
  } catch {
    // Reported below.
  }
  throw invalid(registry, "a document is not a JSON object");
}

function parseManifest(reference: ImageReference, bytes: Uint8Array): ImageManifest {
  const manifest: ImageManifest = parseDocument(reference, bytes);
  const isList = (list: unknown): boolean => list == null || (Array.isArray(list) && list.every(isRecord));
  if (isList(manifest.layers) && isList(manifest.manifests)) return manifest;
  throw invalid(reference.registry, "a manifest is malformed");
}
