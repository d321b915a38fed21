// Kyverno's ClusterPolicy, Policy and their PolicyException. Each rule becomes a handler.

import type { Policy } from "../../../shared/formats/common/policy.ts";
import type { Exception, Filter, KyvernoBody, KyvernoRule } from "../../../shared/formats/kyverno/body.ts";
import { MAX_RULE_NAME_LENGTH } from "../../../shared/formats/kyverno/rule.ts";
import { groupBy, unique } from "../../../shared/values/collections.ts";
import { valueAt, type Path } from "../../../shared/values/json.ts";
import { wildcardMatches } from "../../../shared/values/wildcard.ts";
import type { Manifest } from "../../base/yaml/objects.ts";
import { noteUnknownName } from "../common/notices.ts";
import { fullNameOf, ofKind, Reading, type Library } from "../common/reading.ts";
import { Uses } from "../common/uses.ts";
import { withImageTimeout } from "../images/timeouts.ts";
import { rulesOfPolicy } from "../kyverno-cel/read.ts";
import { filtersOf, narrow, workloadsOf } from "./filters.ts";
import { checkKinds } from "./kind-selectors.ts";
import { readRule } from "./rule.ts";
import { exceptionSchema, policySchema, ruleSchema, VERBATIM, type WrittenPolicy } from "./schema.ts";
import { scanRule } from "./variables.ts";
import { kindConditionsOf, webhookRulesOf, workloadRulesOf } from "./webhook-rules.ts";

const GROUP = /^kyverno\.io\//;
export const POLICY_KINDS = ["ClusterPolicy", "Policy"];
const AUTOGEN_ANNOTATION = "pod-policies.kyverno.io/autogen-controllers";

interface ReadException {
  policyName: string;
  exception: Exception;
  modules: Set<string>;
}

interface ReadRule {
  rule: KyvernoRule;
  reading: Reading;
  uses: Uses;
  path: Path;
}

export function readKyverno(library: Library): void {
  const policies = ofKind(library, GROUP, ...POLICY_KINDS);
  const exceptions = ofKind(library, GROUP, "PolicyException").flatMap((manifest): ReadException[] => {
    const reading = new Reading(library, manifest);
    const uses = new Uses();
    const spec = reading.parse(exceptionSchema, ["spec"]);
    if (!spec) return [];
    scanRule(reading, uses, ["spec"], spec);
    checkKinds(reading, ["spec", "match"], spec.match);
    for (const [index, target] of spec.exceptions.entries())
      checkTarget(reading, ["spec", "exceptions", index], target, policies);
    const common = {
      match: filtersOf(spec.match, library),
      conditions: spec.conditions,
      podSecurity: spec.podSecurity,
    };
    return reading.isSound
      ? spec.exceptions.map(({ policyName, ruleNames }) => ({
          policyName,
          exception: { ...common, ruleNames },
          modules: uses.modules,
        }))
      : [];
  });
  for (const manifest of policies) readPolicy(library, manifest, exceptions);
}

function namespaceOf({ value: { kind, metadata } }: Manifest): string | undefined {
  return kind === "Policy" ? (metadata.namespace ?? "default") : undefined;
}

function checkTarget(
  reading: Reading,
  path: Path,
  { policyName, ruleNames }: { policyName: string; ruleNames: string[] },
  policies: readonly Manifest[],
): void {
  const policy = policies.find((one) => fullNameOf(one.value) === policyName);
  if (!policy)
    return noteUnknownName(
      reading,
      [...path, "policyName"],
      "policy",
      policyName,
      policies.map(({ value }) => fullNameOf(value)),
    );
  const names = [valueAt(policy.value, ["spec", "rules"])]
    .flat()
    .map((rule) => String(valueAt(rule, ["name"])))
    .flatMap((name) => [name, `autogen-${name}`, `autogen-cronjob-${name}`])
    .map((name) => name.slice(0, MAX_RULE_NAME_LENGTH));
  for (const [index, pattern] of ruleNames.entries()) {
    if (!names.some((name) => wildcardMatches(pattern, name)))
      noteUnknownName(reading, [...path, "ruleNames", index], `rule of ${policyName}`, pattern, names);
  }
}

function readPolicy(library: Library, manifest: Manifest, allExceptions: readonly ReadException[]): void {
  const whole = new Reading(library, manifest);
  const { metadata } = manifest.value;
  const policy = whole.parse(policySchema, ["spec"], VERBATIM);
  if (!policy) return;
  if (policy.admission === false)
    return whole.report("notice", ["spec", "admission"], "admission is off for it, so it enforces nothing");
  const namespace = namespaceOf(manifest);
  const name = fullNameOf(manifest.value);
  const exceptions = allExceptions.filter(({ policyName }) => policyName === name);

  const parsed = policy.rules.flatMap((value, index) => {
    const path = ["spec", "rules", index];
    const reading = new Reading(library, manifest, whole.name, (value as { name?: string } | null)?.name);
    const written = reading.parse(ruleSchema, path, VERBATIM);
    return written ? [{ written, reading, path }] : [];
  });
  const workloads = workloadsOf(
    parsed.map(({ written }) => written),
    metadata.annotations?.[AUTOGEN_ANNOTATION],
  );
  const shared = policy.applyRules === "One" ? new Uses() : undefined;
  const rules = parsed.flatMap(({ written, reading, path }): ReadRule[] => {
    const uses = shared ?? new Uses();
    for (const name of exceptions.flatMap(({ modules }) => [...modules])) uses.modules.add(name);
    const halves = readRule(written, {
      reading,
      uses,
      path,
      policy,
      workloads,
      exceptions: exceptions.map(({ exception }) => exception),
    });
    return reading.isSound ? halves.map((rule) => ({ rule, reading, uses, path })) : [];
  });
  const groups = shared
    ? groupBy(
        rules,
        ({ rule }) => `${rule.mutate === undefined} ${(rule.validate ?? rule.mutate)?.images === undefined}`,
      ).values()
    : rules.map((rule) => [rule]);
  for (const group of groups) addHandlers(group, policy, name, namespace);
}

function addHandlers(
  group: readonly ReadRule[],
  policy: WrittenPolicy,
  policyName: string,
  namespace: string | undefined,
): void {
  const [{ rule: first, reading, uses, path }] = group as [ReadRule];
  const rules = group.map(({ rule }) => rule);
  const match = rules.length === 1 ? narrow(first) : {};
  const filters = rules.flatMap<Filter>(({ match: own, exclude, exceptions = [], modes = [] }) => [
    ...[own, exclude, ...exceptions.map((exception) => exception.match)].flatMap((one) => one?.filters ?? []),
    ...modes.map(({ where }) => where),
  ]);
  if (filters.some(({ namespaceSelector, isPreselected }) => namespaceSelector && !isPreselected))
    uses.kinds.push({ kind: "Namespace" });

  const webhookRules = rules.flatMap((rule) => webhookRulesOf(rule, reading.library.kinds));
  const mutates = first.mutate !== undefined;
  const {
    failurePolicy = policy.failurePolicy,
    timeoutSeconds = policy.webhookTimeoutSeconds ?? uses.timeoutSeconds,
    matchConditions = [],
  } = policy.webhookConfiguration ?? {};
  const conditions = [...matchConditions, ...kindConditionsOf(rules)];
  const modes = unique(rules.flatMap((rule) => rule.modes?.map(({ mode }) => mode) ?? [undefined]));
  const origin = { policy: reading.name, rule: rules.length === 1 ? first.name : undefined };
  for (const mode of modes) {
    const body: KyvernoBody = { namespace, mode, rules };
    const handler: Policy = {
      runner: "kyverno",
      name: `${policyName}/${first.name}${modes.length > 1 ? `:${mode}` : ""}`,
      type: mutates ? "mutator" : "validator",
      ...rulesOfPolicy(mutates, namespace, webhookRules, rules.flatMap(workloadRulesOf)),
      match: {
        ...match,
        ...(namespace !== undefined && { namespaces: [namespace] }),
        conditions: conditions.length > 0 ? conditions : undefined,
      },
      mode,
      // What was not pinned is refused by the rule's other half, if the policy refuses anything.
      failurePolicy: first.mutate?.images ? "Ignore" : failurePolicy,
      ...(first.mutate?.images && { runsLast: true }),
      timeoutSeconds,
      needs: uses.needs,
      body,
    };
    reading.add(
      (first.validate ?? first.mutate)?.images ? withImageTimeout(handler, reading) : handler,
      uses.modules,
      { origin, isServed: group.every((one) => one.reading.isServed) },
      path,
    );
  }
}
