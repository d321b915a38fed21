// The shape of a rule's `verifyImages` and `imageExtractors`.

import * as z from "zod";
import { credentialsSchema, hashSchema, optionalText as text } from "../images/signers.ts";
import { action, conditions } from "./schema.ts";

const texts = z.array(z.string()).optional();
const flag = z.boolean().optional();
const textMap = z.record(z.string(), z.string()).optional();

const logs = {
  rekor: z.strictObject({ url: text, pubkey: text, ignoreTlog: flag }).optional(),
  ctlog: z.strictObject({ ignoreSCT: flag, pubkey: text, tsaCertChain: text }).optional(),
};

const attestor = z.strictObject({
  keys: z
    .strictObject({
      ...logs,
      publicKeys: text,
      kms: text,
      secret: z.strictObject({ name: z.string(), namespace: z.string() }).optional(),
      signatureAlgorithm: hashSchema,
    })
    .optional(),
  certificates: z.strictObject({ ...logs, cert: text, certChain: text }).optional(),
  keyless: z
    .strictObject({
      ...logs,
      issuer: text,
      issuerRegExp: text,
      subject: text,
      subjectRegExp: text,
      roots: text,
      additionalExtensions: textMap,
    })
    .optional(),
  /** Another set. */
  attestor: z.unknown().optional(),
  annotations: textMap,
  repository: text,
  signatureAlgorithm: hashSchema,
});
export type WrittenAttestor = Partial<z.output<typeof attestor>>;

export const attestorSet = z.strictObject({
  count: z.int().min(1).optional(),
  entries: z.array(attestor).min(1),
});

const attestation = z
  .strictObject({
    name: text,
    type: text,
    predicateType: text,
    attestors: z.array(attestorSet).optional(),
    conditions: z.array(conditions.unwrap()).optional(),
  })
  .refine(({ type, predicateType }) => type ?? predicateType, "needs a type");

const verification = z
  .strictObject({
    type: z.enum(["Cosign", "SigstoreBundle", "Notary"]).optional(),
    failureAction: action.optional(),
    imageReferences: texts,
    skipImageReferences: texts,
    attestors: z.array(attestorSet).optional(),
    attestations: z.array(attestation).optional(),
    annotations: textMap,
    repository: text,
    mutateDigest: flag,
    verifyDigest: flag,
    useCache: flag,
    validate: z.strictObject({ message: text, deny: z.strictObject({ conditions }).optional() }).optional(),
    imageRegistryCredentials: credentialsSchema,
    // Every layout is looked for, and the validator verifies by itself.
    cosignOCI11: flag,
    required: flag,
    // The older spelling of one reference and one attestor.
    image: text,
    key: text,
    roots: text,
    subject: text,
    issuer: text,
    additionalExtensions: textMap,
  })
  .refine(({ image, imageReferences }) => image ?? imageReferences?.length, "needs imageReferences");
export type WrittenVerification = z.output<typeof verification>;

export const verificationsSchema = z.array(verification).min(1);

const extractor = z.strictObject({
  path: z.string().min(1),
  value: text,
  name: text,
  key: text,
  jmesPath: text,
});
export const extractorsSchema = z.record(z.string(), z.array(extractor).min(1)).optional();
