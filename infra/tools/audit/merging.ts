// A Deployment, its ReplicaSet and its pods draw the same finding, and there is one thing to fix.

import { TEMPLATE_PATHS, type WorkloadKind } from "../../../shared/kubernetes/pods.ts";
import { groupBy, sortBy, unique } from "../../../shared/values/collections.ts";
import { own } from "../../../shared/values/json.ts";
import { AUDIT_OUTCOMES, type AuditFinding, type Identity, type Objects } from "./report.ts";

/** Takes the findings of one workload. */
export function merged(findings: readonly AuditFinding[], owner: Identity): AuditFinding[] {
  return [...groupBy(findings, (one) => problemOf(one, owner)).values()].map((same) => {
    // The workload's own wording has the path in the file that somebody wrote.
    const { message, path, handler, exception } = same.find(({ kind }) => kind === owner.kind) ?? same[0]!;
    const outcome = AUDIT_OUTCOMES.find((one) => same.some((finding) => finding.outcome === one))!;
    const byKind = [...groupBy(same, ({ kind }) => kind)].map(([kind, alike]): Objects => ({
      apiVersion: alike[0]!.apiVersion,
      kind,
      names: unique(alike.flatMap(({ names }) => names)).sort(),
    }));
    const [first, ...also] = sortBy(byKind, ({ kind }) => (kind === "Pod" ? "" : kind));
    return { handler, outcome, message, path, exception, ...first!, ...(also.length > 0 && { also }) };
  });
}

/** The same for a template and for its pods, whatever each is called. */
function problemOf(
  { handler, outcome, exception, kind, names, message, path = "" }: AuditFinding,
  owner: Identity,
): string {
  const template = own(TEMPLATE_PATHS, kind as WorkloadKind)?.join(".");
  const inPod = template !== undefined && path.startsWith(template) ? path.slice(template.length + 1) : path;
  // A message that quotes its object's name has only that object.
  const nameless = message.replaceAll(names[0] ?? owner.name, owner.name);
  const sort = ["refused", "warned", "audited"].includes(outcome) ? "violation" : outcome;
  return [
    handler,
    sort,
    exception?.index,
    inPod,
    nameless.replace(/\/spec(?:\/jobTemplate\/spec)?\/template/g, ""),
  ].join("\0");
}
