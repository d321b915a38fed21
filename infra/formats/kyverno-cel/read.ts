// Kyverno's ValidatingPolicy, MutatingPolicy and ImageValidatingPolicy, their namespaced forms, and their PolicyException.

import * as z from "zod";
import type { CelBody, Exception } from "../../../shared/formats/cel/body.ts";
import { imageExtension } from "../../../shared/formats/cel/image-policy.ts";
import { type Policy } from "../../../shared/formats/common/policy.ts";
import { resolveKind } from "../../../shared/kubernetes/kinds.ts";
import { WORKLOAD_KINDS } from "../../../shared/kubernetes/pods.ts";
import { covers, coversResource, ruleFor, type Rule } from "../../../shared/kubernetes/rules.ts";
import type { Manifest } from "../../base/yaml/objects.ts";
import {
  checkResources,
  matchingOf,
  modeOf,
  namedExpressions,
  policyFields,
  readPrograms,
  requireWork,
  validationActions,
  type Matching,
} from "../common/cel-spec.ts";
import { CEL_MODULES, Expressions } from "../common/expressions.ts";
import { noteUnknownName } from "../common/notices.ts";
import { ofKind, Reading, type Library } from "../common/reading.ts";
import { Uses } from "../common/uses.ts";
import { withImageTimeout } from "../images/timeouts.ts";
import { imageFields, readImageBody } from "./image-policy.ts";

const GROUP = /^policies\.kyverno\.io\//;
export const POLICY_KINDS = ["MutatingPolicy", "ValidatingPolicy", "ImageValidatingPolicy"].flatMap(
  (kind) => [kind, `Namespaced${kind}`],
);
const toggle = z.strictObject({ enabled: z.boolean().optional() }).optional();

const policySpec = z.strictObject({
  ...policyFields,
  validationActions: validationActions.optional(),
  webhookConfiguration: z.strictObject({ timeoutSeconds: z.int().min(1).max(30).optional() }).optional(),
  autogen: z
    .strictObject({
      podControllers: z.strictObject({ controllers: z.array(z.string()).optional() }).optional(),
      validatingAdmissionPolicy: toggle,
      mutatingAdmissionPolicy: toggle,
    })
    .optional(),
  evaluation: z
    .strictObject({
      mode: z.string().optional(),
      admission: toggle,
      background: toggle,
      mutateExisting: toggle,
      skipBackgroundRequests: z.boolean().optional(),
    })
    .optional(),
  targetMatchConstraints: z.unknown().optional(),
  targetMatchConditions: z.unknown().optional(),
});

const imagePolicySpec = policySpec.extend(imageFields.shape);

const exceptionSpec = z.strictObject({
  policyRefs: z.array(z.strictObject({ name: z.string(), kind: z.string() })).min(1),
  matchConditions: namedExpressions,
  images: z.array(z.string()).optional(),
  allowedValues: z.array(z.string()).optional(),
  reportResult: z.string().optional(),
  expiresAt: z.iso.datetime({ offset: true }).optional(),
  properties: z.record(z.string(), z.string()).optional(),
});

interface ExceptionReading {
  reading: Reading;
  spec: z.output<typeof exceptionSpec>;
}

export function readKyvernoCel(library: Library): void {
  const exceptions = ofKind(library, GROUP, "PolicyException").flatMap((manifest) => {
    const reading = new Reading(library, manifest);
    const spec = reading.parse(exceptionSpec, ["spec"]);
    return spec ? [{ reading, spec }] : [];
  });
  const policies = ofKind(library, GROUP, ...POLICY_KINDS);
  for (const manifest of policies) {
    const own = exceptions.filter((exception) => policiesOf(exception, policies).includes(manifest));
    readPolicy(new Reading(library, manifest), own);
  }
  for (const { reading, spec } of exceptions) {
    for (const [index, { name, kind }] of spec.policyRefs.entries()) {
      const names = ofKind(library, GROUP, kind).map(({ value }) => value.metadata.name ?? "");
      if (!names.includes(name)) noteUnknownName(reading, ["spec", "policyRefs", index], kind, name, names);
    }
  }
}

/** A reference has no namespace. Of several tenants' policies with one name, it means the exception's own. */
function policiesOf({ reading, spec }: ExceptionReading, policies: readonly Manifest[]): Manifest[] {
  const { namespace } = reading.manifest.value.metadata;
  return spec.policyRefs.flatMap(({ name, kind }) => {
    const named = policies.filter(({ value }) => value.kind === kind && value.metadata.name === name);
    const own = named.filter(({ value }) => value.metadata.namespace === namespace);
    return own.length > 0 ? own : named;
  });
}

function readPolicy(reading: Reading, exceptions: readonly ExceptionReading[]): void {
  const { name, manifest } = reading;
  const { kind, metadata } = manifest.value;
  const mutates = kind.endsWith("MutatingPolicy");
  const verifies = kind.endsWith("ImageValidatingPolicy");
  const spec: z.output<typeof imagePolicySpec> | undefined = reading.parse(
    verifies ? imagePolicySpec : policySpec,
    ["spec"],
  );
  if (!spec) return;

  const { mode = "Kubernetes", admission, mutateExisting } = spec.evaluation ?? {};
  if (mode !== "Kubernetes")
    return reading.report(
      "unsupported",
      ["spec", "evaluation", "mode"],
      `the mode ${mode} is not supported: it is not admission`,
    );
  if (mutateExisting?.enabled || spec.targetMatchConstraints) {
    const path = spec.targetMatchConstraints
      ? ["spec", "targetMatchConstraints"]
      : ["spec", "evaluation", "mutateExisting"];
    reading.report("unsupported", path, "changing existing objects is not supported");
  }
  if (admission?.enabled === false)
    return reading.report(
      "notice",
      ["spec", "evaluation", "admission"],
      "admission is off for it, so it enforces nothing",
    );
  requireWork(reading, spec, mutates);
  checkResources(reading, ["spec", "matchConstraints"], spec.matchConstraints);

  const uses = new Uses();
  const expressions = new Expressions("kyverno", uses, verifies ? imageExtension(CEL_MODULES) : undefined);
  const matching = matchingOf(spec.matchConstraints);
  const workloads = autogenRules(matching, spec.autogen?.podControllers?.controllers);
  const namespace = kind.startsWith("Namespaced") ? (metadata.namespace ?? "default") : undefined;
  const body: CelBody = {
    dialect: "kyverno",
    namespace,
    constraints: matching.constraints,
    autogen: workloads.length > 0,
    exceptions: exceptions.map((exception) => readException(exception, uses)),
    ...readPrograms(reading, expressions, ["spec"], spec),
  };

  if (verifies)
    body.images = {
      ...readImageBody(reading, expressions, spec, body),
      objectSelector: matching.match.objectSelector,
    };

  if (namespace !== undefined) requireListedHosts(reading, uses);
  const rules = verifies ? withDebugging(matching, body) : matching.rules;
  const policy: Policy = {
    runner: verifies ? "imagePolicy" : "cel",
    name: namespace === undefined ? name : `${namespace}/${name}`,
    type: mutates ? "mutator" : "validator",
    ...rulesOfPolicy(mutates, namespace, rules, workloads),
    once: mutates && spec.reinvocationPolicy !== "IfNeeded",
    match: { ...matching.match, namespaces: namespace === undefined ? undefined : [namespace] },
    mode: mutates ? undefined : modeOf(spec.validationActions?.length ? spec.validationActions : ["Deny"]),
    failurePolicy: spec.failurePolicy,
    timeoutSeconds: spec.webhookConfiguration?.timeoutSeconds ?? uses.timeoutSeconds,
    needs: uses.needs,
    body,
  };
  reading.add(verifies ? withImageTimeout(policy, reading) : policy, uses.modules);
  if (!verifies || spec.validationConfigurations?.mutateDigest === false) return;
  // What was not pinned is refused by the other half, if the policy refuses anything.
  const pinning = { type: "mutator", mode: undefined, failurePolicy: "Ignore", runsLast: true } as const;
  const mutator = { ...policy, ...pinning, ...rulesOfPolicy(true, namespace, rules, workloads) };
  reading.add(withImageTimeout(mutator, reading), uses.modules);
}

/** `kubectl debug` adds an image to a pod, and a rule for `pods` does not see that. */
function withDebugging({ rules }: Matching, { constraints = [] }: CelBody): Rule[] {
  const extended = <T extends Rule>(list: T[]): T[] => [
    ...list,
    ...list
      .filter(({ apiGroups, resources }) => covers(apiGroups, "") && coversResource(resources, "pods"))
      .map((rule) => ({ ...rule, ...ruleFor(resolveKind("Pod/ephemeralcontainers"), ["UPDATE"]) })),
  ];
  for (const constraint of constraints) {
    constraint.resourceRules &&= extended(constraint.resourceRules);
    constraint.excludeResourceRules &&= extended(constraint.excludeResourceRules);
  }
  return extended(rules);
}

/** Kyverno keeps `http` from a tenant's policy unless the operator allows it. */
function requireListedHosts(reading: Reading, { hosts, registries }: Uses): void {
  if ([...registries].some((registry) => !reading.needs.registries?.includes(registry)))
    reading.report(
      "unserved",
      ["spec"],
      `a namespaced policy may call only registries that the config lists, as { path, needs: { registries: ${JSON.stringify([...registries])} } }`,
    );
  if (hosts.size === 0 || [...hosts].every((host) => reading.needs.hosts?.includes(host))) return;
  reading.report(
    "unserved",
    ["spec"],
    `a namespaced policy may call only hosts that the config lists, as { path, needs: { hosts: ${JSON.stringify([...hosts])} } }`,
  );
}

/** A mutator's copies for `workloads` fail as its pod rule does. A namespaced policy sees no cluster-scoped object. */
export function rulesOfPolicy(
  mutates: boolean,
  namespace: string | undefined,
  named: Rule[],
  workloads: Rule[],
): Pick<Policy, "rules" | "podRules"> {
  const rules =
    namespace === undefined
      ? named
      : named
          .filter(({ scope }) => scope !== "Cluster")
          .map((rule): Rule => ({ ...rule, scope: "Namespaced" }));
  return mutates ? { rules, podRules: workloads } : { rules: [...rules, ...workloads] };
}

/** Kyverno extends a policy to workloads only when it is about all pods and nothing else. */
function autogenRules(
  { rules, match, constraints }: Matching,
  controllers: readonly string[] | undefined,
): Rule[] {
  const [rule, ...others] = rules;
  const isOnlyPods =
    rule && others.length === 0 && [rule.apiGroups, rule.apiVersions, rule.resources].join() === ",v1,pods";
  const isNarrowed =
    match.objectSelector !== undefined ||
    constraints.some(
      ({ exact, excludeResourceRules, resourceRules }) =>
        !exact || excludeResourceRules?.length || resourceRules?.[0]?.resourceNames?.length,
    );
  if (!isOnlyPods || isNarrowed) return [];
  // Those constraints name pods, and would turn the workloads away.
  constraints.length = 0;
  return WORKLOAD_KINDS.map(resolveKind)
    .filter(
      ({ kind, resource }) => kind !== "ReplicationController" && (controllers?.includes(resource) ?? true),
    )
    .map((kind) => ({ ...ruleFor(kind, []), operations: rule.operations }));
}

function readException({ reading, spec }: ExceptionReading, uses: Uses): Exception {
  const expressions = new Expressions("kyverno", uses);
  const { matchConditions = [], images = [], allowedValues = [], expiresAt } = spec;
  return {
    conditions: matchConditions.map(({ expression }, index) =>
      expressions.read(reading, ["spec", "matchConditions", index, "expression"], expression),
    ),
    images,
    allowedValues,
    expiresAt: expiresAt === undefined ? undefined : Date.parse(expiresAt),
  };
}
