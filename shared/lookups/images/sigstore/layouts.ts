// The names that cosign gives to what it stores. Its older layout keeps a signature's parts in a layer's
// annotations, and the newer keeps them all in one Sigstore bundle.

import type { Descriptor } from "../../../admission/images.ts";

export const SIGNATURE_LAYER = "application/vnd.dev.cosign.simplesigning.v1+json";
/** What the payload in such a layer calls itself. */
export const SIGNATURE_TYPE = "cosign container image signature";
export const ATTESTATION_LAYER = "application/vnd.dsse.envelope.v1+json";
/** The start of a bundle's media type, whatever its version. */
export const BUNDLE = "application/vnd.dev.sigstore.bundle";
/** In a bundle, a signature is an attestation of this type. */
export const SIGNATURE_PREDICATE = "https://sigstore.dev/cosign/sign/v1";

export interface Attachment {
  layer: Descriptor;
  bytes: Uint8Array;
}
