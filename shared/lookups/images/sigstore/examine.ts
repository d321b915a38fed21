// Decides what one attachment proves. The library checks signatures, certificates and logs. It does not check what
// was signed, so that is done here, on the very bytes that it verifies.
//
// This folder is loaded on first use. It imports no code from outside, or the bundler would make that load late too.

import { Buffer } from "node:buffer";
import type { Bundle } from "@sigstore/bundle";
import { toSignedEntity, Verifier, type Signer, type TrustMaterial } from "@sigstore/verify";
import type { Authority, Claim, Identity } from "../../../admission/images.ts";
import type { JsonRecord } from "../../../values/json.ts";
import { bundleOf, parseBytes } from "./bundles.ts";
import { SIGNATURE_LAYER, SIGNATURE_PREDICATE, SIGNATURE_TYPE, type Attachment } from "./layouts.ts";
import { encodeOnce, trustMaterialOf } from "./trust.ts";

/** A string says what is wrong with the attachment. Undefined means that it is of another type. */
export type Examine = (
  attachment: Attachment,
  digest: string,
  predicateType: string | undefined,
) => Claim | string | undefined;

const MALFORMED = "a signature is malformed";
const OTHER_IMAGE = "a signature was made for another image";
/** Fulcio's first six extensions, which are plain text. */
const TEXT_EXTENSION = /^1\.3\.6\.1\.4\.1\.57264\.1\.[1-6]$/;

export function examinerOf(authority: Authority): Examine {
  const verify = verifierOf(authority, trustMaterialOf(authority));
  return (attachment, digest, predicateType) => {
    try {
      const bundle = bundleOf(attachment, authority);
      const claim = claimOf(bundle, attachment, digest, predicateType);
      if (typeof claim !== "object") return claim;
      const signer = verify(bundle, attachment);
      if (typeof signer === "string") return signer;
      return signer.identity ? { ...claim, identity: identityOf(signer.identity) } : claim;
    } catch {
      return MALFORMED;
    }
  };
}

interface SimpleSigning {
  critical: { type: string; image: { "docker-manifest-digest": string } };
  optional?: JsonRecord | null;
}

interface Statement {
  subject: { digest?: { sha256?: string }; annotations?: JsonRecord }[];
  predicateType: string;
  predicate?: unknown;
}

function claimOf(
  { content }: Bundle,
  { layer, bytes }: Attachment,
  digest: string,
  predicateType: string | undefined,
): ReturnType<Examine> {
  if (content.$case === "messageSignature") {
    if (layer.mediaType !== SIGNATURE_LAYER || predicateType !== undefined) return undefined;
    const { critical, optional } = parseBytes(bytes) as SimpleSigning;
    if (critical.type !== SIGNATURE_TYPE) return MALFORMED;
    return critical.image["docker-manifest-digest"] === digest
      ? { annotations: optional ?? {} }
      : OTHER_IMAGE;
  }
  if (content.dsseEnvelope.payloadType !== "application/vnd.in-toto+json") return undefined;
  const statement = parseBytes(content.dsseEnvelope.payload) as Statement;
  if (statement.predicateType !== (predicateType ?? SIGNATURE_PREDICATE)) return undefined;
  const subject = statement.subject.find((one) => `sha256:${one.digest?.sha256}` === digest);
  if (!subject) return OTHER_IMAGE;
  return { annotations: subject.annotations ?? {}, ...(predicateType !== undefined && { statement }) };
}

function verifierOf(
  { key, requireLog, requireCertificateLog = true }: Authority,
  trust: TrustMaterial,
): (bundle: Bundle, attachment: Attachment) => Signer | string {
  const isKeyless = key === undefined;
  const needsLog = requireLog ?? (isKeyless && trust.tlogs.length > 0);
  const verifier = new Verifier(trust, {
    tlogThreshold: needsLog ? 1 : 0,
    ctlogThreshold: requireCertificateLog && trust.ctlogs.length > 0 ? 1 : 0,
    // A certificate lasts minutes, so the time of signing must be proved. A key needs no time.
    timestampThreshold: isKeyless ? 1 : 0,
  });

  return (bundle, { bytes }) => {
    const material = bundle.verificationMaterial;
    if (isKeyless && material.content.$case === "publicKey")
      return "a signature was made with an unknown key";
    // The library refuses proofs that it cannot check, even those that are not asked for.
    if (!isKeyless || trust.timestampAuthorities.length === 0) material.timestampVerificationData = undefined;
    const hasTime = !isKeyless || Boolean(material.timestampVerificationData?.rfc3161Timestamps.length);
    if (!needsLog && hasTime) material.tlogEntries = [];
    // Whatever certificate comes with it, a signature counts only if this key made it.
    if (!isKeyless) material.content = { $case: "publicKey", publicKey: { hint: "" } };

    const entity = toSignedEntity(bundle, Buffer.from(bytes));
    if (entity.key.$case === "certificate") encodeOnce(entity.key.certificate);
    if (!isKeyless && !entity.signature.verifySignature(trust.publicKey("").publicKey))
      return "a signature was not made with a trusted key";
    if (needsLog && entity.tlogEntries.length === 0) return "a signature is not in the transparency log";
    try {
      return verifier.verify(entity);
    } catch (error) {
      return `a signature does not verify (${(error as Error).message.slice(0, 200)})`;
    }
  };
}

function identityOf({
  subjectAlternativeName = "",
  extensions,
  oids = [],
}: NonNullable<Signer["identity"]>): Identity {
  const texts = oids
    .map(({ oid, value }) => [oid?.id.join(".") ?? "", value.toString()] as const)
    .filter(([oid]) => TEXT_EXTENSION.test(oid));
  return {
    issuer: extensions?.issuer ?? "",
    subject: subjectAlternativeName,
    extensions: Object.fromEntries(texts),
  };
}
