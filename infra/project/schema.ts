// The shape of a config. Rules that span fields are in `mistakes.ts`.

import * as z from "zod";
import { isKindName } from "../../shared/kubernetes/kinds.ts";
import { isDnsLabel, isDnsSubdomain } from "../../shared/kubernetes/names.ts";
import { OPERATIONS } from "../../shared/kubernetes/review.ts";
import type { SourceError } from "../../shared/languages/cel/ast.ts";
import { parseCel } from "../../shared/languages/cel/parser.ts";
import { RETENTION_SECONDS } from "../../shared/lookups/store.ts";
import { parseRange } from "../../shared/values/ip.ts";
import { isRecord, parsePath } from "../../shared/values/json.ts";
import { PARSE_OPTIONS } from "../base/issues.ts";
import { unknownKind } from "../base/suggestions.ts";
import { labelKey, labels, selectorSchema } from "../kube/schemas.ts";
import { CONDITION_PREFIX } from "../manifests/exemptions.ts";

const dnsLabel = z.string().refine(isDnsLabel, 'must be at most 63 lower-case letters, digits or "-"');
const callable = z.custom((value) => typeof value === "function", "must be a function");

export const customKindSchema = z.strictObject({
  group: z.string().refine((group) => group === "" || isDnsSubdomain(group), "is not an API group"),
  version: dnsLabel,
  kind: z.string().min(1),
  resource: z.string().refine(isDnsLabel, "must be the lower-case plural, as in `kubectl get RESOURCE`"),
  scope: z.enum(["Namespaced", "Cluster"]),
  subresource: dnsLabel.optional(),
  schema: z
    .custom((value) => Object(value) === value && "~standard" in Object(value), "must be a zod schema")
    .optional(),
});

/** Not a union, whose error would not say which field of the intended form is wrong. */
export function either(choose: (value: unknown) => z.ZodType): z.ZodType {
  return z.unknown().superRefine((value, context) => {
    for (const issue of choose(value).safeParse(value, PARSE_OPTIONS).error?.issues ?? [])
      context.addIssue({ ...issue });
  });
}

const kindName = z.string().superRefine((name, context) => {
  if (name !== "*" && !isKindName(name)) context.addIssue(unknownKind(name));
});
const kind = either((value) => (typeof value === "string" ? kindName : customKindSchema));

const condition = z.strictObject({
  name: labelKey.refine(
    (name) => !name.startsWith(CONDITION_PREFIX),
    `the prefix ${CONDITION_PREFIX} is reserved`,
  ),
  expression: z.string().superRefine((text, context) => {
    try {
      parseCel(text);
    } catch (error) {
      context.addIssue(`column ${(error as SourceError).at + 1}: ${(error as SourceError).message}`);
    }
  }),
});

export const matchSchema = z.strictObject({
  kinds: z.array(kind).min(1),
  operations: z.array(z.enum(OPERATIONS)).min(1).optional(),
  namespaces: z.array(dnsLabel).min(1).optional(),
  excludeNamespaces: z.array(dnsLabel).optional(),
  namespaceSelector: selectorSchema.optional(),
  objectSelector: selectorSchema.optional(),
  // The API server takes 64, and Postern adds up to ten, one of which suspends the webhook.
  conditions: z
    .array(condition)
    .max(54)
    .refine((all) => new Set(all.map(({ name }) => name)).size === all.length, "two conditions have one name")
    .optional(),
  clusters: z.array(z.string()).min(1).optional(),
});

const field = z
  .union([z.string(), z.array(z.string()).min(1)])
  .refine(
    (path) => parsePath(path)?.every((step) => typeof step === "string"),
    "must be a path without indexes, such as spec.rules.host",
  );
const factKind = kind.refine(
  (value) => (typeof value === "string" ? !/[*/]/.test(value) : !(isRecord(value) && value.subresource)),
  "must be one kind that can be listed",
);
export const factNeedSchema = z.strictObject({
  kind: factKind,
  fields: z.array(field).optional(),
  names: z.array(z.string()).min(1).optional(),
  maxAgeSeconds: z
    .int()
    .min(5)
    .max(RETENTION_SECONDS / 2)
    .optional(),
});

export const needsSchema = z.strictObject({
  hosts: z
    .array(
      z
        .string()
        .regex(
          /^(https?:\/\/)?([a-z0-9][a-z0-9.-]*|\[[0-9a-f:]+\])(:\d{1,5})?$/i,
          "must be a host, with no path or wildcard",
        ),
    )
    .optional(),
  kinds: z
    .array(either((value) => (isRecord(value) && !("group" in value) ? factNeedSchema : factKind)))
    .optional(),
  registries: z
    .array(
      z
        .string()
        .regex(
          /^(https:\/\/|\*\.)?([a-z0-9][a-z0-9.-]*|\[[0-9a-f:]+\])(:\d{1,5})?$/,
          'must be a registry without a path, such as "ghcr.io" or "*.pkg.dev"',
        ),
    )
    .optional(),
  secrets: z
    .array(
      z.string().regex(/^(?!POSTERN_)\w+$/, "must be the name of a variable, and not one of Postern's own"),
    )
    .optional(),
});

const mode = z.enum(["deny", "warn", "audit"]);
const modeSetting = z.union(
  [mode, z.record(z.string(), mode)],
  'must be "deny", "warn" or "audit", or one of them for each cluster',
);

const handlerFields = {
  name: z
    .string()
    .regex(/^[A-Za-z0-9][\w./:-]{0,252}$/, 'must be letters, digits, "-", "_", ".", "/" or ":"'),
  match: matchSchema,
  failurePolicy: z.enum(["Ignore", "Fail"]).optional(),
  timeoutSeconds: z.int().min(1).max(30).optional(),
  needs: needsSchema.optional(),
  screen: z.boolean().optional(),
  options: z.unknown().optional(),
};

export const handlerSchema = z.discriminatedUnion(
  "type",
  [
    z.strictObject({
      ...handlerFields,
      type: z.literal("mutator"),
      rewrite: callable,
      mode: modeSetting
        .refine(
          (setting) => !Object.values(typeof setting === "string" ? [setting] : setting).includes("warn"),
          'a mutator takes "audit", or "deny" to send its edits',
        )
        .optional(),
      runsLast: z.boolean().optional(),
      editsRunningPods: z.boolean().optional(),
    }),
    z.strictObject({
      ...handlerFields,
      type: z.literal("validator"),
      validate: callable,
      withoutLookups: z.unknown().optional(),
      neverEdits: z.boolean().optional(),
      judgesOldViolators: z.boolean().optional(),
      mode: modeSetting.optional(),
      controllers: z.enum(["warn", "deny", "off"]).optional(),
    }),
  ],
  "is not a handler; make one with mutator() or validator(), or call the built-in",
);

export function findUrlMistake(text: string): string | undefined {
  if (!URL.canParse(text) || /\s/.test(text)) return "is not a URL";
  const url = new URL(text);
  if (url.protocol !== "https:") return "must start with https://, because the API server calls nothing else";
  if (url.username || url.password || /[?#]/.test(text)) return "must have no user, query or fragment";
  return /\/v1(\/|$)/.test(url.pathname)
    ? "must not have the path segment v1, which starts Postern's own routes"
    : undefined;
}

const url = z.string().superRefine((text, context) => {
  const mistake = findUrlMistake(text);
  if (mistake !== undefined) context.addIssue(mistake);
});

export const endpointSchema = z.strictObject({
  url,
  host: z.string().min(1).optional(),
  caFile: z.string().min(1).optional(),
  command: z.string().min(1).optional(),
  function: z.string().min(1).optional(),
});

/** It becomes part of a Worker's name, and JavaScript would put a key of digits out of order. */
const endpointName = dnsLabel.regex(/^[a-z]/, "an endpoint's name starts with a letter");

export const clusterSchema = z.strictObject({
  endpoint: z.string().optional(),
  standby: z.string().optional(),
  context: z.string().min(1).optional(),
  kubeconfig: z.string().min(1).optional(),
  url: url.optional(),
  caFile: z.string().min(1).optional(),
  labels: labels.optional(),
  exemptNamespaces: z.array(dnsLabel).optional(),
  keyEpoch: z.int().min(0).optional(),
  auth: z.enum(["url", "bearer"]).optional(),
  sourceAddresses: z.array(z.string().refine(parseRange, "is not an IP address or a CIDR")).min(1).optional(),
  probeNamespace: dnsLabel.optional(),
  trustUrlToken: z.boolean().optional(),
  sendSecrets: z.boolean().optional(),
  screen: z.boolean().optional(),
});

const clusterName = z
  .string()
  .regex(/^[A-Za-z0-9][\w.-]{0,99}$/, 'a cluster name is letters, digits, "-", "_" or "."');

export const policySourceSchema = z.strictObject({
  path: z.string().min(1),
  mode: z
    .union(
      [mode, z.record(z.string(), z.enum([...mode.options, "own"]))],
      'must be "deny", "warn" or "audit", or one of them or "own" for each cluster',
    )
    .optional(),
  clusters: z.array(z.string()).min(1).optional(),
  needs: needsSchema.optional(),
  screen: z.boolean().optional(),
  exclude: z.array(z.string().min(1)).optional(),
});

const pattern = z.string().min(1);
const patterns = z.union(
  [pattern, z.array(pattern).min(1)],
  "must be text, or a list of it that is not empty",
);

export const exceptionSchema = z.strictObject({
  handler: patterns,
  cluster: patterns.optional(),
  namespace: patterns.optional(),
  name: patterns.optional(),
  image: patterns.optional(),
  user: patterns.optional(),
  reason: z.string().trim().min(1, "say why"),
  expires: z
    .union(
      [z.iso.date(), z.iso.datetime({ offset: true })],
      "must be a date such as 2027-03-01, or a time with its offset",
    )
    .optional(),
});

export const configSchema = z.strictObject({
  name: dnsLabel.optional(),
  url: url.optional(),
  endpoints: z
    .record(endpointName, endpointSchema)
    .refine((all) => Object.keys(all).length > 0, "name at least one endpoint")
    .optional(),
  clusters: z
    .record(clusterName, clusterSchema)
    .refine((all) => Object.keys(all).length > 0, "name at least one cluster"),
  handlers: z.array(z.unknown()).optional(),
  policies: z
    .array(either((value) => (typeof value === "string" ? z.string().min(1) : policySourceSchema)))
    .optional(),
  exceptions: z.array(exceptionSchema).optional(),
  retired: z.array(z.string().min(1)).optional(),
  customize: callable.optional(),
});
