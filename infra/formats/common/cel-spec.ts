// The fields that Kubernetes' admission policies and Kyverno's CEL policies share.

import * as z from "zod";
import type { Match, Mode } from "../../../shared/admission/handler.ts";
import type {
  CelBody,
  Constraints,
  NamedRule,
  Parameters,
  Program,
} from "../../../shared/formats/cel/body.ts";
import type { Rule } from "../../../shared/kubernetes/rules.ts";
import { requirementsOf, selectorMatches, selectsEverything } from "../../../shared/kubernetes/selectors.ts";
import { METADATA } from "../../../shared/kubernetes/shapes.ts";
import type { Path } from "../../../shared/values/json.ts";
import type { OpenApiSchema } from "../../kube/openapi.ts";
import { intersectRules } from "../../kube/rules.ts";
import { ruleSchema, selectorSchema } from "../../kube/schemas.ts";
import { ShapeReader } from "../../kube/shapes.ts";
import type { Expressions } from "./expressions.ts";
import { objectsOf, type Library, type Reading } from "./reading.ts";
import type { Uses } from "./uses.ts";

const namedRule = ruleSchema.extend({ resourceNames: z.array(z.string()).optional() });

export const matchResources = z.strictObject({
  namespaceSelector: selectorSchema.optional(),
  objectSelector: selectorSchema.optional(),
  resourceRules: z.array(namedRule).optional(),
  excludeResourceRules: z.array(namedRule).optional(),
  matchPolicy: z.enum(["Exact", "Equivalent"]).optional(),
});

const expression = z.string().min(1);
export const namedExpressions = z.array(z.strictObject({ name: z.string().min(1), expression })).optional();
export const validationActions = z.array(z.enum(["Deny", "Warn", "Audit"]));
export const paramKind = z.strictObject({ apiVersion: z.string().min(1), kind: z.string().min(1) });
export const paramRef = z
  .strictObject({
    name: z.string().optional(),
    namespace: z.string().optional(),
    selector: selectorSchema.optional(),
    parameterNotFoundAction: z.enum(["Allow", "Deny"]).optional(),
  })
  .refine(({ name, selector }) => Boolean(name) !== Boolean(selector), "give either name or selector");

export const validationFields = {
  variables: namedExpressions,
  validations: z
    .array(
      z.strictObject({
        expression,
        message: z.string().optional(),
        messageExpression: z.string().optional(),
        reason: z.string().optional(),
      }),
    )
    .optional(),
  auditAnnotations: z
    .array(z.strictObject({ key: z.string().min(1), valueExpression: expression }))
    .optional(),
};

export const policyFields = {
  ...validationFields,
  matchConstraints: matchResources.extend({ resourceRules: z.array(namedRule).min(1) }),
  matchConditions: namedExpressions,
  failurePolicy: z.enum(["Ignore", "Fail"]).optional(),
  mutations: z
    .array(
      z.discriminatedUnion("patchType", [
        z.strictObject({ patchType: z.literal("JSONPatch"), jsonPatch: z.strictObject({ expression }) }),
        z.strictObject({
          patchType: z.literal("ApplyConfiguration"),
          applyConfiguration: z.strictObject({ expression }),
        }),
      ]),
    )
    .optional(),
  reinvocationPolicy: z.enum(["Never", "IfNeeded"]).optional(),
};

type Spec = Partial<z.output<z.ZodObject<typeof policyFields>>>;
type Programs = Pick<
  CelBody,
  "variables" | "conditions" | "validations" | "annotations" | "mutations" | "shapes"
>;

/** `paths` says where a format keeps its conditions and its validations, if not in the usual fields. */
export function readPrograms(
  reading: Reading,
  expressions: Expressions,
  path: Path,
  spec: Spec,
  paths: Record<"conditions" | "validations", Path> = {
    conditions: [...path, "matchConditions"],
    validations: [...path, "validations"],
  },
): Programs {
  const read = (text: string, list: Path, ...steps: Path): Program =>
    expressions.read(reading, [...list, ...steps], text);
  return {
    variables: expressions.variables(reading, [...path, "variables"], spec.variables),
    conditions: spec.matchConditions?.map((condition, index) =>
      read(condition.expression, paths.conditions, index, "expression"),
    ),
    validations: spec.validations?.map(({ expression: text, message, messageExpression }, index) => ({
      expression: read(text, paths.validations, index, "expression"),
      message,
      messageExpression: messageExpression
        ? read(messageExpression, paths.validations, index, "messageExpression")
        : undefined,
    })),
    annotations: spec.auditAnnotations?.map(({ key, valueExpression }, index) => ({
      key,
      expression: read(valueExpression, path, "auditAnnotations", index, "valueExpression"),
    })),
    mutations: spec.mutations?.map((mutation, index) => {
      const isPatch = mutation.patchType === "JSONPatch";
      const field = isPatch ? "jsonPatch" : "applyConfiguration";
      const text = (isPatch ? mutation.jsonPatch : mutation.applyConfiguration).expression;
      return {
        type: mutation.patchType,
        expression: read(text, path, "mutations", index, field, "expression"),
      };
    }),
    shapes: spec.mutations && customShapes(reading.library),
  };
}

/** A validating policy must not hold mutations, nor the reverse: they would be ignored. */
export function requireWork(reading: Reading, spec: Spec, mutates: boolean): void {
  const wanted = mutates ? "mutations" : "validations";
  const stray = mutates ? "validations" : "mutations";
  if (spec[stray]) reading.report("invalid", ["spec", stray], `spec.${stray}: unknown key`);
  if (!spec[wanted]?.length && (mutates || !spec.auditAnnotations?.length))
    reading.report("invalid", ["spec"], `spec.${wanted}: is required`);
}

/** Kubernetes takes a rule with a misspelt resource, and then matches nothing with it. */
export function checkResources(
  reading: Reading,
  path: Path,
  { resourceRules = [] }: z.output<typeof matchResources> = {},
): void {
  const { kinds } = reading.library;
  for (const [index, { apiGroups, resources }] of resourceRules.entries()) {
    for (const [position, text] of resources.entries()) {
      const here = [...path, "resourceRules", index, "resources", position];
      const [resource = ""] = text.split("/");
      const mistake = kinds.nearMissOfResource(resource, apiGroups);
      const home = kinds.known.find((one) => one.resource === resource)?.group;
      const mayHoldIt = (group: string): boolean => group === home || group === "*" || group.includes(".");
      if (mistake !== undefined) reading.report("invalid", here, mistake);
      else if (home !== undefined && !apiGroups.some(mayHoldIt))
        reading.report("notice", here, `it is not enforced for ${resource}, whose API group is "${home}"`);
    }
  }
}

interface CrdSpec {
  group: string;
  names?: { kind: string };
  versions?: { name: string; schema?: { openAPIV3Schema?: OpenApiSchema } }[];
}

function customShapes(library: Library): CelBody["shapes"] {
  const shapes: CelBody["shapes"] = {};
  for (const { kind, spec } of objectsOf(library)) {
    if (kind !== "CustomResourceDefinition" || !spec) continue;
    const { group, names, versions } = spec as CrdSpec;
    for (const { name, schema } of versions ?? []) {
      const fields = new ShapeReader().shapeOf(schema?.openAPIV3Schema ?? {})?.fields as object | undefined;
      shapes[`${group}/${name} ${names?.kind}`] = { fields: { ...fields, metadata: METADATA } };
    }
  }
  return Object.keys(shapes).length === 0 ? undefined : shapes;
}

export function modeOf(actions: readonly string[]): Mode {
  if (actions.includes("Deny")) return "deny";
  return actions.includes("Warn") ? "warn" : "audit";
}

export interface Matching {
  rules: Rule[];
  match: Omit<Match, "kinds">;
  constraints: Constraints[];
}

/** Splits what a policy and its binding match into what the webhook can say, and what the function checks. */
export function matchingOf(
  policy: z.output<typeof matchResources>,
  binding: z.output<typeof matchResources> = {},
): Matching {
  const plain = (rules: NamedRule[] = []): Rule[] =>
    rules.map((named) => {
      const { resourceNames: _, ...rule } = named;
      return rule;
    });
  const both = [policy, binding];
  const requirements = both.flatMap(({ namespaceSelector }) => requirementsOf(namespaceSelector));
  const [objectSelector, secondSelector] = both.flatMap((one) =>
    one.objectSelector && !selectsEverything(one.objectSelector) ? [one.objectSelector] : [],
  );
  const constraints = both.flatMap(({ resourceRules, excludeResourceRules, matchPolicy }): Constraints[] => {
    const exact = matchPolicy === "Exact";
    const isBeyondRules =
      exact ||
      excludeResourceRules?.length ||
      resourceRules?.some(({ resourceNames }) => resourceNames?.length);
    return isBeyondRules
      ? [{ resourceRules: resourceRules?.length ? resourceRules : undefined, excludeResourceRules, exact }]
      : [];
  });
  return {
    rules: binding.resourceRules?.length
      ? intersectRules(plain(policy.resourceRules), plain(binding.resourceRules))
      : plain(policy.resourceRules),
    match: {
      namespaceSelector: requirements.length > 0 ? { matchExpressions: requirements } : undefined,
      objectSelector,
    },
    constraints: [...constraints, ...(secondSelector ? [{ objectSelector: secondSelector }] : [])],
  };
}

/** Params among the policy files are built in. Where those hold none that the reference names, they come from the facts. */
export function readParameters(
  reading: Reading,
  path: Path,
  uses: Uses,
  type: z.output<typeof paramKind>,
  reference: z.output<typeof paramRef>,
): Parameters {
  const { library } = reading;
  const { name, namespace, selector, parameterNotFoundAction = "Deny" } = reference;
  const objects = objectsOf(library).filter(
    ({ apiVersion, kind, metadata }) =>
      apiVersion === type.apiVersion &&
      kind === type.kind &&
      (name ? metadata.name === name : selectorMatches(selector, metadata.labels)) &&
      (!namespace || (metadata.namespace ?? namespace) === namespace),
  );
  const isNamespaced = Boolean(namespace) || objects.some(({ metadata }) => metadata.namespace);
  const kind =
    objects.length === 0
      ? reading.describedKind(path, type.apiVersion, type.kind)
      : library.kinds.byKind(type.apiVersion, type.kind, isNamespaced);
  if (objects.length === 0) uses.kinds.push({ kind, names: name ? [name] : undefined });
  return {
    kind,
    name: name || undefined,
    namespace,
    selector,
    required: parameterNotFoundAction === "Deny",
    objects: objects.length > 0 ? objects : undefined,
  };
}
