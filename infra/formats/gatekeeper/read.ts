// Gatekeeper's ConstraintTemplates and constraints.

import { createHash } from "node:crypto";
import * as z from "zod";
import type { Mode } from "../../../shared/admission/handler.ts";
import type { Needs } from "../../../shared/admission/lookups.ts";
import type { Policy } from "../../../shared/formats/common/policy.ts";
import type { ConstraintBody } from "../../../shared/formats/gatekeeper/format.ts";
import type { Criteria } from "../../../shared/formats/gatekeeper/match.ts";
import { resolveKind } from "../../../shared/kubernetes/kinds.ts";
import { ruleFor, type Rule } from "../../../shared/kubernetes/rules.ts";
import { valueAt } from "../../../shared/values/json.ts";
import { rulesOverlap } from "../../kube/rules.ts";
import { ofKind, Reading, type Library, type ReadPolicy } from "../common/reading.ts";
import {
  compileRego,
  inventoryFieldsOf,
  parseTemplates,
  readsInventory,
  readsNamespace,
  reviewFieldsOf,
} from "./compile.ts";
import { matchSchema, splitMatch } from "./matching.ts";
import { distinctName, readMutators } from "./mutators.ts";
import { conform } from "./parameters.ts";
import { rulesFor } from "./resources.ts";
import { inventoryKinds, readSettings, type Settings } from "./settings.ts";
import { readTemplate, type Template } from "./templates.ts";

/** Strictest first. */
const MODES = { deny: "deny", warn: "warn", dryrun: "audit" } satisfies Record<string, Mode>;
const ACTIONS = ["deny", "warn", "dryrun"] as const;

const ADMISSION_POINTS = ["*", "validation.gatekeeper.sh", "vap.k8s.io"];

export const scopedActions = z.array(
  z.strictObject({
    action: z.enum(ACTIONS),
    enforcementPoints: z.array(z.strictObject({ name: z.string() })),
  }),
);

const constraintSpec = z
  .strictObject({
    match: matchSchema.optional(),
    parameters: z.unknown().optional(),
    enforcementAction: z.enum([...ACTIONS, "scoped"]).optional(),
    scopedEnforcementActions: scopedActions.optional(),
  })
  .refine(
    (spec) => spec.enforcementAction !== "scoped" || Boolean(spec.scopedEnforcementActions?.length),
    "the action scoped needs scopedEnforcementActions",
  )
  .default({});

interface Constraint {
  reading: Reading;
  template: Template;
  parameters: unknown;
  criteria: Criteria;
  policy: Omit<Policy, "body">;
}

export function readGatekeeper(library: Library): void {
  const settings = readSettings(library);
  const templates = new Map<string, Template>();
  for (const manifest of ofKind(library, /^templates\.gatekeeper\.sh\//, "ConstraintTemplate")) {
    const template = readTemplate(new Reading(library, manifest));
    if (template && templates.has(template.kind))
      template.reading.report("invalid", ["spec", "crd"], `another template defines ${template.kind}`);
    else if (template) templates.set(template.kind, template);
  }
  const manifests = library.manifests.filter(({ value }) =>
    value.apiVersion.startsWith("constraints.gatekeeper.sh/"),
  );
  const constraints = manifests.flatMap((manifest) => {
    const reading = new Reading(library, manifest);
    const template = templates.get(manifest.value.kind);
    if (template) return readConstraint(reading, template, settings, distinctName(reading, manifests)) ?? [];
    reading.report(
      "invalid",
      ["kind"],
      `no valid ConstraintTemplate among the policy files defines ${manifest.value.kind}`,
    );
    return [];
  });
  for (const { kind, reading } of templates.values()) {
    if (!manifests.some(({ value }) => value.kind === kind))
      reading.report("notice", [], "no constraint uses it, so it enforces nothing");
  }
  for (const constraint of constraints) addCel(constraint);
  addRego(
    constraints.filter(({ template }) => template.rego),
    settings,
  );
  readMutators(library, settings);
}

function readConstraint(
  reading: Reading,
  template: Template,
  settings: Settings,
  name: string,
): Constraint | undefined {
  const { library, manifest } = reading;
  const spec = reading.parse(constraintSpec, ["spec"]);
  if (!spec) return undefined;
  const path = ["spec", "parameters"];
  const given = valueAt(manifest.value, path);
  const parameters = conform(reading, template.schema, given, path, template.isLegacy);

  const { enforcementAction = "deny", scopedEnforcementActions: scoped = [], match = {} } = spec;
  const here = scoped.filter(({ enforcementPoints }) =>
    enforcementPoints.some((point) => ADMISSION_POINTS.includes(point.name)),
  );
  const action =
    enforcementAction === "scoped"
      ? ACTIONS.find((one) => here.some((entry) => entry.action === one))
      : enforcementAction;
  if (action === undefined) {
    reading.report(
      "notice",
      ["spec", "scopedEnforcementActions"],
      "no action is scoped to admission, so it enforces nothing",
    );
    return undefined;
  }
  const split = splitMatch(reading, match, settings.excludedFrom("webhook"));
  if (!split) return undefined;
  const base = { apiVersions: ["*"], operations: template.operations, scope: match.scope };
  const rules = rulesFor(library.kinds, match.kinds, base);
  if (rules.length === 0) {
    reading.report(
      "notice",
      ["spec", "match", "kinds"],
      "no request carries these kinds with these groups and operations, so it enforces nothing",
    );
  }
  const policy = {
    runner: "gatekeeper",
    name,
    type: "validator",
    rules,
    match: split.match,
    mode: MODES[action],
  } as const;
  return { reading, template, parameters, criteria: split.criteria, policy };
}

const NAMESPACE_UPDATES: Rule = ruleFor(resolveKind("Namespace"), ["UPDATE"]);

/**
 * The API server holds a namespace selector against a Namespace's new labels only, so an update could relabel
 * its way out of a constraint. A second handler takes those updates, by an object selector, which sees both.
 */
function add(
  { reading, template }: Pick<Constraint, "reading" | "template">,
  policy: Policy<ConstraintBody>,
  modules: readonly string[],
  compiled: Pick<ReadPolicy, "wasm" | "meaning"> = {},
): void {
  const details = { ...compiled, isServed: template.reading.isServed };
  reading.add(policy, modules, details);
  const { namespaceSelector, ...match } = policy.match;
  if (!namespaceSelector || !policy.rules.some((rule) => rulesOverlap(rule, NAMESPACE_UPDATES))) return;
  const relabel = {
    ...policy,
    name: `${policy.name}/relabel`,
    rules: [NAMESPACE_UPDATES],
    match: { ...match, objectSelector: namespaceSelector },
    body: { ...policy.body, leaves: namespaceSelector },
  };
  reading.add(relabel, modules, details);
}

function addCel({ reading, template, parameters, criteria, policy }: Constraint): void {
  if (!template.cel || !template.reading.isSound) return;
  const { body, uses, failurePolicy } = template.cel;
  const { apiVersion, kind, metadata, spec } = reading.manifest.value;
  const constraint = {
    apiVersion,
    kind,
    metadata: { ...metadata, namespace: undefined },
    spec: { ...(spec as object), parameters },
  };
  const cel = {
    ...body,
    parameters: {
      kind: reading.library.kinds.byKind(apiVersion, kind, false),
      name: reading.name,
      required: true,
      objects: [
        { ...constraint, spec: parameters === undefined ? { ...(spec as object) } : constraint.spec },
      ],
    },
  };
  add({ reading, template }, { ...policy, failurePolicy, needs: uses.needs, body: { criteria, cel } }, [
    "cel",
    ...uses.modules,
  ]);
}

function addRego(constraints: readonly Constraint[], settings: Settings): void {
  parseTemplates(constraints.map(({ template }) => template));
  const readers = [...new Set(constraints.map(({ template }) => template))].filter(readsInventory);
  // All share one inventory, as in Gatekeeper, so that it is loaded into the module once.
  const inventory = readers.flatMap((template) => {
    const { reading } = template;
    const kinds = inventoryKinds(reading, settings);
    const declared = constraints.flatMap((one) =>
      one.template === template ? (one.reading.needs.kinds ?? []) : [],
    );
    if (kinds.length + declared.length === 0) {
      const advice = "list its kinds in a Config, a SyncSet, or the config, as { path, needs: { kinds } }";
      reading.report(
        "unserved",
        template.rego!.modules[0]!.path,
        `it reads data.inventory, and nothing is synced; ${advice}`,
      );
    }
    return [...kinds, ...declared];
  });

  const entries = constraints
    .filter(({ reading }) => reading.isSound)
    .map((one, index) => ({ ...one, rule: `c${index}` }));
  const compiled = compileRego(entries);
  if (!compiled) return;
  const templates = [...new Set(entries.map(({ template }) => template))];
  const reviewFields = reviewFieldsOf(templates);
  const dataFields = inventoryFieldsOf(templates);
  const digest = createHash("sha256").update(compiled.wasm).digest("hex").slice(0, 12);
  for (const { reading, template, criteria, parameters, policy, rule } of entries) {
    if (!template.reading.isSound) continue;
    const rego = {
      entrypoint: `postern/${rule}`,
      digest,
      reviewFields,
      dataFields,
      unsynced: settings.excludedFrom("sync"),
      readsInventory: readers.includes(template),
      readsNamespace: readsNamespace(template),
    };
    const kinds: Needs["kinds"] = [
      ...(rego.readsInventory ? inventory : []),
      ...(rego.readsNamespace ? ["Namespace" as const] : []),
    ];
    const needs = kinds.length > 0 ? { kinds } : undefined;
    const modules: string[] = ["rego", ...compiled.modules];
    const meaning = [criteria, parameters, template.rego, rego.unsynced];
    add({ reading, template }, { ...policy, needs, body: { criteria, rego } }, modules, {
      wasm: compiled.wasm,
      meaning,
    });
  }
}
