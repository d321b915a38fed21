import { groupBy } from "../../../shared/values/collections.ts";
import { paint, plural } from "../../base/terminal.ts";
import {
  countWorkloads,
  isUnaudited,
  type AuditFinding,
  type AuditReport,
  type ClusterAudit,
  type Workload,
} from "../../tools/audit/report.ts";
import { terminalWidth, wrapText } from "./table.ts";

const GAPS_SHOWN = 3;

/** The totals come last, where a terminal leaves them in view. */
export function renderAudit({ workloads, clusters, handlers, exceptions }: AuditReport): string {
  const width = terminalWidth();
  const section = (title: string, lines: string[]): string[] =>
    lines.length > 0 ? [[paint("bold", title), ...lines].join("\n")] : [];
  const items = (texts: string[]): string[] => texts.map((text) => wrapText(text, width, "  ", "    "));
  const totals = handlers.flatMap((handler) => {
    const counts = describeCounts(workloads, handler);
    return counts.length > 0 ? `${handler}: ${counts.join(", ")}` : [];
  });
  return [
    ...renderFindings(workloads, false, width),
    ...section("Excused:", renderFindings(workloads, true, width)),
    ...section("Exceptions to review:", items(exceptions.map(({ text }) => text))),
    ...section("Not audited:", items(clusters.flatMap(describeGaps))),
    ...section("Workloads by rule:", items(totals)),
  ].join("\n\n");
}

/** A block for each namespace of each cluster. */
function renderFindings(workloads: readonly Workload[], areExcused: boolean, width: number): string[] {
  const shown = workloads
    .map((one) => ({
      ...one,
      findings: one.findings.filter(({ outcome }) => (outcome === "excused") === areExcused),
    }))
    .filter(({ findings }) => findings.length > 0);
  const places = groupBy(
    shown,
    ({ cluster, namespace }) => `${cluster}, ${namespace ? `namespace ${namespace}` : "cluster-wide"}`,
  );
  return [...places].map(([place, own]) =>
    [
      paint("bold", wrapText(place, width, "", "    ")),
      ...own.flatMap((one) => renderWorkload(one, width)),
    ].join("\n"),
  );
}

function renderWorkload({ kind, name, findings }: Workload, width: number): string[] {
  const rows = findings.map((finding) => {
    const objects = finding.kind === kind ? "" : `; in ${plural(finding.names.length, finding.kind)}`;
    const text = `${finding.outcome} ${finding.handler}: ${describeFinding(finding)}${objects}`;
    return wrapText(text, width, "    ", "      ");
  });
  return [wrapText(`${kind}/${name}`, width, "  "), ...rows];
}

/** A cluster that refuses one list tends to refuse them all, in nearly the same words. */
function describeGaps({ name, gaps }: ClusterAudit): string[] {
  const more = gaps.length > GAPS_SHOWN ? [`${gaps.length - GAPS_SHOWN} more, which -o json lists`] : [];
  return [...gaps.slice(0, GAPS_SHOWN).map(({ message }) => message), ...more].map(
    (text) => `${name}: ${text}`,
  );
}

export function describeObjects({ kind, names, also = [] }: AuditFinding): string {
  return [{ kind, names }, ...also].map((one) => plural(one.names.length, one.kind)).join(", ");
}

export function describeExcuse({ reason, expires }: NonNullable<AuditFinding["exception"]>): string {
  return expires === undefined ? reason : `${reason}, until ${expires}`;
}

export function describeFinding({ message, path, exception }: AuditFinding): string {
  return `${message}${path ? ` (${path})` : ""}${exception ? `; excused: ${describeExcuse(exception)}` : ""}`;
}

export function describeCoverage({ clusters, namespaces }: AuditReport): string {
  const objects = clusters.reduce((sum, cluster) => sum + cluster.objects, 0);
  const audited = clusters.filter((cluster) => !isUnaudited(cluster)).length;
  const share = audited < clusters.length ? `${audited} of ` : "";
  const within = namespaces ? ` (only in ${namespaces.join(", ")})` : "";
  return `${plural(objects, "object")} audited in ${share}${plural(clusters.length, "cluster")}${within}`;
}

/** Rounded down, so that 100% means every one. */
export function describeCalls(clusters: readonly ClusterAudit[]): string {
  const objects = clusters.reduce((sum, cluster) => sum + cluster.objects, 0);
  const spared = clusters.reduce((sum, cluster) => sum + cluster.withoutCall, 0);
  const share = objects === 0 ? "" : ` (${Math.floor((spared * 100) / objects)}%)`;
  return `${spared}${share} ${spared === 1 ? "needs" : "need"} no call`;
}

function describeCounts(workloads: readonly Workload[], handler?: string): string[] {
  return countWorkloads(workloads, handler).map(([outcome, count]) => `${count} ${outcome}`);
}

export function summarize(report: AuditReport): string {
  const counts = describeCounts(report.workloads);
  const found = counts.length > 0 ? `Workloads: ${counts.join(", ")}` : "No findings";
  const caveat = report.complete ? "" : "; the audit is incomplete";
  return `${describeCoverage(report)}; ${describeCalls(report.clusters)}\n${found}${caveat}`;
}
