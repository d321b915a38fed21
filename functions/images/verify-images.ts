import {
  configure,
  formatPath,
  modeIn,
  parseImage,
  registryFaultOf,
  resolveImage,
  whyUntrusted,
} from "postern";
import type { Context, Handler, OptionsSchema, PlacedImage, ValidatorSettings, Violation } from "postern";
import { userOf } from "../support/images.ts";
import { ifCovered } from "../support/match.ts";
import { configureContainerMutator, inspectPodValidator } from "../support/pod-handlers.ts";
import { callable, imagePrefix } from "../support/schemas.ts";
import { builtInValidator } from "../support/validator.ts";
import { objectionTo, type AttestationRule } from "./attestations.ts";
import { pinner, REGISTRY_TIMEOUT_SECONDS } from "./pin-digests.ts";
import { newImagesOf, scopeOf } from "./scope.ts";
import {
  authoritiesOf,
  evidenceFor,
  inspectSigners,
  trustedAmong,
  type Inquiry,
  type SignerOptions,
} from "./signers.ts";

export interface VerifyImagesOptions extends ValidatorSettings, SignerOptions {
  /** Registries, each with an optional path. Images from anywhere else are not looked at. */
  images: readonly string[];
  /** Each must be met by an attestation from one of the signers. */
  attestations?: readonly AttestationRule[];
  /** Whether a plain signature is needed beside the attestations. Without attestations it always is. */
  requireSignature?: boolean;
}

const optionsSchema: OptionsSchema = (z) => {
  const text = z.union([z.string().min(1), z.instanceof(RegExp)], "must be a string or a regular expression");
  const rule = z.strictObject({
    predicateType: z
      .string()
      .regex(/[:/]/, 'must be the whole type, such as "https://slsa.dev/provenance/v1"'),
    schema: z.custom((value) => Object(value)["~standard"], "must be a schema, such as zod's").optional(),
    check: callable(z).optional(),
  });
  return z
    .strictObject({
      images: z.array(imagePrefix(z)).min(1),
      keys: z.array(z.string()).optional(),
      keyless: z.array(z.strictObject({ issuer: text, subject: text })).optional(),
      trustedRoot: z.union([z.string(), z.looseObject({})]).optional(),
      requireLog: z.boolean().optional(),
      attestations: z.array(rule).optional(),
      requireSignature: z.boolean().optional(),
    })
    .refine(({ keys, keyless }) => keys?.length || keyless?.length, "name a signer, in keys or keyless");
};

/**
 * Admits only images that one of the signers has signed. It is two handlers: one pins each tag, and the other
 * verifies the digest in the pod, so that what was verified is what runs.
 *
 * @example
 * verifyImages({ images: ["ghcr.io/acme"], keys: [publicKeyPem] })
 */
export function verifyImages(options: VerifyImagesOptions): Handler[] {
  const { name = "verify-images", images, match, mode, needs, timeoutSeconds, screen } = options;
  const scope = scopeOf(images);
  const judge = judgeOf(options);
  const verifier = builtInValidator({
    name,
    match: { kinds: ["Pod"] },
    timeoutSeconds: REGISTRY_TIMEOUT_SECONDS,
    needs: scope.needs,
    validate(pod, context) {
      const placed = newImagesOf(pod, ifCovered(context.oldObject, match), scope.prefixes);
      return placed.length === 0 ? [] : violationsAmong(placed, context, judge);
    },
  });
  const shared = { name: `${name}:pin`, match, needs, timeoutSeconds, screen };
  return [
    configureContainerMutator(pinner(images, mode), shared, (z) => z.strictObject({})),
    configure({ ...verifier, judgesOldViolators: true }, options, optionsSchema, (final, build) => {
      inspectPodValidator(final, build);
      inspectSigners(options, build);
    }),
  ];
}

/** Completes `container "web" …` for an image that is refused. */
type Judge = (image: string, context: Context<unknown>) => Promise<string | undefined>;

function judgeOf(options: VerifyImagesOptions): Judge {
  const { keyless, attestations = [], requireSignature, mode } = options;
  const authorities = authoritiesOf(options);

  async function signatureProblem(inquiry: Inquiry): Promise<string | undefined> {
    const found = await evidenceFor(inquiry);
    return trustedAmong(found, keyless).length > 0 ? undefined : whyUntrusted(found);
  }

  async function attestationProblem(inquiry: Inquiry, rule: AttestationRule): Promise<string | undefined> {
    const found = await evidenceFor(inquiry, rule.predicateType);
    const trusted = trustedAmong(found, keyless);
    if (trusted.length === 0) return whyUntrusted(found, rule.predicateType);
    const objection = await objectionTo(trusted, rule);
    return objection && `has an attestation of the type ${rule.predicateType}, but ${objection}`;
  }

  async function problemWith(inquiry: Inquiry): Promise<string | undefined> {
    if (attestations.length === 0) return signatureProblem(inquiry);
    const problems = await Promise.all([
      requireSignature ? signatureProblem(inquiry) : undefined,
      ...attestations.map((rule) => attestationProblem(inquiry, rule)),
    ]);
    return problems.filter(Boolean).join(", and ") || undefined;
  }

  return async (written, context) => {
    const isPinned = parseImage(written)?.digest !== undefined;
    // A tag is refused in any case. It is looked up to find the cause that its author can do something about.
    const image = isPinned ? written : `${written}@${await resolveImage(context, written)}`;
    const inquiry = { context, image, authorities, isFresh: false };
    const problem = (await problemWith(inquiry)) && (await problemWith({ ...inquiry, isFresh: true }));
    if (problem) return `uses ${image}, which ${problem}`;
    if (isPinned || modeIn(mode, context.cluster) !== "deny") return undefined;
    return `uses the tag ${written}, which was not pinned and could move; try again, or write ${image}`;
  };
}

/** An outage alone is the handler's error, for its failure policy to decide. It must not hide a refusal. */
async function violationsAmong(
  images: readonly PlacedImage[],
  context: Context<unknown>,
  judge: Judge,
): Promise<Violation[]> {
  const errors: unknown[] = [];
  const problems = await Promise.all(
    images.map(({ image = "" }) =>
      judge(image, context).catch((error: unknown) => {
        if ((registryFaultOf(error) ?? "unreachable") === "unreachable") errors.push(error);
        return `uses ${image}, which cannot be verified: ${(error as Error).message}`;
      }),
    ),
  );
  const violations: Violation[] = [];
  for (const [index, placed] of images.entries()) {
    const problem = problems[index];
    if (problem) violations.push({ message: `${userOf(placed)} ${problem}`, path: formatPath(placed.path) });
  }
  if (errors.length > 0 && errors.length === violations.length) throw errors[0];
  return violations;
}
