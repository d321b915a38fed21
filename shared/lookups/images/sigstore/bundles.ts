// Reads an attachment of either layout as a Sigstore bundle, so that one verifier serves both.

import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import { bundleFromJSON, type Bundle } from "@sigstore/bundle";
import type { Authority } from "../../../admission/images.ts";
import { ATTESTATION_LAYER, SIGNATURE_LAYER, type Attachment } from "./layouts.ts";
import { pemBlocks } from "./pem.ts";

const HASHES = { sha256: "SHA2_256", sha384: "SHA2_384", sha512: "SHA2_512" };

export function parseBytes(bytes: Uint8Array): unknown {
  return JSON.parse(new TextDecoder().decode(bytes));
}

/** It throws for anything malformed. */
export function bundleOf({ layer, bytes }: Attachment, { hash = "sha256" }: Authority): Bundle {
  const isSignature = layer.mediaType === SIGNATURE_LAYER;
  if (!isSignature && layer.mediaType !== ATTESTATION_LAYER) return bundleFromJSON(parseBytes(bytes));

  const {
    "dev.cosignproject.cosign/signature": signature,
    "dev.sigstore.cosign/certificate": certificate,
    "dev.sigstore.cosign/bundle": logEntry,
    "dev.sigstore.cosign/rfc3161timestamp": timestamp,
  } = layer.annotations ?? {};
  const [leaf] = pemBlocks(certificate ?? "");
  const messageDigest = { algorithm: HASHES[hash], digest: createHash(hash).update(bytes).digest("base64") };
  return bundleFromJSON({
    mediaType: "application/vnd.dev.sigstore.bundle+json;version=0.1",
    verificationMaterial: {
      ...(leaf
        ? { x509CertificateChain: { certificates: [{ rawBytes: leaf.der.toString("base64") }] } }
        : { publicKey: { hint: "" } }),
      tlogEntries: logEntry ? [logEntryOf(logEntry)] : [],
      // An attestation's timestamp covers its whole envelope, where the verifier expects its signature.
      timestampVerificationData: {
        rfc3161Timestamps: timestamp && isSignature ? [timestampOf(timestamp)] : [],
      },
    },
    ...(isSignature
      ? { messageSignature: { messageDigest, signature } }
      : { dsseEnvelope: parseBytes(bytes) }),
  });
}

interface LogAnnotation {
  SignedEntryTimestamp: string;
  Payload: { body: string; integratedTime: number; logIndex: number; logID: string };
}

function logEntryOf(annotation: string): object {
  const { SignedEntryTimestamp, Payload } = JSON.parse(annotation) as LogAnnotation;
  const { kind, apiVersion } = parseBytes(Buffer.from(Payload.body, "base64")) as Record<string, string>;
  return {
    logIndex: String(Payload.logIndex),
    logId: { keyId: Buffer.from(Payload.logID, "hex").toString("base64") },
    kindVersion: { kind, version: apiVersion },
    integratedTime: String(Payload.integratedTime),
    inclusionPromise: { signedEntryTimestamp: SignedEntryTimestamp },
    canonicalizedBody: Payload.body,
  };
}

function timestampOf(annotation: string): object {
  return { signedTimestamp: (JSON.parse(annotation) as Record<string, string>).SignedRFC3161Timestamp };
}
