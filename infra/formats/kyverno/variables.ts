// Checks a rule's expressions, and works out what it looks up and which modules it needs.

import { parseApiPath } from "../../../shared/formats/kyverno/api-paths.ts";
import type { ContextEntry } from "../../../shared/formats/kyverno/body.ts";
import { kyvernoQueryFunctions } from "../../../shared/formats/kyverno/functions.ts";
import {
  hasVariables,
  partsOf,
  soleVariableOf,
  Templates,
} from "../../../shared/formats/kyverno/templates.ts";
import { SourceError } from "../../../shared/languages/cel/ast.ts";
import { isRecord, type Path } from "../../../shared/values/json.ts";
import { declareGlobals } from "../common/global-context.ts";
import { modulesOfQuery } from "../common/modules.ts";
import type { Reading } from "../common/reading.ts";
import type { Uses } from "../common/uses.ts";
import { declareRegistry } from "../images/patterns.ts";
import { noteCredentials } from "../images/signers.ts";

const UNSUPPORTED_FUNCTIONS: Record<string, string> = {
  random: "a mutator must give the same result when it is called again",
  is_external_url: "the function resolves no host names",
};

const templates = new Templates(kyvernoQueryFunctions({}));

/** Walks a rule as it was written, so that each diagnostic has its line. */
export function scanRule(reading: Reading, uses: Uses, path: Path, value: unknown, isData = false): void {
  if (typeof value === "string") {
    const key = path.at(-1);
    if (key === "patchesJson6902" && soleVariableOf(value.trim())) uses.modules.add("parseYaml");
    const isQuery = !isData && (key === "jmesPath" || (key === "list" && path.at(-3) === "foreach"));
    for (const part of isQuery ? [{ source: value, at: 0 }] : partsOf(value)) {
      // Kyverno leaves a message's broken variable to run time, and still gives the verdict.
      if (typeof part !== "string") checkQuery(reading, uses, path, part, key === "message");
    }
    return;
  }
  if (typeof value !== "object" || value === null) return;
  const entry = !isData && path.at(-2) === "context" ? (value as ContextEntry) : undefined;
  if (entry) scanEntry(reading, uses, path, entry);
  for (const [key, item] of Object.entries(value)) {
    const here = [...path, isRecord(value) ? key : Number(key)];
    if (hasVariables(key)) scanRule(reading, uses, here, key, true);
    if (key !== "cel" && key !== "celPreconditions")
      scanRule(
        reading,
        uses,
        here,
        item,
        isData || /^(?:value|default|pattern|anyPattern|patchStrategicMerge)$/.test(key),
      );
  }
  const reference = entry?.globalReference;
  if (reference) {
    const [name = ""] = reference.name.split(".");
    reference.entries = declareGlobals(
      reading,
      uses,
      [...path, "globalReference"],
      name.includes("{{") ? undefined : name,
    );
  }
}

function checkQuery(
  reading: Reading,
  uses: Uses,
  path: Path,
  { source, at }: { source: string; at: number },
  isOptional: boolean,
): void {
  for (const name of modulesOfQuery(source)) uses.modules.add(name);
  try {
    templates.query(source);
  } catch (error) {
    if (!(error instanceof SourceError)) throw error;
    const [name, reason] =
      Object.entries(UNSUPPORTED_FUNCTIONS).find(([one]) => error.message.endsWith(`function ${one}`)) ?? [];
    if (reason) reading.report("unsupported", path, `${name}() is not supported: ${reason}`, at);
    else
      reading.report(isOptional ? "notice" : "invalid", path, `${source}: ${error.message}`, at + error.at);
  }
}

function scanEntry(reading: Reading, uses: Uses, path: Path, entry: ContextEntry): void {
  const unsupported = (key: string, what: string): void =>
    reading.report("unsupported", [...path, key], `${what} is not supported`);
  const { configMap, apiCall, imageRegistry } = entry;
  if (imageRegistry) {
    const here = [...path, "imageRegistry"];
    uses.modules.add("imageMetadata");
    declareRegistry(reading, uses, here, imageRegistry.reference);
    noteCredentials(reading, here, imageRegistry.imageRegistryCredentials);
  }
  if (configMap)
    uses.kinds.push({
      kind: "ConfigMap",
      names: hasVariables(configMap.name) ? undefined : [configMap.name],
    });
  if (apiCall?.service) {
    const { url } = apiCall.service;
    const message = "caBundle is not supported: the function trusts public certificates only";
    if ("caBundle" in apiCall.service) reading.report("unserved", [...path, "apiCall"], message);
    const [start = ""] = url.split("{{");
    return uses.addUrl(reading, [...path, "apiCall", "service", "url"], start, !hasVariables(url));
  }
  if (!apiCall) return;
  if (apiCall.method === "POST") return unsupported("apiCall", "a POST to the API server");

  const target = parseApiPath(
    partsOf(apiCall.urlPath ?? "")
      .map((part) => (typeof part === "string" ? part : "{}"))
      .join(""),
  );
  // One that is no API path fails when it is looked up, under the policy's failurePolicy.
  if (!target)
    return reading.report(
      "notice",
      [...path, "apiCall", "urlPath"],
      "this urlPath names no object or list, so looking it up always fails",
    );
  const { apiVersion, resource, name } = target;
  if (!`${apiVersion}${resource}`.includes("{}")) {
    uses.kinds.push({
      kind: reading.library.kinds.byResource(apiVersion, resource),
      names: name && !name.includes("{}") ? [name] : undefined,
    });
  } else if (!reading.needs.kinds?.length) {
    reading.report(
      "unserved",
      [...path, "apiCall", "urlPath"],
      "the kind of a lookup is not spelled out; list it in the config, as { path, needs: { kinds } }",
    );
  }
}
