// What an ImageValidatingPolicy adds to CEL.

import type { Claim } from "../../admission/images.ts";
import { Functions } from "../../languages/cel/library.ts";
import { Box, fail, isBox, type BoxType } from "../../languages/cel/values.ts";
import { whyUntrusted } from "../../lookups/images/signatures.ts";
import { own } from "../../values/json.ts";
import { claimsBy, inquire, type Signer } from "../images/signers.ts";
import type { CelModules, Extension, Scope } from "./environment.ts";
import { lookupMacro } from "./kyverno-functions.ts";

/** One pass over a policy's validations. */
export interface Verification {
  /** The images that the policy is about, by the name of their list. */
  images: Record<string, string[]>;
  /** Each gives a signer once its expressions are evaluated. */
  attestors: Record<string, () => Signer>;
  /** Predicate types, by name. */
  attestations: Record<string, string>;
  isFresh: boolean;
  /** The images for which some signature has been found. */
  verified: Set<string>;
  /** What was wrong with the others, for the message. */
  reasons: Set<string>;
  statements: Map<string, Claim["statement"]>;
}

export interface ImageScope extends Scope {
  verification?: Verification;
}

const ATTESTOR: BoxType<() => Signer> = { name: "kyverno.Attestor" };

function verificationIn({ verification }: ImageScope): Verification {
  return verification ?? fail("images are not known yet where the policy is matched");
}

function mapValues<From, To>(
  record: Record<string, From>,
  change: (value: From, key: string) => To,
): Record<string, To> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, change(value, key)]));
}

export function imageFunctions(modules: CelModules): Extension {
  /** How many of the attestors have signed. */
  function count(scope: Scope, image: string, attestation: string | undefined, attestors: unknown[]): number {
    const { images, attestations, isFresh, verified, reasons, statements } = verificationIn(scope);
    const predicateType =
      attestation === undefined
        ? undefined
        : (own(attestations, attestation) ?? fail(`no attestation ${attestation}`));
    const signers = attestors.map((one) => ({
      ...(isBox(ATTESTOR, one) ? one.value() : fail("the list must hold attestors")),
      predicateType,
    }));
    // The policy will ask about the others next.
    const all = [...new Set(Object.values(images).flat())];
    const inquiry = all.includes(image)
      ? inquire(scope, all, signers, isFresh)[all.indexOf(image)]
      : undefined;
    if (!inquiry) return 0;
    if (inquiry.failure) {
      if (inquiry.isOutage) throw inquiry.failure;
      reasons.add(`${image} cannot be verified: ${inquiry.failure.message}`);
      return 0;
    }
    const signed = signers
      .map((signer, index) => claimsBy(signer, inquiry.evidence[index]!, modules))
      .filter((claims) => claims.length > 0);
    const last = signed.at(-1)?.at(-1);
    if (!last) reasons.add(`${inquiry.image} ${whyUntrusted(inquiry.evidence, predicateType)}`);
    else {
      verified.add(image);
      statements.set(`${image} ${attestation}`, last.statement);
    }
    return signed.length;
  }

  const functions = new Functions([
    {
      "verifyImageSignatures(dyn, string, list)": (scope: Scope, image: string, attestors: unknown[]) =>
        count(scope, image, undefined, attestors),
      "verifyAttestationSignatures(dyn, string, string, list)": count,
      "extractPayload(dyn, string, string)": (scope: Scope, image: string, attestation: string) =>
        verificationIn(scope).statements.get(`${image} ${attestation}`) ??
        fail("a payload can be read only after its attestation has been verified"),
      "getImageData(dyn, string)": ({ call, wait }: Scope, image: string) =>
        modules.imageMetadata!.forCel(call, wait, image),
    },
  ]);
  return {
    macro: (name) => lookupMacro(functions, name),
    globals: {
      images: (scope) => verificationIn(scope).images,
      attestors: (scope) => mapValues(verificationIn(scope).attestors, (signer) => new Box(ATTESTOR, signer)),
      attestations: (scope) => mapValues(verificationIn(scope).attestations, (_, name) => name),
    },
  };
}
