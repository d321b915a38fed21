import { cel } from "../../../shared/formats/cel/format.ts";
import { kyvernoFunctions } from "../../../shared/formats/cel/kyverno-functions.ts";
import * as imageMetadata from "../../../shared/formats/images/metadata.ts";
import { globalContext } from "../../../shared/formats/kyverno/global-context.ts";
import * as shapes from "../../../shared/kubernetes/shapes.ts";
import * as regex from "../../../shared/languages/cel/library/regex.ts";
import * as hashes from "../../../shared/values/digests.ts";
import { decodeX509 } from "../../../shared/values/x509/decode.ts";
import { parseYaml } from "../../../shared/values/yaml/parse.ts";
import type { RuntimeModules } from "./format.ts";

/** Those that any format's policies may name. */
export const COMMON_MODULES: RuntimeModules = {
  cel: { value: cel, file: "shared/formats/cel/format.ts" },
  kyvernoFunctions: { value: kyvernoFunctions, file: "shared/formats/cel/kyverno-functions.ts" },
  parseYaml: { value: parseYaml, file: "shared/values/yaml/parse.ts" },
  decodeX509: { value: decodeX509, file: "shared/values/x509/decode.ts" },
  imageMetadata: { value: imageMetadata, file: "shared/formats/images/metadata.ts", isWholeFile: true },
  globalContext: { value: globalContext, file: "shared/formats/kyverno/global-context.ts" },
  shapes: { value: shapes, file: "shared/kubernetes/shapes.ts", isWholeFile: true },
  regex: { value: regex, file: "shared/languages/cel/library/regex.ts", isWholeFile: true },
  hashes: { value: hashes, file: "shared/values/digests.ts", isWholeFile: true },
};

/** What runners are handed in a command's own process. */
export function valuesOf(modules: RuntimeModules): Record<string, unknown> {
  return Object.fromEntries(Object.entries(modules).map(([name, { value }]) => [name, value]));
}

const MODULES_BY_FUNCTION: [RegExp, string][] = [
  [/\bregex_\w+\s*\(/, "regex"],
  [/\b(?:md5|sha1|sha256)\s*\(/, "hashes"],
  [/\bparse_yaml\s*\(/, "parseYaml"],
  [/\bx509_decode\s*\(/, "decodeX509"],
];

/** Those that a JMESPath expression needs. */
export function modulesOfQuery(source: string): string[] {
  return MODULES_BY_FUNCTION.filter(([pattern]) => pattern.test(source)).map(([, name]) => name);
}
