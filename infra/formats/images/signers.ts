// What the attestors of Kyverno's two formats have in common.

import * as z from "zod";
import type { Authority } from "../../../shared/admission/images.ts";
import type { IdentityRule, Signer } from "../../../shared/formats/images/signers.ts";
import { splitKeys } from "../../../shared/formats/kyverno/attestors.ts";
import { hasVariables } from "../../../shared/formats/kyverno/templates.ts";
import { matches } from "../../../shared/languages/cel/library/regex.ts";
import { withOwnBudget } from "../../../shared/values/budget.ts";
import { describeError } from "../../../shared/values/errors.ts";
import { own, type Path } from "../../../shared/values/json.ts";
import { findAuthorityMistake } from "../../base/authorities.ts";
import type { Reading } from "../common/reading.ts";
import type { Uses } from "../common/uses.ts";
import { declareRegistry } from "./patterns.ts";

export const NO_NOTARY = "Notary signatures are not supported: only cosign's are verified";
export const NO_KMS =
  "a key in a KMS is not supported; print its public half with `cosign public-key --key URI`, and put that here";

/** Where an attestor stands in its policy. */
export interface AttestorSource {
  reading: Reading;
  uses: Uses;
  path: Path;
}

/** Kyverno takes an empty string for an absent one. */
export const optionalText = z
  .string()
  .optional()
  .transform((text) => text || undefined);

export const hashSchema = z.enum(["sha256", "sha384", "sha512"]).optional();

export const credentialsSchema = z
  .strictObject({
    allowInsecureRegistry: z.boolean().optional(),
    providers: z.array(z.string()).optional(),
    secrets: z.array(z.string()).optional(),
  })
  .optional();

export function noteCredentials(
  reading: Reading,
  path: Path,
  given: z.output<typeof credentialsSchema>,
): void {
  if (given?.allowInsecureRegistry)
    reading.report(
      "notice",
      path,
      "allowInsecureRegistry is ignored: only a loopback registry is called without TLS",
    );
  if ((given?.secrets?.length || given?.providers?.length) && !reading.needs.secrets?.length)
    reading.report(
      "notice",
      path,
      "the function has no access to these credentials; name a Docker config or AWS credentials in the config, as { path, needs: { secrets } }",
    );
}

/** Fulcio's extensions by cosign's names, in the order of their OIDs. */
const EXTENSIONS = [
  "oidcIssuer",
  "githubWorkflowTrigger",
  "githubWorkflowSha",
  "githubWorkflowName",
  "githubWorkflowRepository",
  "githubWorkflowRef",
];
const OIDS = Object.fromEntries(
  EXTENSIONS.flatMap((name, index) => {
    const oid = `1.3.6.1.4.1.57264.1.${index + 1}`;
    return [name, oid].map((key) => [key, oid]);
  }),
);

export function readExtensions(
  { reading, path }: AttestorSource,
  written: Record<string, string> = {},
): Signer["extensions"] {
  const unknown = Object.keys(written).find((name) => !own(OIDS, name));
  if (unknown !== undefined)
    reading.report(
      "invalid",
      path,
      `the extension ${unknown} is not known; there are ${EXTENSIONS.join(", ")}`,
    );
  return Object.fromEntries(
    Object.entries(written).map(([name, pattern]) => [own(OIDS, name) ?? name, pattern]),
  );
}

/** Reports whatever would refuse every image, or admit anyone's. */
export function checkSigner(source: AttestorSource, { authority, identities, repository }: Signer): void {
  const { reading, uses, path } = source;
  for (const one of spelledOut(authority)) {
    const mistake = findAuthorityMistake(one);
    if (mistake !== undefined) return reading.report("invalid", path, mistake);
  }
  if (repository !== undefined) declareRegistry(reading, uses, path, repository);
  if (authority.key !== undefined) return;
  const isNamed = ({ issuer, issuerRegExp, subject, subjectRegExp }: IdentityRule): boolean =>
    (issuer ?? issuerRegExp) !== undefined && (subject ?? subjectRegExp) !== undefined;
  if (authority.certificateChain === undefined && !(identities?.length && identities.every(isNamed)))
    reading.report(
      "invalid",
      path,
      "an attestor needs a key, or an issuer and a subject: anyone can sign keylessly",
    );
  for (const { issuerRegExp, subjectRegExp } of identities ?? [])
    for (const pattern of [issuerRegExp, subjectRegExp]) if (pattern) checkPattern(source, pattern);
}

/** Without the fields that are known only at run time, and with one key at a time. */
function spelledOut(authority: Authority): Authority[] {
  const known: Authority = Object.fromEntries(
    Object.entries(authority).filter(([, value]) => value !== "" && !hasVariables(value)),
  );
  if (authority.key === undefined) return [known];
  // A root is held to more without a key, so with a key that is not known yet it is left to run time.
  if (known.key === undefined) return [{ ...known, trustedRoot: undefined }];
  return splitKeys(known.key).map((key) => ({ ...known, key }));
}

function checkPattern({ reading, uses, path }: AttestorSource, pattern: string): void {
  uses.modules.add("regex");
  if (hasVariables(pattern)) return;
  try {
    withOwnBudget(() => matches("", pattern));
  } catch (error) {
    return reading.report("invalid", path, describeError(error));
  }
  if (!pattern.startsWith("^"))
    reading.report(
      "notice",
      path,
      `${pattern} also matches in the middle of a look-alike identity; start it with ^`,
    );
}
