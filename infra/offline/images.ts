// A suite's images, which stand in for every registry. A signature is only named here: nothing is verified.

import { createHash } from "node:crypto";
import * as z from "zod";
import type {
  Claim,
  Evidence,
  ImageDescription,
  ImageSource,
  SignatureQuery,
} from "../../shared/admission/images.ts";
import {
  canonicalRegistry,
  formatImage,
  parseImage,
  type ImageReference,
} from "../../shared/kubernetes/images.ts";
import { RegistryError } from "../../shared/lookups/images/errors.ts";
import { pemBlocks } from "../../shared/lookups/images/sigstore/pem.ts";
import { HandlerError } from "../../shared/values/errors.ts";

export const UNLISTED_IMAGE = "the suite lists no such image";

const signer = {
  /** In PEM. */
  key: z
    .string()
    .refine((pem) => pemBlocks(pem).length === 1, "must be one public key, in PEM")
    .optional(),
  issuer: z.string().optional(),
  subject: z.string().optional(),
  extensions: z.record(z.string(), z.string()).default({}),
  annotations: z.record(z.string(), z.string()).default({}),
};
const namesOneSigner = ({ key, issuer, subject }: Partial<Signed>): boolean =>
  key === undefined ? Boolean(issuer && subject) : !issuer && !subject;
const ONE_SIGNER = "give either key, or issuer and subject";
const document = z.record(z.string(), z.unknown());

const attestation = z.strictObject({
  ...signer,
  predicateType: z.string(),
  predicate: z.unknown().default({}),
});
type Signed = Omit<z.output<typeof attestation>, "predicateType" | "predicate"> & {
  predicateType?: string;
  predicate?: unknown;
};

export const imageSchema = z.strictObject({
  image: z.string().refine(parseImage, "is not a valid image reference"),
  digest: z
    .string()
    .regex(/^sha256:[0-9a-f]{64}$/, "must be sha256: and 64 digits")
    .optional(),
  manifest: document.default({}),
  index: document.optional(),
  config: document.default({}),
  signatures: z.array(z.strictObject(signer).refine(namesOneSigner, ONE_SIGNER)).default([]),
  attestations: z.array(attestation.refine(namesOneSigner, ONE_SIGNER)).default([]),
  /** Makes its registry seem to be down. */
  unreachable: z.boolean().optional(),
});

export type ListedImage = z.output<typeof imageSchema>;

export function registriesOf(images: readonly ListedImage[]): string[] {
  return images.flatMap(({ image }) => parseImage(image)?.registry ?? []);
}

export function listedImages(images: readonly ListedImage[]): ImageSource {
  const entries = images.map((listed) => {
    const parsed = parseImage(listed.image)!;
    const reference = { ...parsed, registry: canonicalRegistry(parsed.registry) };
    const madeUp = `sha256:${createHash("sha256").update(formatImage(reference)).digest("hex")}`;
    return { ...listed, reference, digest: reference.digest ?? listed.digest ?? madeUp };
  });

  function find(wanted: ImageReference): (typeof entries)[number] {
    const found = entries.find(
      ({ reference: { registry, repository, tag = "latest" }, digest }) =>
        registry === wanted.registry &&
        repository === wanted.repository &&
        (wanted.digest ? digest === wanted.digest : tag === (wanted.tag ?? "latest")),
    );
    if (!found) throw new HandlerError(UNLISTED_IMAGE, formatImage(wanted));
    if (found.unreachable)
      throw new RegistryError(
        "unreachable",
        `the registry ${wanted.registry} is unreachable: the suite says so`,
      );
    return found;
  }

  return {
    describe(reference): ImageDescription {
      const { digest, index, manifest, config } = find(reference);
      return { digest, index, manifest, config };
    },
    findSignatures(reference, query) {
      const { signatures, attestations } = find(reference);
      const all: Signed[] = [...signatures, ...attestations];
      return evidenceOf(
        all.filter(({ predicateType }) => predicateType === query.predicateType),
        query,
      );
    },
  };
}

function evidenceOf(signed: readonly Signed[], { authority }: SignatureQuery): Evidence {
  const bytesOf = (pem: string | undefined): string | undefined =>
    pem && pemBlocks(pem)[0]?.der.toString("hex");
  const vouched = signed.filter(({ key }) => bytesOf(key) === bytesOf(authority.key));
  const claims = vouched.map(
    ({ issuer, subject = "", extensions, annotations, predicateType, predicate }): Claim => ({
      identity: issuer === undefined ? undefined : { issuer, subject, extensions },
      annotations,
      statement: predicateType === undefined ? undefined : { predicateType, predicate },
    }),
  );
  return {
    claims,
    rejections: vouched.length < signed.length ? ["a signature was not made with a trusted key"] : [],
  };
}
