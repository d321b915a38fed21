import { configure, formatPath, isFromWorkloadController, own } from "postern";
import type { Labels, OptionsSchema, Validator, ValidatorSettings, Violation } from "postern";
import { inspectOperations, refuseSubresources } from "../support/match.ts";
import { labelKey } from "../support/schemas.ts";
import { builtInValidator } from "../support/validator.ts";

/** `true` for any value that is not empty, a list of the allowed values, or a pattern for the whole value. */
type Allowed = true | readonly string[] | RegExp;
type Required = readonly string[] | Readonly<Record<string, Allowed>>;

export interface RequiredMetadataOptions extends ValidatorSettings {
  labels?: Required;
  annotations?: Required;
}

interface Rule {
  key: string;
  accepts: (value: string) => boolean;
  wanted: string;
}

/**
 * Requires labels and annotations, on Pods unless `match.kinds` says otherwise.
 *
 * @example
 * requiredMetadata({ labels: { team: true, tier: ["web", "batch"] }, match: { kinds: ["Namespace"] } })
 */
export function requiredMetadata(options: RequiredMetadataOptions): Validator {
  const labels = rulesOf(options.labels);
  const annotations = rulesOf(options.annotations);
  const handler = builtInValidator({
    name: "required-metadata",
    match: { kinds: ["Pod"] },
    validate({ metadata }, context) {
      // A rollout ends only when its controller has scaled down the ReplicaSet that predates the rule.
      const spared = isFromWorkloadController(context.request) ? context.oldObject?.metadata : undefined;
      return [
        ...breaches(labels, "label", metadata.labels, spared && { ...spared.labels }),
        ...breaches(annotations, "annotation", metadata.annotations, spared && { ...spared.annotations }),
      ];
    },
  });
  const schema: OptionsSchema = (z) => {
    const allowed = z.union([z.literal(true), z.array(z.string()).min(1), z.instanceof(RegExp)]);
    const required = z.union(
      [z.array(labelKey(z)), z.record(labelKey(z), allowed)],
      "must be a list of valid keys, or a map from each to true, its values or a RegExp",
    );
    return z
      .strictObject({ labels: required.optional(), annotations: required.optional() })
      .refine(() => labels.length + annotations.length > 0, "name at least one label or annotation");
  };
  return configure(handler, options, schema, (match, build) => {
    refuseSubresources(match, build);
    inspectOperations(match, build);
  });
}

function rulesOf(required: Required = []): Rule[] {
  const entries = Array.isArray(required)
    ? required.map((key: string) => [key, true] as const)
    : Object.entries(required);
  return entries.map(([key, allowed]: readonly [string, Allowed]): Rule => {
    if (Array.isArray(allowed))
      return { key, accepts: (value) => allowed.includes(value), wanted: `one of ${allowed.join(", ")}` };
    if (!(allowed instanceof RegExp)) return { key, accepts: (value) => value !== "", wanted: "a value" };
    const whole = new RegExp(`^(?:${allowed.source})$`, allowed.flags.replace(/[gmy]/g, ""));
    return { key, accepts: (value) => whole.test(value), wanted: `a value that matches ${allowed}` };
  });
}

/** A key is not reported while it is as it is in `spared`. */
function breaches(
  rules: readonly Rule[],
  noun: string,
  values: Labels | undefined,
  spared: Labels | undefined,
): Violation[] {
  const violations: Violation[] = [];
  for (const { key, accepts, wanted } of rules) {
    const value = own(values, key);
    if (value !== undefined && accepts(value)) continue;
    if (spared && own(spared, key) === value) continue;
    const problem = value === undefined ? "is missing; add it with" : `is "${value}"; set it to`;
    violations.push({
      message: `the ${noun} ${key} ${problem} ${wanted}`,
      path: formatPath(["metadata", `${noun}s`, key]),
    });
  }
  return violations;
}
