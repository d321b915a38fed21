// ValidatingAdmissionPolicy and MutatingAdmissionPolicy: one handler for each binding.

import * as z from "zod";
import type { CelBody } from "../../../shared/formats/cel/body.ts";
import { groupBy } from "../../../shared/values/collections.ts";
import { valueAt } from "../../../shared/values/json.ts";
import type { Manifest } from "../../base/yaml/objects.ts";
import {
  checkResources,
  matchingOf,
  matchResources,
  modeOf,
  paramKind,
  paramRef,
  policyFields,
  readParameters,
  readPrograms,
  requireWork,
  validationActions,
} from "../common/cel-spec.ts";
import { Expressions } from "../common/expressions.ts";
import { ofKind, Reading, type Library } from "../common/reading.ts";
import { Uses } from "../common/uses.ts";

const GROUP = /^admissionregistration\.k8s\.io\//;
export const POLICY_KINDS = ["MutatingAdmissionPolicy", "ValidatingAdmissionPolicy"];
const policySpec = z.strictObject({ ...policyFields, paramKind: paramKind.optional() });
const mutatingBinding = z.strictObject({
  policyName: z.string(),
  paramRef: paramRef.optional(),
  matchResources: matchResources.optional(),
});
const validatingBinding = mutatingBinding.extend({
  validationActions: validationActions
    .min(1)
    .refine(
      (actions) => !(actions.includes("Deny") && actions.includes("Warn")),
      "Deny and Warn cannot go together",
    ),
});

export function readAdmissionPolicies(library: Library): void {
  for (const kind of POLICY_KINDS) {
    const policies = ofKind(library, GROUP, kind);
    const bindings = groupBy(ofKind(library, GROUP, `${kind}Binding`), ({ value }) =>
      valueAt(value, ["spec", "policyName"]),
    );
    for (const policy of policies)
      readPolicy(new Reading(library, policy), bindings.get(policy.value.metadata.name) ?? []);
    for (const [name, [binding]] of bindings) {
      if (!binding || policies.some(({ value }) => value.metadata.name === name)) continue;
      new Reading(library, binding).report(
        "invalid",
        ["spec", "policyName"],
        `no ${kind} named ${JSON.stringify(name ?? "")} is among the policy files`,
      );
    }
  }
}

function readPolicy(reading: Reading, bindings: readonly Manifest[]): void {
  const { library, name, manifest } = reading;
  const mutates = manifest.value.kind === "MutatingAdmissionPolicy";
  const spec = reading.parse(policySpec, ["spec"]);
  if (!spec) return;
  requireWork(reading, spec, mutates);
  checkResources(reading, ["spec", "matchConstraints"], spec.matchConstraints);
  const expressions = new Expressions("kubernetes");
  const programs = readPrograms(reading, expressions, ["spec"], spec);
  if (bindings.length === 0) reading.report("notice", [], "it has no binding, so it enforces nothing");

  for (const source of bindings) {
    const bindingReading = new Reading(library, source, name);
    const schema = mutates ? mutatingBinding : validatingBinding;
    const binding: Partial<z.output<typeof validatingBinding>> | undefined = bindingReading.parse(schema, [
      "spec",
    ]);
    if (!binding) continue;
    checkResources(bindingReading, ["spec", "matchResources"], binding.matchResources);
    const { rules, match, constraints } = matchingOf(spec.matchConstraints, binding.matchResources);
    const uses = Object.assign(new Uses(), { kinds: [...expressions.uses.kinds] });
    const parameters =
      spec.paramKind &&
      binding.paramRef &&
      readParameters(reading, ["spec", "paramKind"], uses, spec.paramKind, binding.paramRef);
    const body: CelBody = { dialect: "kubernetes", constraints, parameters, ...programs };
    reading.add(
      {
        runner: "cel",
        name: bindings.length > 1 ? `${name}/${source.value.metadata.name}` : name,
        type: mutates ? "mutator" : "validator",
        rules,
        once: mutates && spec.reinvocationPolicy !== "IfNeeded",
        match,
        mode: mutates ? undefined : modeOf(binding.validationActions ?? ["Deny"]),
        failurePolicy: spec.failurePolicy,
        needs: uses.needs,
        body,
      },
      expressions.uses.modules,
    );
  }
}
