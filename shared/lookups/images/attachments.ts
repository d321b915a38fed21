// Finds what cosign has attached to an image, in both of its layouts at once. Nothing here is to be believed yet.

import type { Descriptor, ImageManifest, PinnedReference } from "../../admission/images.ts";
import { unique } from "../../values/collections.ts";
import { own } from "../../values/json.ts";
import { digestOf } from "./client.ts";
import { RegistryError } from "./errors.ts";
import { PastLimit, type Session } from "./session.ts";
import {
  ATTESTATION_LAYER,
  BUNDLE,
  SIGNATURE_LAYER,
  SIGNATURE_PREDICATE,
  SIGNATURE_TYPE,
  type Attachment,
} from "./sigstore/layouts.ts";

/** Of a long list. An image is signed when it is built, and may be scanned every day after that. */
const OLDEST = 8;
const NEWEST = 24;
/** Anything larger is an attestation, such as a bill of materials. */
const MAX_SIGNATURE_BYTES = 64 * 1024;
const MAX_PAGES = 5;

/** The older layout's signatures, as a referrer. */
const SIGNATURE_ARTIFACT = "application/vnd.dev.cosign.artifact.sig.v1+json";
/** What cosign calls a bundle in the index that it keeps for a registry without the referrers API. */
const UNLABELLED = "application/vnd.oci.empty.v1+json";

/** A string says why one could not be read. */
export type Found = Attachment | string;

export async function findAttachments(
  session: Session,
  reference: PinnedReference,
  predicateType: string | undefined,
): Promise<Found[]> {
  const tag = `manifests/${reference.digest.replace(":", "-")}`;
  const isWanted = ({ annotations }: Descriptor | ImageManifest): boolean => {
    const stated = own(annotations, "dev.sigstore.bundle.predicateType") ?? own(annotations, "predicateType");
    // Some versions of cosign label every bundle as a signature.
    return !stated || stated === SIGNATURE_PREDICATE || stated === predicateType;
  };
  const olderLayer = predicateType === undefined ? SIGNATURE_LAYER : ATTESTATION_LAYER;

  async function layersOf(manifest: ImageManifest | undefined): Promise<Found[]> {
    const layers = (manifest && isWanted(manifest) && manifest.layers) || [];
    const wanted = layers.filter(
      (layer) =>
        (isBundle(layer.mediaType) || layer.mediaType === olderLayer) &&
        isWanted(layer) &&
        (predicateType !== undefined || layer.size <= MAX_SIGNATURE_BYTES),
    );
    const read = async (layer: Descriptor): Promise<Found> => ({
      layer,
      bytes: (await usualPayload(reference, layer)) ?? (await session.blob(reference, layer)),
    });
    return Promise.all(bothEndsOf(wanted).map((layer) => read(layer).catch(asUnreadable)));
  }

  async function referrers(): Promise<Found[]> {
    const [served, tagged] = await Promise.all([
      listReferrers(session, reference),
      listed(session, reference, tag),
    ]);
    const wanted = [...(tagged?.manifests ?? []), ...served].filter((one) => maySign(one) && isWanted(one));
    const digests = bothEndsOf(unique(wanted.map(({ digest }) => digest)));
    const found = digests.map((digest) =>
      session.manifest(reference, digest).then(layersOf, (error: unknown) => [asUnreadable(error)]),
    );
    return (await Promise.all(found)).flat();
  }

  const older = listed(session, reference, `${tag}.${predicateType === undefined ? "sig" : "att"}`).then(
    layersOf,
  );
  return (await Promise.all([older, referrers()])).flat();
}

/** Without annotations, what cosign signs follows from the image's name, which saves a round trip or two. */
async function usualPayload(
  { registry, repository, digest }: PinnedReference,
  layer: Descriptor,
): Promise<Uint8Array | undefined> {
  if (layer.mediaType !== SIGNATURE_LAYER) return undefined;
  const critical = {
    identity: {
      "docker-reference": `${registry === "docker.io" ? "index.docker.io" : registry}/${repository}`,
    },
    image: { "docker-manifest-digest": digest },
    type: SIGNATURE_TYPE,
  };
  const bytes = new TextEncoder().encode(JSON.stringify({ critical, optional: null }));
  return (await digestOf(bytes)) === layer.digest ? bytes : undefined;
}

function bothEndsOf<T>(items: readonly T[]): T[] {
  return items.filter((_, index) => index < OLDEST || index >= items.length - NEWEST);
}

function isBundle(type: unknown): boolean {
  return typeof type === "string" && type.startsWith(BUNDLE);
}

function maySign({ artifactType }: Descriptor): boolean {
  return !artifactType || isBundle(artifactType) || [SIGNATURE_ARTIFACT, UNLABELLED].includes(artifactType);
}

/** One broken attachment must not hide a sound one. */
function asUnreadable(error: unknown): string {
  if (!(error instanceof RegistryError) || error instanceof PastLimit) throw error;
  if (error.fault === "absent") return "a signature is listed but missing";
  if (error.fault === "invalid") return error.message;
  throw error;
}

function listed(
  session: Session,
  reference: PinnedReference,
  path: string,
): Promise<ImageManifest | undefined> {
  return pageOf(session, reference, path, ["absent"]).then((page) => page?.manifest);
}

async function listReferrers(session: Session, reference: PinnedReference): Promise<Descriptor[]> {
  let all: Descriptor[] = [];
  let query: string | undefined = "";
  for (let pages = 0; query !== undefined && pages < MAX_PAGES; pages++) {
    // Some proxies refuse a route that they do not know. A true refusal shows in the other requests.
    const page = await pageOf(session, reference, `referrers/${reference.digest}${query}`, [
      "absent",
      "denied",
    ]);
    all = all.concat(page?.manifest.manifests ?? []);
    query = page?.next;
  }
  return all;
}

/** Signatures and each type of attestation share these lists. */
function pageOf(
  session: Session,
  reference: PinnedReference,
  path: string,
  meansNone: readonly RegistryError["fault"][],
): Promise<Awaited<ReturnType<Session["listing"]>> | undefined> {
  return session.once(`${reference.registry}/${reference.repository}/${path}`, () =>
    session.listing(reference, path).catch((error: unknown) => {
      if (error instanceof RegistryError && meansNone.includes(error.fault)) return undefined;
      throw error;
    }),
  );
}
