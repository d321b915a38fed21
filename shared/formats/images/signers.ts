// Kyverno's attestors, as both of its formats leave them, and what each has signed.

import type { Call } from "../../admission/context.ts";
import type { Claim, Evidence, SignatureQuery } from "../../admission/images.ts";
import { parseImage } from "../../kubernetes/images.ts";
import { registryFaultOf } from "../../lookups/images/errors.ts";
import { resolveImage } from "../../lookups/images/registry.ts";
import { findSignatures } from "../../lookups/images/signatures.ts";
import { own } from "../../values/json.ts";
import { wildcardMatches } from "../../values/wildcard.ts";
import type { Modules } from "../common/modules.ts";
import type { Wait } from "../common/waiting.ts";

/** Every field that is given must hold. */
export interface IdentityRule {
  issuer?: string;
  issuerRegExp?: string;
  subject?: string;
  subjectRegExp?: string;
}

export interface Signer extends Omit<SignatureQuery, "isFresh"> {
  /** One of them must fit a keyless signature. */
  identities?: IdentityRule[];
  /** Whether `*` and `?` in an issuer or a subject are wildcards. */
  hasWildcards?: boolean;
  /** Wildcard patterns, by OID. */
  extensions?: Record<string, string>;
  annotations?: Record<string, string>;
}

/** `evidence` is in the order of the signers. An image that could not be looked up has a `failure` instead. */
export type Inquiry =
  | { image: string; evidence: Evidence[]; failure?: undefined }
  | { image: string; failure: Error; isOutage: boolean };

/** Looks all of the images up side by side. */
export function inquire(
  { call, wait }: { call: Call; wait: Wait },
  images: readonly string[],
  signers: readonly Signer[],
  isFresh: boolean,
): Inquiry[] {
  async function about(written: string): Promise<Inquiry> {
    try {
      const image = parseImage(written)?.digest ? written : `${written}@${await resolveImage(call, written)}`;
      const evidence = await Promise.all(
        signers.map((signer) => findSignatures(call, image, { ...signer, isFresh })),
      );
      return { image, evidence };
    } catch (error) {
      const isOutage = (registryFaultOf(error) ?? "unreachable") === "unreachable";
      return { image: written, failure: error as Error, isOutage };
    }
  }
  return wait(JSON.stringify([images, signers, isFresh]), () => Promise.all(images.map(about)));
}

export function claimsBy(signer: Signer, { claims }: Evidence, { regex }: Modules): Claim[] {
  const { identities, hasWildcards, extensions = {}, annotations = {} } = signer;
  const fits = (text: string, plain: string | undefined, pattern: string | undefined): boolean =>
    (plain === undefined || (hasWildcards ? wildcardMatches(plain, text) : plain === text)) &&
    (pattern === undefined || regex!.matches(text, pattern));

  return claims.filter(({ identity, annotations: signed }) => {
    if (!Object.entries(annotations).every(([key, value]) => own(signed, key) === value)) return false;
    if (!identity) return signer.authority.key !== undefined;
    const isNamed = (rule: IdentityRule): boolean =>
      fits(identity.issuer, rule.issuer, rule.issuerRegExp) &&
      fits(identity.subject, rule.subject, rule.subjectRegExp);
    return (
      (identities?.some(isNamed) ?? true) &&
      Object.entries(extensions).every(([oid, pattern]) =>
        wildcardMatches(pattern, identity.extensions[oid] ?? ""),
      )
    );
  });
}
