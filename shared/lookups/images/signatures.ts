import type { Call, Context } from "../../admission/context.ts";
import type { Authority, Evidence, PinnedReference, SignatureQuery } from "../../admission/images.ts";
import type { Lookups } from "../../admission/lookups.ts";
import { BoundedCache } from "../../values/bounded-cache.ts";
import { spend } from "../../values/budget.ts";
import { getOrInsert, unique } from "../../values/collections.ts";
import { HandlerError } from "../../values/errors.ts";
import { deepFreeze } from "../../values/freeze.ts";
import { Cache } from "../cache.ts";
import { findAttachments } from "./attachments.ts";
import { accessKeyOf } from "./authorization.ts";
import { SHA256_DIGEST } from "./client.ts";
import { declaredReference } from "./declared.ts";
import { RegistryError } from "./errors.ts";
import { sessionOf } from "./session.ts";
import type { Examine } from "./sigstore/examine.ts";

/** How long a signature that was deleted from the registry may still count. */
const EVIDENCE_LIFETIME_MS = 3_600_000;

/** Anyone who can push can attach signatures, so checking them is paid for from the review's budget. */
const STEPS_FOR_KEY = 5000;
const STEPS_FOR_CERTIFICATE = 100_000;
const BYTES_A_STEP = 8;

const kept = new WeakMap<Lookups, Cache<{ evidence: Evidence; size: number }>>();

/**
 * The signatures or attestations of a pinned image, sorted into those that an authority vouches for and the rest.
 * The result is frozen, and may be an hour old unless `isFresh` is set.
 *
 * @example
 * const { claims } = await findSignatures(context, `ghcr.io/acme/web@${digest}`, { authority: { key } });
 */
export async function findSignatures(
  context: Context<unknown>,
  image: string,
  query: SignatureQuery,
): Promise<Evidence> {
  const call = context as Call;
  const own = declaredReference(image, call.needs);
  const { digest = "" } = own;
  if (!SHA256_DIGEST.test(digest))
    throw new RegistryError("invalid", "only a SHA-256 digest can be verified");
  if (call.lookups.images) return call.lookups.images.findSignatures({ ...own, digest }, query);

  const { registry, repository } = query.repository ? declaredReference(query.repository, call.needs) : own;
  const reference = { registry, repository, digest };
  const cache = kept.get(call.lookups) ?? new Cache(8 * 1024 * 1024, ({ size }) => size);
  kept.set(call.lookups, cache);
  const checker = checkerOf(query.authority);
  const key = `${accessKeyOf(call, reference)}@${digest} ${checker.id} ${query.predicateType ?? ""}`;
  const known = query.isFresh ? undefined : cache.peek(key);
  if (known) return known.evidence;
  return sessionOf(call).once(key, async () => {
    const gathered = await gather(call, reference, query, checker);
    cache.keep(key, gathered, EVIDENCE_LIFETIME_MS);
    return gathered.evidence;
  });
}

async function gather(
  call: Call,
  reference: PinnedReference,
  { authority, predicateType }: SignatureQuery,
  checker: Checker,
): Promise<{ evidence: Evidence; size: number }> {
  const session = sessionOf(call);
  const { registry, repository, digest } = reference;
  // The library is large, and a new isolate should not set it up for reviews that need no signature.
  const [attachments, { examinerOf }] = await Promise.all([
    session.once(`attachments ${registry}/${repository}@${digest} ${predicateType}`, () =>
      findAttachments(session, reference, predicateType),
    ),
    import("./sigstore/examine.ts"),
  ]);
  try {
    checker.examine ??= examinerOf(authority);
  } catch {
    throw new HandlerError("a key, a certificate or a trusted root of the policy cannot be read");
  }

  const evidence: Evidence = { claims: [], rejections: [] };
  let size = 256;
  for (const found of attachments) {
    if (typeof found === "string") {
      evidence.rejections.push(found);
      continue;
    }
    const steps = authority.key === undefined ? STEPS_FOR_CERTIFICATE : STEPS_FOR_KEY;
    const outcome = checker.examine(found, digest, predicateType);
    call.metered(() => spend((outcome === undefined ? 0 : steps) + found.bytes.length / BYTES_A_STEP));
    if (typeof outcome === "string") evidence.rejections.push(outcome);
    else if (outcome) evidence.claims.push(outcome);
    size += typeof outcome === "object" && outcome.statement ? found.bytes.length : 512;
  }
  return { evidence: deepFreeze(evidence), size };
}

/** An authority, with a short name for the keys of caches. */
interface Checker {
  id: number;
  examine?: Examine;
}

let checkerCount = 0;
const checkersByText = new BoundedCache<Checker>(1000, 4_000_000);
const checkers = new WeakMap<Authority, Checker>();

function checkerOf(authority: Authority): Checker {
  const checker =
    checkers.get(authority) ??
    getOrInsert(checkersByText, JSON.stringify(authority), () => ({ id: ++checkerCount }));
  // It is known by its identity from now on, and so must not change.
  checkers.set(Object.freeze(authority), checker);
  return checker;
}

/**
 * Completes "the image …" for one that is not trusted, given all that was found for it.
 *
 * @example
 * whyUntrusted([{ claims: [], rejections: [] }]); // "is not signed"
 */
export function whyUntrusted(found: readonly Evidence[], predicateType?: string): string {
  const strangers = found
    .flatMap(({ claims }) => claims)
    .map(({ identity }) =>
      identity
        ? `the signer ${identity.subject} of ${identity.issuer} is not trusted`
        : "its annotations are not the required ones",
    );
  const reasons = unique(strangers.length > 0 ? strangers : found.flatMap(({ rejections }) => rejections));
  const detail = reasons.slice(0, 3).join(", and ");
  if (predicateType === undefined) return detail ? `is wrongly signed: ${detail}` : "is not signed";
  return detail
    ? `has a wrongly signed attestation of the type ${predicateType}: ${detail}`
    : `has no attestation of the type ${predicateType}`;
}
