// What Kyverno and Gatekeeper have recorded in a cluster about its objects.

import * as z from "zod";
import { groupOf, type UnknownObject } from "../../../shared/kubernetes/objects.ts";
import { describeError } from "../../../shared/values/errors.ts";
import type { Api } from "../../kube/api.ts";
import { discover, type Discovered } from "../../kube/discovery.ts";
import { pagesIn } from "./reader.ts";

export interface ObjectId {
  group: string;
  kind: string;
  namespace: string;
  name: string;
}

/** One of Kyverno's results, or one violation of a constraint. */
export interface OldResult {
  engine: "Kyverno" | "Gatekeeper";
  policy: string;
  rule?: string;
  /** Of a constraint. */
  constraintKind?: string;
  object: ObjectId;
  uid?: string;
  verdict: "objects" | "admits" | "error";
  message: string;
}

/** Gatekeeper records only violations, and only the first few of each constraint. */
export interface ConstraintAudit {
  kind: string;
  name: string;
  /** Undefined until it has been audited. */
  auditedAt?: string;
  listed: number;
  total: number;
}

export interface OldRecords {
  results: OldResult[];
  constraints: ConstraintAudit[];
  /** What could not be read. */
  problems: string[];
}

const REPORT_GROUPS = ["wgpolicyk8s.io", "openreports.io"];
const CONSTRAINT_GROUP = "constraints.gatekeeper.sh";
/** A rule that is not scored warns where it would fail. */
const VERDICTS = {
  pass: "admits",
  skip: "admits",
  fail: "objects",
  warn: "objects",
  error: "error",
} as const;

const text = z.string().default("");
const reference = z.object({
  apiVersion: text,
  kind: text,
  namespace: text,
  name: text,
  uid: z.string().optional(),
});

const reportSchema = z.object({
  scope: reference.optional(),
  results: z
    .array(
      z.object({
        source: text,
        policy: z.string(),
        rule: z.string().optional(),
        result: z.enum(["pass", "skip", "fail", "warn", "error"]),
        message: text,
        resources: z.array(reference).optional(),
      }),
    )
    .nullish(),
});

const constraintSchema = z.object({
  status: z
    .object({
      auditTimestamp: z.string().optional(),
      totalViolations: z.int().optional(),
      violations: z
        .array(z.object({ group: text, kind: text, namespace: text, name: text, message: text }))
        .nullish(),
    })
    .default({}),
});

export async function readOldRecords(
  api: Api,
  namespaces: readonly string[] | undefined,
): Promise<OldRecords> {
  const records: OldRecords = { results: [], constraints: [], problems: [] };
  const { resources, unavailable } = await discover(api);
  const groups = [...REPORT_GROUPS, CONSTRAINT_GROUP];
  for (const apiVersion of unavailable.filter((one) => groups.includes(groupOf(one).group)))
    records.problems.push(`cannot discover ${apiVersion}`);

  const seen = new Set<string>();
  for (const kind of resources.toSorted((left, right) => Number(right.preferred) - Number(left.preferred))) {
    const name = `${kind.resource}.${kind.group}`;
    if (!groups.includes(kind.group) || kind.subresource || seen.has(name)) continue;
    seen.add(name);
    await readKind(api, kind, kind.scope === "Namespaced" ? namespaces : undefined, records).catch(
      (error: unknown) => records.problems.push(`cannot list ${name}: ${describeError(error)}`),
    );
  }
  const results = records.results.filter(({ object }) => namespaces?.includes(object.namespace) ?? true);
  return { ...records, results };
}

async function readKind(
  api: Api,
  kind: Discovered,
  namespaces: readonly string[] | undefined,
  records: OldRecords,
): Promise<void> {
  for await (const { items } of pagesIn(api, kind, namespaces)) {
    for (const item of items) {
      const isRead =
        kind.group === CONSTRAINT_GROUP ? addConstraint(item, records) : addReport(item, records);
      if (!isRead) records.problems.push(`the ${item.kind} ${item.metadata.name} is malformed`);
    }
  }
}

function addReport(report: UnknownObject, { results }: OldRecords): boolean {
  const { data } = reportSchema.safeParse(report);
  for (const { source, policy, rule, result, message, resources } of data?.results ?? []) {
    // Scanners write these reports too, and so does `audit -o policyreport`.
    if (!/^$|kyverno|AdmissionPolicy$/i.test(source)) continue;
    // Kyverno's controller writes a report for each object, and its CLI one for all.
    for (const { apiVersion, kind, namespace, name, uid } of resources ?? (data?.scope ? [data.scope] : [])) {
      const object = { group: groupOf(apiVersion).group, kind, namespace, name };
      results.push({ engine: "Kyverno", policy, rule, object, uid, verdict: VERDICTS[result], message });
    }
  }
  return data !== undefined;
}

function addConstraint(constraint: UnknownObject, { results, constraints }: OldRecords): boolean {
  const status = constraintSchema.safeParse(constraint).data?.status;
  if (!status) return false;
  const {
    kind: constraintKind,
    metadata: { name: policy = "" },
  } = constraint;
  const violations = status.violations ?? [];
  const total = status.totalViolations ?? violations.length;
  const isAudited = status.auditTimestamp !== undefined || status.totalViolations !== undefined;
  constraints.push({
    kind: constraintKind,
    name: policy,
    auditedAt: isAudited ? (status.auditTimestamp ?? "") : undefined,
    listed: violations.length,
    total,
  });
  for (const { message, ...object } of violations)
    results.push({ engine: "Gatekeeper", policy, constraintKind, object, verdict: "objects", message });
  return true;
}
