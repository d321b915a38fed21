// Turns an authority into what the verifier trusts.

import { Buffer } from "node:buffer";
import { createHash, createPublicKey, type KeyObject } from "node:crypto";
import { X509Certificate } from "@sigstore/core";
import { TrustedRoot } from "@sigstore/protobuf-specs";
import seeds from "@sigstore/tuf/seeds.json" with { type: "json" };
import { toTrustMaterial, type TrustMaterial } from "@sigstore/verify";
import type { Authority } from "../../../admission/images.ts";
import { pemBlocks } from "./pem.ts";

const ALWAYS = { start: new Date(0), end: new Date(8.64e15) };

/** It throws if a part cannot be read. */
export function trustMaterialOf(authority: Authority): TrustMaterial {
  const {
    key,
    trustedRoot = publicRoot(),
    certificateChain,
    logKey,
    certificateLogKey,
    timestampChain,
  } = authority;
  const root = toTrustMaterial(TrustedRoot.fromJSON(JSON.parse(trustedRoot.trim())));
  const material = {
    ...root,
    ...(certificateChain !== undefined && {
      certificateAuthorities: [certificateAuthorityOf(certificateChain)],
    }),
    ...(timestampChain && { timestampAuthorities: [certificateAuthorityOf(timestampChain)] }),
    ...(logKey && { tlogs: [logOf(logKey, authority.logUrl)] }),
    ...(certificateLogKey && { ctlogs: [logOf(certificateLogKey)] }),
  };
  if (key === undefined) {
    for (const { certChain } of material.certificateAuthorities) certChain.forEach(encodeOnce);
    return material;
  }
  const publicKey = publicKeyOf(key);
  // With a certificate authority beside the key, the library would accept anyone's keyless signature.
  return { ...material, certificateAuthorities: [], publicKey: () => ({ publicKey, validFor: () => true }) };
}

/** The library encodes a certificate anew for each comparison, which is two thirds of its work on a signature. */
export function encodeOnce({ root, tbsCertificate }: X509Certificate): void {
  for (const part of [tbsCertificate, root]) {
    const der = part.toDER();
    part.toDER = () => der;
  }
}

function publicRoot(): string {
  const { targets } = seeds["https://tuf-repo-cdn.sigstore.dev"];
  return Buffer.from(targets["trusted_root.json"], "base64").toString();
}

function publicKeyOf(pem: string): KeyObject {
  const [block, ...others] = pemBlocks(pem);
  if (!block || others.length > 0) throw new Error("it must hold one key");
  const key = block.label === "CERTIFICATE" ? X509Certificate.parse(block.der).publicKey : block.der;
  return createPublicKey({ key, format: "der", type: "spki" });
}

function certificateAuthorityOf(pem: string): TrustMaterial["certificateAuthorities"][number] {
  const certChain = pemBlocks(pem).map(({ der }) => X509Certificate.parse(der));
  if (certChain.length === 0) throw new Error("it must hold a certificate");
  return { certChain, validFor: ALWAYS };
}

function logOf(pem: string, baseURL = ""): TrustMaterial["tlogs"][number] {
  const publicKey = publicKeyOf(pem);
  const logID = createHash("sha256")
    .update(publicKey.export({ format: "der", type: "spki" }))
    .digest();
  return { logID, baseURL, publicKey, validFor: ALWAYS };
}
