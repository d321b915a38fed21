// Whose signatures count.

import { findSignatures, type Authority, type Build, type Claim, type Context, type Evidence } from "postern";

/** A string must be equal, and a pattern must match the whole text. */
export interface KeylessIdentity {
  /** Such as `https://token.actions.githubusercontent.com`. */
  issuer: string | RegExp;
  /** An email address, or a workflow's URL. */
  subject: string | RegExp;
}

export interface SignerOptions {
  /** Public keys in PEM, such as the text of `cosign.pub`. */
  keys?: readonly string[];
  keyless?: readonly KeylessIdentity[];
  /** A private Sigstore's `trusted_root.json`, as text or parsed. The public one unless given. */
  trustedRoot?: string | object;
  /** Accepts a key's signature only if it is in the transparency log. */
  requireLog?: boolean;
}

function rootTextOf({ trustedRoot }: SignerOptions): string | undefined {
  return typeof trustedRoot === "object" ? JSON.stringify(trustedRoot) : trustedRoot;
}

/** The options may be malformed until the build has checked them. */
export function authoritiesOf(options: SignerOptions): Authority[] {
  const { keys = [], keyless = [], requireLog } = options;
  const trustedRoot = rootTextOf(options);
  return [
    ...[keys].flat().map((key) => ({ key, trustedRoot, requireLog })),
    ...(keyless.length > 0 ? [{ trustedRoot }] : []),
  ];
}

export function inspectSigners(options: SignerOptions, build: Build): void {
  const keyMistakes = (options.keys ?? []).map((key) => build.findAuthorityMistake({ key }));
  for (const [index, mistake] of keyMistakes.entries())
    if (mistake) build.refuse(`keys[${index}]: ${mistake}`);
  if (keyMistakes.some(Boolean)) return;
  for (const authority of authoritiesOf(options)) {
    const mistake = build.findAuthorityMistake(authority);
    if (mistake) build.refuse(`trustedRoot: ${mistake}`);
  }
}

export interface Inquiry {
  context: Context<unknown>;
  /** With its digest. */
  image: string;
  authorities: readonly Authority[];
  isFresh: boolean;
}

export function evidenceFor(
  { context, image, authorities, isFresh }: Inquiry,
  predicateType?: string,
): Promise<Evidence[]> {
  return Promise.all(
    authorities.map((authority) => findSignatures(context, image, { authority, predicateType, isFresh })),
  );
}

/** A claim without an identity was made with one of the keys. */
export function trustedAmong(found: readonly Evidence[], keyless: readonly KeylessIdentity[] = []): Claim[] {
  const isTrusted = ({ identity }: Claim): boolean =>
    !identity ||
    keyless.some(
      ({ issuer, subject }) => matches(issuer, identity.issuer) && matches(subject, identity.subject),
    );
  return found.flatMap(({ claims }) => claims.filter(isTrusted));
}

function matches(expected: string | RegExp, text: string): boolean {
  if (typeof expected === "string") return expected === text;
  // Unanchored, a pattern for github.com/acme would also take github.com/acme-evil.
  return new RegExp(`^(?:${expected.source})$`, expected.flags.replace(/[gmy]/g, "")).test(text);
}
