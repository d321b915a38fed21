/** Worst first. All but the last two are failures: an error leaves the audit incomplete, and an excuse changes nothing. */
export const AUDIT_OUTCOMES = ["refused", "warned", "audited", "unmutated", "error", "excused"] as const;
export type AuditOutcome = (typeof AUDIT_OUTCOMES)[number];

/** What one handler says about one object. */
export interface ObjectFinding {
  handler: string;
  outcome: AuditOutcome;
  message: string;
  path?: string;
  /** Only one of the config's has an index. */
  exception?: { index?: number; reason: string; expires?: string };
}

export interface Objects {
  apiVersion: string;
  kind: string;
  names: string[];
}

/** One problem of a workload, with the objects that have it: its pods, if any do. */
export interface AuditFinding extends ObjectFinding, Objects {
  /** Its objects of other kinds that have it too. */
  also?: Objects[];
}

export interface Identity {
  apiVersion: string;
  kind: string;
  /** Empty for a cluster-scoped object. */
  namespace: string;
  name: string;
}

export interface Workload extends Identity {
  cluster: string;
  findings: AuditFinding[];
}

/** Something that could not be read, and the handlers whose results lack it. */
export interface Gap {
  message: string;
  handlers: string[];
}

export interface ClusterAudit {
  name: string;
  objects: number;
  /** The objects that the API server would admit again without calling the function. */
  withoutCall: number;
  /** Those that judge creations here. */
  handlers: string[];
  gaps: Gap[];
}

/** The output of `audit -o json`. */
export interface AuditReport {
  auditedAt: string;
  complete: boolean;
  /** The namespaces that the audit was narrowed to. */
  namespaces?: string[];
  handlers: string[];
  clusters: ClusterAudit[];
  workloads: Workload[];
  exceptions: { index: number; state: "expired" | "expiring" | "unused"; text: string }[];
}

export function isFailure({ outcome }: Pick<ObjectFinding, "outcome">): boolean {
  return outcome !== "error" && outcome !== "excused";
}

/** Worst first. A workload counts once for each outcome, however many findings and pods it has. */
export function countWorkloads(workloads: readonly Workload[], handler?: string): [AuditOutcome, number][] {
  return AUDIT_OUTCOMES.flatMap((outcome): [AuditOutcome, number][] => {
    const counts = (one: AuditFinding): boolean =>
      one.outcome === outcome && one.handler === (handler ?? one.handler);
    const { length } = workloads.filter(({ findings }) => findings.some(counts));
    return length > 0 ? [[outcome, length]] : [];
  });
}

/** A cluster of which nothing could be read. */
export function isUnaudited({ objects, gaps }: ClusterAudit): boolean {
  return objects === 0 && gaps.length > 0;
}
