// An audit for other programs to read.

import { getOrInsert } from "../../../shared/values/collections.ts";
import { printableLines } from "../../base/terminal.ts";
import type { Place } from "../../base/yaml/read.ts";
import type { AuditReport, AuditOutcome, Workload } from "../../tools/audit/report.ts";
import { describeFinding } from "./audit.ts";
import { toSarif, type SarifResult } from "./sarif.ts";

/** JSON leaves C1 and direction characters raw. Their escapes parse back to the same text. */
export function auditJson(value: object): string {
  return printableLines(JSON.stringify(value, null, 2));
}

const LEVELS: Record<AuditOutcome, SarifResult["level"]> = {
  refused: "error",
  warned: "warning",
  audited: "warning",
  unmutated: "warning",
  error: "error",
  excused: "note",
};

/** Code scanning takes no result without a file, so each points at its rule, or else at the config. */
export function auditSarif(
  { workloads, clusters, exceptions }: AuditReport,
  placeOf: (handler?: string) => Place,
): string {
  const findings = workloads.flatMap(({ cluster, namespace, kind, name, findings }) =>
    findings.map((finding): SarifResult => ({
      rule: finding.handler,
      level: LEVELS[finding.outcome],
      subject: [cluster, namespace, kind, name].filter(Boolean).join("/"),
      message: `${finding.outcome}: ${describeFinding(finding)}; in ${finding.kind} ${finding.names.join(", ")}`,
      identity: `${finding.path} ${finding.message}`,
      place: placeOf(finding.handler),
    })),
  );
  const gaps = clusters.flatMap(({ name, gaps }) =>
    gaps.map(({ message }): SarifResult => ({
      rule: "postern/not-audited",
      level: "error",
      subject: name,
      place: placeOf(),
      message,
    })),
  );
  const stale = exceptions.map(({ index, state, text }): SarifResult => ({
    rule: `postern/exception-${state}`,
    level: "note",
    subject: `exceptions.${index}`,
    message: text,
    place: placeOf(),
  }));
  return printableLines(toSarif([...findings, ...gaps, ...stale]));
}

interface PolicyResult {
  policy: string;
  result: "fail" | "warn" | "error" | "skip";
  message: string;
  resources?: object[];
  properties?: Record<string, string>;
}

const RESULTS: Record<AuditOutcome, PolicyResult["result"]> = {
  refused: "fail",
  warned: "warn",
  audited: "warn",
  unmutated: "warn",
  error: "error",
  excused: "skip",
};

/** For each cluster a ClusterPolicyReport, and a PolicyReport in each namespace that has findings. */
export function auditPolicyReports({ auditedAt, clusters, workloads, exceptions }: AuditReport): string {
  const timestamp = { seconds: Math.floor(Date.parse(auditedAt) / 1000), nanos: 0 };
  const items = clusters.flatMap(({ name: cluster, gaps, objects, withoutCall }) => {
    const totals = {
      "postern.dev/objects": String(objects),
      "postern.dev/without-call": String(withoutCall),
    };
    const general = [
      ...gaps.map(({ message }): PolicyResult => ({
        policy: "postern/not-audited",
        result: "error",
        message,
      })),
      ...exceptions.map(({ state, text }): PolicyResult => ({
        policy: `postern/exception-${state}`,
        result: "warn",
        message: text,
      })),
    ];
    const byNamespace = new Map([["", general]]);
    for (const workload of workloads.filter((one) => one.cluster === cluster)) {
      getOrInsert(byNamespace, workload.namespace, () => []).push(...resultsOf(workload));
    }
    return [...byNamespace].map(([namespace, results]) => {
      const summary = { pass: 0, fail: 0, warn: 0, error: 0, skip: 0 };
      for (const { result } of results) summary[result]++;
      return {
        apiVersion: "wgpolicyk8s.io/v1alpha2",
        kind: namespace ? "PolicyReport" : "ClusterPolicyReport",
        metadata: {
          name: `postern-${cluster}`,
          namespace: namespace || undefined,
          labels: { "app.kubernetes.io/managed-by": "postern", "postern.dev/cluster": cluster },
          annotations: namespace ? undefined : totals,
        },
        summary,
        results: results.map((result) => ({ source: "postern", ...result, timestamp })),
      };
    });
  });
  return auditJson({ apiVersion: "v1", kind: "List", items });
}

function resultsOf({ namespace, kind: ownerKind, name: owner, findings }: Workload): PolicyResult[] {
  return findings.map((finding) => {
    const { handler, outcome, also = [] } = finding;
    return {
      policy: handler,
      result: RESULTS[outcome],
      message: describeFinding(finding),
      resources: [finding, ...also].flatMap(({ apiVersion, kind, names }) =>
        names.map((name) => ({ apiVersion, kind, namespace: namespace || undefined, name })),
      ),
      properties: { outcome, workload: `${ownerKind}/${owner}` },
    };
  });
}
