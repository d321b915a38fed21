// The fields that an ImageValidatingPolicy has beyond a ValidatingPolicy's.

import * as z from "zod";
import type { CelBody, ImageBody } from "../../../shared/formats/cel/body.ts";
import type { Signer } from "../../../shared/formats/images/signers.ts";
import { descendantsOf, dottedName, type Expression } from "../../../shared/languages/cel/ast.ts";
import { own, type Path } from "../../../shared/values/json.ts";
import type { Expressions } from "../common/expressions.ts";
import type { Reading } from "../common/reading.ts";
import { declareRegistry } from "../images/patterns.ts";
import {
  checkSigner,
  credentialsSchema,
  hashSchema,
  NO_KMS,
  NO_NOTARY,
  noteCredentials,
  optionalText as text,
  readExtensions,
} from "../images/signers.ts";

const flag = z.boolean().optional();
const textMap = z.record(z.string(), z.string()).optional();
const computable = z.strictObject({ value: text, expression: text }).optional();
const typed = z.strictObject({ type: z.string() }).optional();

const cosignSchema = z.strictObject({
  key: z.strictObject({ data: text, expression: text, kms: text, hashAlgorithm: hashSchema }).optional(),
  certificate: z.strictObject({ cert: computable, certChain: computable }).optional(),
  keyless: z
    .strictObject({
      identities: z.array(
        z.strictObject({
          issuer: text,
          issuerRegExp: text,
          subject: text,
          subjectRegExp: text,
          subjectExpression: text,
        }),
      ),
      roots: text,
      additionalExtensions: textMap,
    })
    .optional(),
  ctlog: z
    .strictObject({
      url: text,
      rekorPubKey: text,
      ctLogPubKey: text,
      tsaCertChain: text,
      insecureIgnoreTlog: flag,
      insecureIgnoreSCT: flag,
    })
    .optional(),
  source: z
    .strictObject({ repository: text, tagPrefix: text, PullSecrets: z.unknown().optional() })
    .optional(),
  trustedRoot: computable,
  tuf: z.unknown().optional(),
  annotations: textMap,
});

export const imageFields = z.strictObject({
  matchImageReferences: z
    .array(
      z
        .strictObject({ glob: text, expression: text })
        .refine((one) => !one.glob !== !one.expression, "give either glob or expression"),
    )
    .optional(),
  images: z.array(z.strictObject({ name: z.string(), expression: z.string() })).optional(),
  attestors: z
    .array(
      z.strictObject({ name: z.string(), cosign: cosignSchema.optional(), notary: z.unknown().optional() }),
    )
    .optional(),
  attestations: z.array(z.strictObject({ name: z.string(), intoto: typed, referrer: typed })).optional(),
  credentials: credentialsSchema,
  validationConfigurations: z
    .strictObject({ mutateDigest: flag, verifyDigest: flag, required: flag })
    .optional(),
});

type Spec = z.output<typeof imageFields>;

/** The short names that cosign has for predicate types. */
const PREDICATE_TYPES: Record<string, string> = {
  custom: "https://cosign.sigstore.dev/attestation/v1",
  slsaprovenance: "https://slsa.dev/provenance/v0.2",
  slsaprovenance02: "https://slsa.dev/provenance/v0.2",
  slsaprovenance1: "https://slsa.dev/provenance/v1",
  spdx: "https://spdx.dev/Document",
  spdxjson: "https://spdx.dev/Document",
  cyclonedx: "https://cyclonedx.org/bom",
  link: "https://in-toto.io/Link/v1",
  vuln: "https://cosign.sigstore.dev/attestation/vuln/v1",
  openvex: "https://openvex.dev/ns",
};

export function readImageBody(
  reading: Reading,
  expressions: Expressions,
  spec: Spec,
  body: CelBody,
): ImageBody {
  const { matchImageReferences = [], images = [], attestors = [], attestations = [] } = spec;
  const { mutateDigest = true, verifyDigest = true, required = true } = spec.validationConfigurations ?? {};
  noteCredentials(reading, ["spec", "credentials"], spec.credentials);
  if (matchImageReferences.length === 0) expressions.uses.addRegistry(reading, ["spec"], undefined);
  const globs: string[] = [];
  const matchers: ImageBody["matchers"] = [];
  for (const [index, { glob, expression }] of matchImageReferences.entries()) {
    const path = ["spec", "matchImageReferences", index];
    if (expression) matchers.push(expressions.read(reading, [...path, "expression"], expression));
    if (/[[\\]/.test(glob ?? "")) reading.report("unsupported", path, "a glob with [ or \\ is not supported");
    const patterns = glob === undefined ? [""] : withoutBraces(glob);
    for (const pattern of patterns) declareRegistry(reading, expressions.uses, path, pattern);
    if (glob) globs.push(...patterns);
  }
  const types = attestations.map(({ name, intoto }, index) => {
    if (!intoto)
      reading.report("unsupported", ["spec", "attestations", index], `a referrer needs Notary. ${NO_NOTARY}`);
    return [name, own(PREDICATE_TYPES, intoto?.type ?? "") ?? intoto?.type ?? ""];
  });
  const readAttestors = attestors.flatMap(({ name, cosign }, index) => {
    const path = ["spec", "attestors", index];
    if (cosign) return [{ name, ...readCosign(reading, expressions, [...path, "cosign"], cosign) }];
    reading.report("unsupported", path, NO_NOTARY);
    return [];
  });
  const programs = [
    ...(body.validations ?? []).map(({ expression }) => expression),
    ...readAttestors.flatMap(({ computed }) => computed.map(({ expression }) => expression)),
  ];
  return {
    globs,
    matchers,
    extractors: images.map(({ name, expression }, index) => ({
      name,
      expression: expressions.read(reading, ["spec", "images", index, "expression"], expression),
    })),
    attestors: readAttestors,
    attestations: Object.fromEntries(types),
    // The mutator fails open, so whatever it is meant to pin must be seen to be pinned.
    needsDigest: verifyDigest || (mutateDigest && images.length === 0),
    isRequired: required,
    isAboutImagesAlone:
      !body.annotations?.length &&
      (body.validations ?? []).every(({ expression }) => holdsWithoutImages(expression.tree)) &&
      !programs.some(({ tree }) => readsRequest(tree)),
  };
}

/** `a{b,c}` is `ab` and `ac`. */
function withoutBraces(glob: string): string[] {
  const [, before, choices, after] = /^(.*)\{([^{}]*)\}(.*)$/.exec(glob) ?? [];
  return choices?.split(",").flatMap((choice) => withoutBraces(`${before}${choice}${after}`)) ?? [glob];
}

function readCosign(
  reading: Reading,
  expressions: Expressions,
  path: Path,
  { key, certificate, keyless, ctlog, source, trustedRoot, tuf, annotations }: z.output<typeof cosignSchema>,
): Omit<ImageBody["attestors"][number], "name"> {
  const computed: ImageBody["attestors"][number]["computed"] = [];
  /** An empty string stands for a field that an expression gives. */
  const field = (
    target: Path,
    at: Path,
    given: { value?: string; expression?: string } = {},
  ): string | undefined => {
    if (given.expression === undefined) return given.value;
    computed.push({
      path: target,
      expression: expressions.read(reading, [...path, ...at], given.expression),
    });
    return "";
  };
  const here = { reading, uses: expressions.uses, path };
  const signer: Signer = {
    authority: {
      key: key
        ? field(["authority", "key"], ["key", "expression"], { value: key.data, expression: key.expression })
        : field(["authority", "key"], ["certificate", "cert", "expression"], certificate?.cert),
      certificateChain:
        keyless?.roots ??
        field(
          ["authority", "certificateChain"],
          ["certificate", "certChain", "expression"],
          certificate?.certChain,
        ),
      trustedRoot: field(["authority", "trustedRoot"], ["trustedRoot", "expression"], trustedRoot),
      logKey: ctlog?.rekorPubKey,
      logUrl: ctlog?.rekorPubKey && ctlog.url,
      certificateLogKey: ctlog?.ctLogPubKey,
      timestampChain: ctlog?.tsaCertChain,
      requireLog: !ctlog?.insecureIgnoreTlog,
      requireCertificateLog: !ctlog?.insecureIgnoreSCT,
      hash: key?.hashAlgorithm,
    },
    repository: source?.repository,
    annotations,
    identities: keyless?.identities.map(({ subjectExpression, ...identity }, index) => ({
      ...identity,
      subject: field(
        ["identities", index, "subject"],
        ["keyless", "identities", index, "subjectExpression"],
        {
          value: identity.subject,
          expression: subjectExpression,
        },
      ),
    })),
    extensions: keyless && readExtensions(here, keyless.additionalExtensions),
  };
  if (tuf)
    reading.report(
      "unsupported",
      [...path, "tuf"],
      "a TUF mirror is not supported; give its trusted_root.json as trustedRoot",
    );
  if (source?.tagPrefix) reading.report("unsupported", [...path, "source"], "tagPrefix is not supported");
  if (key?.kms) reading.report("unsupported", [...path, "key"], NO_KMS);
  else checkSigner(here, signer);
  return { signer, computed };
}

/** Such as `images.containers.map(…).all(…)`, which is true of empty lists. */
function holdsWithoutImages(tree: Expression): boolean {
  if (tree.kind !== "call") return false;
  if (tree.name === "&&") return tree.args.every(holdsWithoutImages);
  return tree.name === "all" && tree.target !== undefined && isEmptyWithoutImages(tree.target);
}

function isEmptyWithoutImages(tree: Expression): boolean {
  if (tree.kind !== "call")
    return /^images\.(?:containers|initContainers|ephemeralContainers)$/.test(
      dottedName(tree)?.join(".") ?? "",
    );
  if (tree.name === "+") return tree.args.every(isEmptyWithoutImages);
  return (
    ["map", "filter"].includes(tree.name) && tree.target !== undefined && isEmptyWithoutImages(tree.target)
  );
}

function readsRequest(tree: Expression): boolean {
  const names = ["object", "oldObject", "request", "variables", "namespaceObject"];
  return [...descendantsOf(tree)].some((node) => node.kind === "name" && names.includes(node.name));
}
