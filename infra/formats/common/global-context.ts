// Finds the GlobalContextEntries that a policy refers to among the policy files, and what they look up.

import * as z from "zod";
import type { GlobalEntries, GlobalEntry } from "../../../shared/formats/common/global-entries.ts";
import { parseApiPath } from "../../../shared/formats/kyverno/api-paths.ts";
import { kyvernoQueryFunctions } from "../../../shared/formats/kyverno/functions.ts";
import { Templates } from "../../../shared/formats/kyverno/templates.ts";
import { parseDuration } from "../../../shared/values/duration.ts";
import { describeError } from "../../../shared/values/errors.ts";
import type { Path } from "../../../shared/values/json.ts";
import { SECOND } from "../../../shared/values/time.ts";
import type { Manifest } from "../../base/yaml/objects.ts";
import { modulesOfQuery } from "./modules.ts";
import { ofKind, type Reading } from "./reading.ts";
import type { Uses } from "./uses.ts";

const pairs = <Value extends z.ZodType>(
  value: Value,
): z.ZodDefault<z.ZodArray<z.ZodObject<{ key: z.ZodString; value: Value }>>> =>
  z.array(z.strictObject({ key: z.string(), value })).default([]);

const entrySchema = z
  .strictObject({
    kubernetesResource: z
      .strictObject({
        group: z.string().optional(),
        version: z.string(),
        resource: z.string(),
        namespace: z.string().optional(),
      })
      .optional(),
    apiCall: z
      .strictObject({
        urlPath: z.string().optional(),
        method: z.enum(["GET", "POST"]).optional(),
        data: pairs(z.unknown()),
        service: z
          .strictObject({ url: z.string(), caBundle: z.string().optional(), headers: pairs(z.string()) })
          .optional(),
        refreshInterval: z
          .string()
          .refine((text) => (parseDuration(text) ?? 0n) > 0n, "must be a duration, such as 10m")
          .default("10m"),
        retryLimit: z.int().optional(),
      })
      .optional(),
    projections: z.array(z.strictObject({ name: z.string(), jmesPath: z.string() })).default([]),
  })
  .refine(
    ({ kubernetesResource, apiCall }) => !kubernetesResource !== !apiCall,
    "give one of kubernetesResource and apiCall",
  );

/** The most that `fetchJson` takes. An entry is often a whole list. */
const MAX_BYTES = 8 * 1024 * 1024;

/** `name` is undefined where the policy does not spell it out, so that any entry may be meant. */
export function declareGlobals(
  reading: Reading,
  uses: Uses,
  path: Path,
  name: string | undefined,
): GlobalEntries {
  const found = ofKind(reading.library, /^kyverno\.io\//, "GlobalContextEntry").filter(
    ({ value }) => value.metadata.name === (name ?? value.metadata.name),
  );
  if (found.length === 0)
    reading.report(
      "unserved",
      path,
      `put the GlobalContextEntry${name ? ` ${name}` : ""} among the policy files`,
    );
  uses.modules.add("globalContext");
  const entries: GlobalEntries = {};
  for (const manifest of found) {
    const entry = readEntry(reading, uses, path, manifest);
    if (entry) entries[manifest.value.metadata.name ?? ""] = entry;
  }
  return entries;
}

/** What is wrong with an entry is reported at each reference, so that the rule can be found and excluded. */
function readEntry(reading: Reading, uses: Uses, path: Path, manifest: Manifest): GlobalEntry | undefined {
  const refuse = (severity: "invalid" | "unsupported", problem: string): undefined => {
    const { file, line } = manifest.placeOf();
    reading.report(severity, path, `the GlobalContextEntry at ${file}:${line}: ${problem}`);
  };
  const { data: spec, error } = entrySchema.safeParse(manifest.value.spec);
  if (!spec)
    return refuse("invalid", `${["spec", ...error.issues[0]!.path].join(".")}: ${error.issues[0]!.message}`);
  for (const { name, jmesPath } of spec.projections) {
    for (const module of modulesOfQuery(jmesPath)) uses.modules.add(module);
    try {
      new Templates(kyvernoQueryFunctions({})).search(jmesPath);
    } catch (mistake) {
      return refuse("invalid", `the projection ${name}: ${describeError(mistake)}`);
    }
  }
  const projections = Object.fromEntries(spec.projections.map(({ name, jmesPath }) => [name, jmesPath]));
  const { kubernetesResource: kind, apiCall } = spec;

  if (apiCall?.service) {
    const { service, method, data, refreshInterval } = apiCall;
    if (service.caBundle)
      return refuse("unsupported", "caBundle is not supported: the function trusts public certificates only");
    uses.addUrl(reading, path, service.url, true);
    const options = {
      headers: Object.fromEntries(service.headers.map(({ key, value }) => [key, value])),
      body: method === "POST" ? Object.fromEntries(data.map(({ key, value }) => [key, value])) : undefined,
      cacheSeconds: Number(parseDuration(refreshInterval)! / SECOND),
      maxBytes: MAX_BYTES,
    };
    return { service: { url: service.url, options }, projections };
  }
  if (apiCall?.method === "POST") return refuse("unsupported", "a POST to the API server is not supported");
  const urlPath = kind ? listPathOf(kind) : (apiCall?.urlPath ?? "");
  const target = parseApiPath(urlPath);
  if (!target) return refuse("unsupported", "its urlPath names no object or list");
  const { apiVersion, resource, name } = target;
  uses.kinds.push({
    kind: reading.library.kinds.byResource(apiVersion, resource),
    names: name ? [name] : undefined,
  });
  return { urlPath, isList: kind !== undefined, projections };
}

function listPathOf({
  group,
  version,
  resource,
  namespace,
}: NonNullable<z.output<typeof entrySchema>["kubernetesResource"]>): string {
  return `${group ? `/apis/${group}` : "/api"}/${version}${namespace ? `/namespaces/${namespace}` : ""}/${resource}`;
}
