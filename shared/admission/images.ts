// What handlers can learn about an image, from its registry or from a test suite.

import type { ImageReference } from "../kubernetes/images.ts";
import type { JsonRecord } from "../values/json.ts";

/** One document's pointer to another. */
export interface Descriptor {
  mediaType: string;
  digest: string;
  size: number;
  artifactType?: string;
  annotations?: Record<string, string>;
  platform?: { os: string; architecture: string; variant?: string };
}

/** An image's manifest, or with `manifests` an index of several. */
export interface ImageManifest {
  mediaType?: string;
  config?: Descriptor;
  layers?: Descriptor[];
  manifests?: Descriptor[];
  annotations?: Record<string, string>;
}

export interface ImageConfig {
  created?: string;
  os?: string;
  architecture?: string;
  config?: { User?: string; Env?: string[]; Labels?: Record<string, string> } & JsonRecord;
}

export interface ImageDescription {
  /** Of what the reference names, which is the index if there is one. */
  digest: string;
  index?: ImageManifest;
  manifest: ImageManifest;
  config: ImageConfig;
}

/** What a signature is checked against: a public key, or else a Sigstore instance. Keys and certificates are PEM. */
export interface Authority {
  /** A public key, or a certificate that holds one. */
  key?: string;
  /** As `cosign trusted-root create` writes it. The public instance's unless given. */
  trustedRoot?: string;
  /** Each of these replaces its part of the trusted root. */
  certificateChain?: string;
  logKey?: string;
  /** Of the log that has `logKey`, which names itself by its host. */
  logUrl?: string;
  certificateLogKey?: string;
  timestampChain?: string;
  /** Whether the signature must be in a transparency log. Unless told, it must if it is keyless and there is a log. */
  requireLog?: boolean;
  /** `false` accepts a certificate that is in no certificate log. */
  requireCertificateLog?: boolean;
  /** Of a signature in cosign's older layout. SHA-256 unless given. */
  hash?: "sha256" | "sha384" | "sha512";
}

export interface SignatureQuery {
  authority: Authority;
  /** Asks for attestations of this type, and not for signatures. */
  predicateType?: string;
  /** Where the signatures are kept, if not with the image. */
  repository?: string;
  /** Asks the registry again. Do so before refusing an image, which may have been signed since. */
  isFresh?: boolean;
}

/** Whom a keyless signature's certificate names. */
export interface Identity {
  issuer: string;
  subject: string;
  /** The certificate's plain-text Fulcio extensions, by OID. */
  extensions: Record<string, string>;
}

/** A true signature or attestation of the image. For a keyless one, it remains to check the identity. */
export interface Claim {
  identity?: Identity;
  annotations: JsonRecord;
  /** An attestation's in-toto statement. */
  statement?: { predicateType: string; predicate?: unknown };
}

export interface Evidence {
  claims: Claim[];
  /** What is wrong with each of the others. */
  rejections: string[];
}

export type PinnedReference = ImageReference & { digest: string };

/** Stands in for all registries. */
export interface ImageSource {
  describe(reference: ImageReference): ImageDescription;
  findSignatures(reference: PinnedReference, query: SignatureQuery): Evidence;
}
