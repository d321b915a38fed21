// Reads a rule's `verifyImages`.

import type { Authority } from "../../../shared/admission/images.ts";
import type {
  Attestor,
  AttestorSet,
  Extractor,
  ImageCheck,
  ImageRule,
} from "../../../shared/formats/kyverno/body.ts";
import { hasVariables } from "../../../shared/formats/kyverno/templates.ts";
import { unique } from "../../../shared/values/collections.ts";
import { declareRegistry } from "../images/patterns.ts";
import {
  checkSigner,
  NO_KMS,
  NO_NOTARY,
  noteCredentials,
  readExtensions,
  type AttestorSource,
} from "../images/signers.ts";
import {
  attestorSet,
  extractorsSchema,
  verificationsSchema,
  type WrittenAttestor,
  type WrittenVerification,
} from "./image-schema.ts";

type Action = WrittenVerification["failureAction"];

/** `source.path` is the rule's. */
export function readImageRule(
  source: AttestorSource,
): { images: ImageRule; failureAction: Action } | undefined {
  const { reading, uses, path } = source;
  const written = reading.parse(verificationsSchema, [...path, "verifyImages"]);
  if (!written) return undefined;
  uses.modules.add("imageRules");
  const [failureAction, other] = unique(written.flatMap((one) => one.failureAction ?? []));
  if (other && other.toLowerCase() !== failureAction?.toLowerCase())
    reading.report(
      "invalid",
      [...path, "verifyImages"],
      "its entries differ in failureAction; give each a rule of its own",
    );

  const checks = written.map((one, index) =>
    readCheck({ ...source, path: [...path, "verifyImages", index] }, one),
  );
  const extractors = readExtractors(source);
  const isRewritten = Object.values(extractors ?? {}).some((list) => list.some(({ jmesPath }) => jmesPath));
  if (isRewritten && checks.some(({ pins }) => pins))
    reading.report(
      "invalid",
      [...path, "imageExtractors"],
      "an extractor with a jmesPath needs mutateDigest: false",
    );
  return { images: { extractors, checks }, failureAction };
}

function readExtractors({ reading, path }: AttestorSource): ImageRule["extractors"] {
  const written = reading.parse(extractorsSchema, [...path, "imageExtractors"]);
  if (!written) return undefined;
  const entries = Object.entries(written).map(([kind, list]): [string, Extractor[]] => [
    kind,
    list.map(({ path: pointer, value = "", jmesPath }) => ({
      steps: [...pointer.split("/").map((step) => step.trim()), value].filter(Boolean),
      jmesPath,
    })),
  ]);
  return Object.fromEntries(entries);
}

function readCheck(source: AttestorSource, written: WrittenVerification): ImageCheck {
  const { reading, uses, path } = source;
  const { imageReferences = [], image, mutateDigest = true, verifyDigest = true } = written;
  const references = image === undefined ? imageReferences : [...imageReferences, image];
  const check: ImageCheck = {
    references,
    skipped: written.skipImageReferences ?? [],
    pins: mutateDigest,
    // The mutator fails open, so whatever it is meant to pin must be seen to be pinned.
    needsDigest: verifyDigest || mutateDigest,
    skipsCache: written.useCache === false,
    attestors: [],
    attestations: [],
    validate: written.validate?.deny && written.validate,
  };
  if (written.type === "Notary") {
    reading.report("unsupported", [...path, "type"], NO_NOTARY);
    return check;
  }
  noteCredentials(reading, [...path, "imageRegistryCredentials"], written.imageRegistryCredentials);

  const { attestors = [], attestations = [] } = written;
  const setsOf = (sets: readonly unknown[], at: (string | number)[], predicateType?: string): AttestorSet[] =>
    sets.map((_, index) =>
      readSet({ ...source, path: [...path, ...at, "attestors", index] }, written, predicateType),
    );
  const older = (predicateType?: string): AttestorSet[] => {
    const entry = olderAttestorOf(written);
    return entry ? [{ entries: [readAttestor(source, entry, written, predicateType)] }] : [];
  };
  check.attestors = [...setsOf(attestors, []), ...(attestations.length === 0 ? older() : [])];
  check.attestations = attestations.map(
    ({ name, predicateType = "", type = predicateType, ...one }, index) => {
      const sets = [...setsOf(one.attestors ?? [], ["attestations", index], type), ...older(type)];
      if (sets.length === 0)
        reading.report(
          "invalid",
          [...path, "attestations", index],
          "an attestation needs attestors: anyone can sign keylessly",
        );
      return { name, type, attestors: sets, conditions: one.conditions ?? [] };
    },
  );
  if (check.pins || check.attestors.length + check.attestations.length > 0)
    for (const pattern of references) declareRegistry(reading, uses, [...path, "imageReferences"], pattern);
  return check;
}

function olderAttestorOf({
  key,
  issuer,
  subject,
  roots,
  additionalExtensions,
}: WrittenVerification): WrittenAttestor | undefined {
  if (key) return { keys: { publicKeys: key, kms: undefined } };
  const unused = { issuerRegExp: undefined, subjectRegExp: undefined };
  return (issuer ?? subject)
    ? { keyless: { ...unused, issuer, subject, roots, additionalExtensions } }
    : undefined;
}

function readSet(
  source: AttestorSource,
  parent: WrittenVerification,
  predicateType: string | undefined,
): AttestorSet {
  const { count, entries = [] } = source.reading.parse(attestorSet, source.path) ?? {};
  return {
    count,
    entries: entries.map((entry, index) => {
      const path = [...source.path, "entries", index];
      return entry.attestor === undefined
        ? readAttestor({ ...source, path }, entry, parent, predicateType)
        : readSet({ ...source, path: [...path, "attestor"] }, parent, predicateType);
    }),
  };
}

function readAttestor(
  source: AttestorSource,
  entry: WrittenAttestor,
  parent: WrittenVerification,
  predicateType: string | undefined,
): Attestor {
  const { reading, uses, path } = source;
  const { keys, keyless, annotations = parent.annotations, repository = parent.repository } = entry;
  const [, namespace, name] = /^k8s:\/\/([^/]+)\/([^/]+)$/.exec(keys?.publicKeys?.trim() ?? "") ?? [];
  const secret = namespace && name ? { namespace, name } : keys?.secret;
  if (secret) {
    const names = hasVariables(secret.name) ? undefined : [secret.name];
    uses.kinds.push({ kind: "Secret", names, fields: [["data", "cosign.pub"]] });
  }
  const { issuer, issuerRegExp, subject, subjectRegExp } = keyless ?? {};
  const attestor: Attestor = {
    authority: { ...authorityOf(entry), ...(secret && { key: "" }) },
    predicateType,
    repository,
    secret,
    annotations,
    identities: keyless && [{ issuer, issuerRegExp, subject, subjectRegExp }],
    hasWildcards: true,
    extensions: keyless && readExtensions(source, keyless.additionalExtensions),
  };
  if (keys?.kms ?? /^\w+(?:kms|vault):\/\//.test(keys?.publicKeys ?? ""))
    reading.report("unsupported", [...path, "keys"], NO_KMS);
  else checkSigner(source, attestor);
  return attestor;
}

function authorityOf({ keys, certificates, keyless, signatureAlgorithm }: WrittenAttestor): Authority {
  const { rekor, ctlog } = keys ?? certificates ?? keyless ?? {};
  return {
    key: keys?.publicKeys ?? certificates?.cert,
    certificateChain: keyless?.roots ?? certificates?.certChain,
    logKey: rekor?.pubkey,
    logUrl: rekor?.pubkey && rekor.url,
    certificateLogKey: ctlog?.pubkey,
    timestampChain: ctlog?.tsaCertChain,
    requireLog: !rekor?.ignoreTlog,
    requireCertificateLog: !ctlog?.ignoreSCT,
    hash: keys?.signatureAlgorithm ?? signatureAlgorithm,
  };
}
