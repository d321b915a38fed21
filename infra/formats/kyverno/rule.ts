// One rule of a ClusterPolicy.

import type { Mode } from "../../../shared/admission/handler.ts";
import type { Edit, Exception, KyvernoRule, Validation } from "../../../shared/formats/kyverno/body.ts";
import { ROLE_FACTS } from "../../../shared/formats/kyverno/roles.ts";
import type { Path } from "../../../shared/values/json.ts";
import { readParameters, readPrograms } from "../common/cel-spec.ts";
import { Expressions } from "../common/expressions.ts";
import type { Reading } from "../common/reading.ts";
import { type Uses } from "../common/uses.ts";
import { prepareCheck, prepareEdit } from "./documents.ts";
import { filtersOf, isAboutPods } from "./filters.ts";
import { checkKinds } from "./kind-selectors.ts";
import type { WrittenPolicy, WrittenRule } from "./schema.ts";
import { scanRule } from "./variables.ts";
import { readImageRule } from "./verify-images.ts";

type WrittenValidation = NonNullable<WrittenRule["validate"]>;

/** Where a rule stands in its policy. */
interface RuleSource {
  reading: Reading;
  uses: Uses;
  path: Path;
  policy: WrittenPolicy;
  workloads: string[];
  exceptions: Exception[];
}

function unsupportedIn(rule: WrittenRule): [unknown, Path, string][] {
  const { generate, verifyImages, imageExtractors, mutate, validate } = rule;
  return [
    [generate, ["generate"], "generating resources"],
    [!verifyImages && imageExtractors, ["imageExtractors"], "imageExtractors without verifyImages"],
    [mutate?.targets, ["mutate", "targets"], "changing existing objects"],
    [validate?.manifests, ["validate", "manifests"], "verifying manifest signatures"],
    [validate?.assert, ["validate", "assert"], "an assertion tree"],
  ];
}

/** A rule that verifies images and pins them is a validator and a mutator. */
export function readRule(written: WrittenRule, source: RuleSource): KyvernoRule[] {
  const { reading, uses, path, workloads, exceptions } = source;
  const { name, context, preconditions, validate, mutate, verifyImages } = written;
  for (const [used, at, feature] of unsupportedIn(written))
    if (used) reading.report("unsupported", [...path, ...at], `${feature} is not supported`);
  if (!reading.isSound) return [];
  if ([validate, mutate, verifyImages].filter(Boolean).length !== 1)
    reading.report("invalid", path, "a rule needs one of validate, mutate and verifyImages");
  const { images, failureAction } = (verifyImages ? readImageRule(source) : undefined) ?? {};
  scanRule(reading, uses, path, written);

  checkKinds(reading, [...path, "match"], written.match);
  checkKinds(reading, [...path, "exclude"], written.exclude);
  const match = filtersOf(written.match, reading.library);
  const hasKinds = match.filters.map((filter) => filter.kinds !== undefined);
  if (!hasKinds.includes(true) || (match.needs === "any" && hasKinds.includes(false)))
    reading.report("invalid", [...path, "match"], "match must name kinds");
  const autogen = isAboutPods(written) && workloads.length > 0 ? workloads : undefined;
  const rule: KyvernoRule = {
    name,
    match,
    exclude: written.exclude && filtersOf(written.exclude, reading.library),
    autogen,
    context,
    preconditions,
    exceptions,
    modes: mutate ? undefined : modesOf(validate ?? { failureAction }, source.policy),
    validate: images ? { images } : validate && readValidation(validate, written, source),
    mutate: mutate && prepareEdit<Edit>(reading, [...path, "mutate"], mutate),
  };

  const text = JSON.stringify(rule);
  if (text.includes('"patchStrategicMerge"')) uses.modules.add("shapes");
  rule.readsRoles = /request\.(?:roles|clusterRoles)/.test(text);
  const filters = [match, rule.exclude, ...exceptions.map((exception) => exception.match)].flatMap(
    (one) => one?.filters ?? [],
  );
  if (rule.readsRoles || filters.some(({ roles, clusterRoles }) => roles ?? clusterRoles))
    uses.kinds.push(...ROLE_FACTS);
  if (!images?.checks.some(({ pins }) => pins)) return [rule];
  const checks = images.checks.map((check) => ({
    ...check,
    attestors: [],
    attestations: [],
    validate: undefined,
  }));
  return [
    rule,
    { ...rule, modes: undefined, validate: undefined, mutate: { images: { ...images, checks } } },
  ];
}

/** In order: the rule's overrides, its action, the policy's overrides, and the policy's action. */
function modesOf(
  { failureAction, failureActionOverrides = [] }: WrittenValidation,
  policy: WrittenPolicy,
): KyvernoRule["modes"] {
  const lenient: Mode = policy.emitWarning ? "warn" : "audit";
  const modeOf = (action = "Audit"): Mode => (action.toLowerCase() === "enforce" ? "deny" : lenient);
  const inherited = failureAction ? [] : (policy.validationFailureActionOverrides ?? []);
  const overrides = [...failureActionOverrides, ...inherited];
  return [
    ...overrides.map(({ action, ...where }) => ({ mode: modeOf(action), where })),
    { mode: modeOf(failureAction ?? policy.validationFailureAction), where: {} },
  ];
}

function readValidation(validate: WrittenValidation, written: WrittenRule, source: RuleSource): Validation {
  const { reading, uses, path } = source;
  const { cel, failureAction: _, failureActionOverrides: __, ...validation } = validate;
  const { message, podSecurity, allowExistingViolations } = validation;
  if (!cel) {
    if (!podSecurity) return prepareCheck(reading, [...path, "validate"], validation);
    uses.modules.add("podSecurityStandard");
    return validation;
  }

  const { expressions = [], paramKind, paramRef } = cel;
  const base = [...path, "validate", "cel"];
  uses.modules.add("cel");
  const parameters =
    paramKind && paramRef && readParameters(reading, [...base, "paramKind"], uses, paramKind, paramRef);
  const spec = {
    ...cel,
    matchConditions: written.celPreconditions ?? [],
    validations: expressions.map((one) => ({ message, ...one })),
  };
  const programs = readPrograms(reading, new Expressions("kubernetes", uses), base, spec, {
    conditions: [...path, "celPreconditions"],
    validations: [...base, "expressions"],
  });
  return { cel: { dialect: "kubernetes", parameters, ...programs }, allowExistingViolations };
}
