import type { Claim, DeepReadonly } from "postern";

/** What zod, Valibot and other Standard Schema libraries have in common. */
interface Schema<Output> {
  "~standard": { validate(value: unknown): Parsed<Output> | Promise<Parsed<Output>> };
}

type Parsed<Output> = { value: Output; issues?: undefined } | { issues: readonly { message: string }[] };

export interface AttestationRule<Predicate = unknown> {
  /** Such as `https://slsa.dev/provenance/v1`. */
  predicateType: string;
  /** The predicate must fit this, and `check` is given the result. */
  schema?: Schema<Predicate>;
  /** Only `true` passes. A string says what is wrong. */
  check?(predicate: DeepReadonly<Predicate>): boolean | string;
}

/**
 * An entry for the `attestations` of `verifyImages`, whose `check` takes its type from its `schema`.
 *
 * @example
 * attestation({
 *   predicateType: "https://example.com/scan/v1",
 *   schema: z.object({ critical: z.number() }),
 *   check: ({ critical }) => critical === 0 || `it has ${critical} critical findings`,
 * })
 */
export function attestation<Predicate>(rule: AttestationRule<Predicate>): AttestationRule {
  return rule as AttestationRule;
}

/** Undefined if one of the attestations passes. Otherwise it says what is wrong with the last. */
export async function objectionTo(
  claims: readonly Claim[],
  rule: AttestationRule,
): Promise<string | undefined> {
  let objection: string | undefined;
  for (const { statement } of claims) {
    const predicate = statement?.predicate;
    const parsed = (await rule.schema?.["~standard"].validate(predicate)) ?? { value: predicate };
    const verdict = parsed.issues
      ? `it does not fit the schema: ${parsed.issues[0]?.message}`
      : !rule.check || rule.check(parsed.value);
    if (verdict === true) return undefined;
    objection = typeof verdict === "string" && verdict !== "" ? verdict : "it does not pass the check";
  }
  return objection;
}
