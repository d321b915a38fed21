import * as z from "zod";
import type { CelBody } from "../../../shared/formats/cel/body.ts";
import { OPERATIONS } from "../../../shared/kubernetes/review.ts";
import type { Rule } from "../../../shared/kubernetes/rules.ts";
import { stringifyJson } from "../../../shared/values/json-text.ts";
import type { Path } from "../../../shared/values/json.ts";
import { namedExpressions, readPrograms, validationFields } from "../common/cel-spec.ts";
import { Expressions } from "../common/expressions.ts";
import type { Reading } from "../common/reading.ts";
import { type Uses } from "../common/uses.ts";
import { strings } from "./matching.ts";
import type { Schema } from "./parameters.ts";

const operations = z.array(z.enum([...OPERATIONS, "*"])).optional();

const templateSpec = z.object({
  crd: z.object({
    spec: z.object({
      names: z.object({ kind: z.string().min(1) }),
      validation: z
        .object({
          openAPIV3Schema: z.record(z.string(), z.unknown()).optional(),
          legacySchema: z.boolean().optional(),
        })
        .optional(),
    }),
  }),
  targets: z
    .array(
      z.strictObject({
        target: z.literal("admission.k8s.gatekeeper.sh"),
        rego: z.string().optional(),
        libs: strings,
        operations,
        code: z.array(z.strictObject({ engine: z.string(), source: z.unknown() })).optional(),
      }),
    )
    .length(1),
});
const regoSource = z.object({ rego: z.string(), libs: strings, version: z.enum(["v0", "v1"]).optional() });
const celSource = z.strictObject({
  ...validationFields,
  matchConditions: namedExpressions,
  failurePolicy: z.enum(["Ignore", "Fail"]).optional(),
  generateVAP: z.boolean().optional(),
});

const GIVEN_VARIABLES = [
  { name: "anyObject", expression: "object == null ? oldObject : object" },
  { name: "params", expression: "has(params.spec.parameters) ? params.spec.parameters : null" },
];

interface RegoCode {
  version: 0 | 1;
  /** The template's own module, then its libs. */
  modules: { text: string; path: Path }[];
}

export interface Template {
  reading: Reading;
  kind: string;
  schema: Schema;
  isLegacy: boolean;
  operations: Rule["operations"] | undefined;
  cel?: { body: CelBody; uses: Uses; failurePolicy?: "Ignore" | "Fail" };
  rego?: RegoCode;
}

export function readTemplate(reading: Reading): Template | undefined {
  const spec = reading.parse(templateSpec, ["spec"]);
  if (!spec) return undefined;
  const { names, validation } = spec.crd.spec;
  const target = spec.targets[0]!;
  const template: Template = {
    reading,
    kind: names.kind,
    schema: validation?.openAPIV3Schema ?? {},
    isLegacy: validation?.legacySchema ?? !reading.manifest.value.apiVersion.endsWith("/v1"),
    operations: target.operations,
  };
  const targetPath = ["spec", "targets", 0];
  if (
    !target.operations?.includes("DELETE") &&
    /["']DELETE\\?["']/.test(stringifyJson([target.rego, target.libs, target.code]))
  )
    reading.report(
      "notice",
      targetPath,
      "its code mentions DELETE, which it is sent only if its operations name it",
    );
  const pathOf = (engine: string): Path | undefined => {
    const index = target.code?.findIndex((code) => code.engine === engine) ?? -1;
    return index < 0 ? undefined : [...targetPath, "code", index, "source"];
  };

  const celPath = pathOf("K8sNativeValidation");
  if (celPath) return { ...template, cel: readCel(reading, celPath) };
  const path = pathOf("Rego");
  if (!path && !target.rego) {
    reading.report("invalid", targetPath, "it has neither Rego nor CEL");
    return template;
  }
  const source = reading.parse(regoSource, path ?? targetPath);
  if (!source) return template;
  const at = path ?? targetPath;
  const libs = (source.libs ?? []).map((text, index) => ({ text, path: [...at, "libs", index] }));
  const modules = [{ text: source.rego, path: [...at, "rego"] }, ...libs];
  return { ...template, rego: { version: source.version === "v1" ? 1 : 0, modules } };
}

function readCel(reading: Reading, path: Path): Template["cel"] {
  const source = reading.parse(celSource, path);
  if (!source) return undefined;
  const expressions = new Expressions("kubernetes");
  const given = expressions.variables(reading, path, GIVEN_VARIABLES);
  const programs = readPrograms(reading, expressions, path, source);
  return {
    body: { dialect: "kubernetes", ...programs, variables: [...given, ...(programs.variables ?? [])] },
    uses: expressions.uses,
    failurePolicy: source.failurePolicy,
  };
}
