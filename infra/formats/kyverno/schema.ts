// The shape of a ClusterPolicy. It is strict: a misspelled key would leave a rule half enforced.

import * as z from "zod";
import type { Check, Edit } from "../../../shared/formats/kyverno/body.ts";
import { OPERATORS } from "../../../shared/formats/kyverno/operators.ts";
import { CONTROLS } from "../../../shared/formats/kyverno/pod-security.ts";
import { OPERATIONS } from "../../../shared/kubernetes/review.ts";
import { selectorShape } from "../../kube/schemas.ts";
import { namedExpressions, paramKind, paramRef, validationFields } from "../common/cel-spec.ts";
import { credentialsSchema } from "../images/signers.ts";

/** Below these keys a null is the author's own. */
export const VERBATIM = ["pattern", "anyPattern", "patchStrategicMerge"];

const text = z.string().optional();
const texts = z.array(z.string()).optional();
const flag = z.boolean().optional();
const anything = z.unknown().optional();
const textMap = z.record(z.string(), z.string()).optional();
const selector = selectorShape.optional();

const filter = z.strictObject({
  resources: z
    .strictObject({
      kinds: texts,
      name: text,
      names: texts,
      namespaces: texts,
      annotations: textMap,
      selector,
      namespaceSelector: selector,
      operations: z.array(z.enum(OPERATIONS)).optional(),
    })
    .optional(),
  roles: texts,
  clusterRoles: texts,
  subjects: z
    .array(
      z.strictObject({
        kind: z.enum(["User", "Group", "ServiceAccount"]),
        name: z.string(),
        namespace: text,
        apiGroup: text,
      }),
    )
    .optional(),
});
const filters = filter.extend({ any: z.array(filter).optional(), all: z.array(filter).optional() });
export type WrittenFilter = z.output<typeof filter>;
export type WrittenFilters = z.output<typeof filters>;

const conditionList = z.array(
  z.strictObject({
    key: anything,
    operator: z.string().refine((name) => Object.hasOwn(OPERATORS, name.toLowerCase()), "is not an operator"),
    value: anything,
    message: text,
  }),
);
export const conditions = z
  .union([z.strictObject({ any: conditionList.optional(), all: conditionList.optional() }), conditionList])
  .optional();

const context = z
  .array(
    z
      .strictObject({
        name: z.string().min(1),
        variable: z.strictObject({ value: anything, jmesPath: text, default: anything }).optional(),
        configMap: z.strictObject({ name: z.string(), namespace: text }).optional(),
        apiCall: z
          .strictObject({
            urlPath: text,
            method: z.enum(["GET", "POST"]).optional(),
            data: z.array(z.strictObject({ key: z.string(), value: anything })).optional(),
            service: z
              .strictObject({
                url: z.string(),
                caBundle: text,
                headers: z.array(z.strictObject({ key: z.string(), value: z.string() })).optional(),
              })
              .optional(),
            jmesPath: text,
            default: anything,
          })
          .optional(),
        imageRegistry: z
          .strictObject({
            reference: z.string().min(1),
            jmesPath: text,
            imageRegistryCredentials: credentialsSchema,
          })
          .optional(),
        globalReference: z.strictObject({ name: z.string().min(1), jmesPath: text }).optional(),
      })
      .refine(
        (entry) => Object.keys(entry).length === 2,
        "give one of variable, configMap, apiCall, globalReference and imageRegistry",
      ),
  )
  .optional();

const loop = { list: z.string().min(1), context, preconditions: conditions };
const check = {
  pattern: anything,
  anyPattern: z.array(z.unknown()).min(1).optional(),
  deny: z.strictObject({ conditions }).optional(),
};
const checkLoop: z.ZodType<NonNullable<Check["foreach"]>[number]> = z.strictObject({
  ...loop,
  ...check,
  elementScope: flag,
  foreach: z.lazy(() => z.array(checkLoop)).optional(),
});
const edit = { patchStrategicMerge: anything, patchesJson6902: text };
const editLoop: z.ZodType<NonNullable<Edit["foreach"]>[number]> = z.strictObject({
  ...loop,
  ...edit,
  order: z.enum(["Ascending", "Descending"]).optional(),
  foreach: z.lazy(() => z.array(editLoop)).optional(),
});

const exclusions = z
  .array(
    z.strictObject({
      controlName: z.enum(Object.keys(CONTROLS)),
      images: texts,
      restrictedField: text,
      values: texts,
    }),
  )
  .optional();
export const action = z.enum(["Audit", "Enforce", "audit", "enforce"]);
const overrides = z
  .array(z.strictObject({ action, namespaces: texts, namespaceSelector: selector }))
  .optional();
const failurePolicy = z.enum(["Ignore", "Fail"]).optional();
const timeoutSeconds = z.int().min(1).max(30).optional();

export const ruleSchema = z.strictObject({
  name: z.string().min(1),
  match: filters,
  exclude: filters.optional(),
  context,
  preconditions: conditions,
  celPreconditions: namedExpressions,
  validate: z
    .strictObject({
      ...check,
      message: text,
      failureAction: action.optional(),
      failureActionOverrides: overrides,
      allowExistingViolations: flag,
      foreach: z.array(checkLoop).optional(),
      podSecurity: z
        .strictObject({
          level: z.enum(["privileged", "baseline", "restricted"]),
          version: z
            .string()
            .regex(/^(?:latest|v1\.\d+)$/)
            .optional(),
          exclude: exclusions,
        })
        .optional(),
      cel: z
        .strictObject({
          expressions: validationFields.validations,
          variables: validationFields.variables,
          auditAnnotations: validationFields.auditAnnotations,
          paramKind: paramKind.optional(),
          paramRef: paramRef.optional(),
          generate: flag,
        })
        .optional(),
      manifests: anything,
      assert: anything,
    })
    .optional(),
  mutate: z
    .strictObject({
      ...edit,
      foreach: z.array(editLoop).optional(),
      targets: anything,
      mutateExistingOnPolicyUpdate: flag,
    })
    .optional(),
  generate: anything,
  verifyImages: anything,
  imageExtractors: anything,
  reportProperties: anything,
  skipBackgroundRequests: flag,
});
export type WrittenRule = z.output<typeof ruleSchema>;

export const policySchema = z.strictObject({
  rules: z.array(z.unknown()).min(1),
  applyRules: z.enum(["All", "One"]).optional(),
  validationFailureAction: action.optional(),
  validationFailureActionOverrides: overrides,
  emitWarning: flag,
  admission: flag,
  failurePolicy,
  webhookTimeoutSeconds: timeoutSeconds,
  webhookConfiguration: z
    .strictObject({ failurePolicy, timeoutSeconds, matchConditions: namedExpressions })
    .optional(),
  // These concern Kyverno's other controllers.
  background: flag,
  schemaValidation: flag,
  mutateExistingOnPolicyUpdate: flag,
  generateExisting: flag,
  generateExistingOnPolicyUpdate: flag,
  useServerSideApply: flag,
});
export type WrittenPolicy = z.output<typeof policySchema>;

export const exceptionSchema = z.strictObject({
  exceptions: z.array(z.strictObject({ policyName: z.string(), ruleNames: z.array(z.string()) })),
  match: z.strictObject({ any: z.array(filter).optional(), all: z.array(filter).optional() }),
  conditions,
  podSecurity: exclusions,
  background: flag,
});
