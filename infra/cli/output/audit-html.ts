import { createHash } from "node:crypto";
import { groupBy } from "../../../shared/values/collections.ts";
import { plural, printable } from "../../base/terminal.ts";
import {
  AUDIT_OUTCOMES,
  countWorkloads,
  isUnaudited,
  type AuditFinding,
  type AuditReport,
  type ClusterAudit,
  type AuditOutcome,
  type Workload,
} from "../../tools/audit/report.ts";
import { SCRIPT } from "./audit-html-script.ts";
import { STYLE } from "./audit-html-style.ts";
import { describeCalls, describeCoverage, describeExcuse, describeObjects } from "./audit.ts";
import { escapeMarkup as text } from "./markup.ts";

const MEANINGS: Record<AuditOutcome, string> = {
  refused: "It, or its next pods, would be refused",
  warned: "Admitted with a warning",
  audited: "Admitted and recorded",
  unmutated: "A mutator would still change it",
  error: "A handler could not judge it",
  excused: "An exception covers it",
};

/** A longer matrix starts closed, so that it does not push the findings out of reach. */
const OPEN_MATRIX_ROWS = 10;

type View = Partial<Record<"cluster" | "namespace" | "handler" | "outcome" | "query", string>>;

/** One page that loads nothing, and can be read whole without its script. */
export function renderAuditPage(report: AuditReport): string {
  const { clusters, workloads, exceptions, auditedAt } = report;
  const hash = (source: string): string => `'sha256-${createHash("sha256").update(source).digest("base64")}'`;
  const stale = exceptions.map((one) => `<b>${one.state}</b> ${text(one.text)}`);
  const group = (excused: boolean): string => workloads.map((one) => renderWorkload(one, excused)).join("");
  const excused = group(true);
  return `<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src ${hash(STYLE)}; script-src ${hash(SCRIPT)}">
<title>Postern audit</title><style>${STYLE}</style></head><body><main>
<header><h1>Postern audit</h1>${report.complete ? "" : badge("error", "incomplete")}
<p>${text(describeCoverage(report))} · ${describeCalls(clusters)} · <time>${text(auditedAt.slice(0, 16).replace("T", " "))} UTC</time></p></header>
${renderTiles(workloads)}
<div id="sums">${renderRules(report)}${renderClusters(report)}</div>
${renderNotice("gaps", "Not audited", clusters.filter(({ gaps }) => gaps.length > 0).map(renderGaps))}
${renderNotice("exceptions", "Exceptions to review", stale)}
<details id="crossing"${clusters.length <= OPEN_MATRIX_ROWS ? " open" : ""}><summary><h2>Workloads by cluster and rule</h2></summary>${renderMatrix(report)}</details>
<h2 id="list" tabindex="-1">Findings</h2>${renderFilters(report)}
<section id="findings" class="group">${group(false)}</section>
${excused && `<section id="excused" class="group"><h2>Excused</h2>${excused}</section>`}
</main><script>${SCRIPT}</script></body></html>`;
}

function badge(style: string, label: string): string {
  return `<span class="badge ${style}">${label}</span>`;
}

/** The address holds the whole view, so that it can be shared, reloaded and gone back to. */
function link(view: View, html: string, style?: string): string {
  // The script compares them with the page's own text, in which control characters are spelled out.
  const fields = Object.entries(view).flatMap(([name, value]): [string, string][] =>
    value ? [[name, printable(value)]] : [],
  );
  const href = `#${new URLSearchParams(fields).toString()}`;
  return `<a href="${text(href)}"${style ? ` class="${style}"` : ""}>${html}</a>`;
}

function renderTiles(workloads: readonly Workload[]): string {
  const counts = new Map(countWorkloads(workloads));
  const tiles = AUDIT_OUTCOMES.map((outcome) => {
    const count = counts.get(outcome) ?? 0;
    const label = `<b>${count.toLocaleString("en")}</b> <span><i>${count === 1 ? "workload" : "workloads"}</i> ${outcome === "error" ? "with an error" : outcome}</span> <small>${MEANINGS[outcome]}</small>`;
    return `<a href="#outcome=${outcome}" data-outcome="${outcome}" class="${outcome}${count > 0 ? "" : " zero"}">${label}</a>`;
  });
  return `<nav id="totals" aria-label="Workloads by outcome">${tiles.join("")}</nav>`;
}

function countLinks(view: View, counts: readonly [AuditOutcome, number][]): string {
  return counts
    .map(([outcome, count]) =>
      link({ ...view, outcome }, `${count.toLocaleString("en")} ${outcome}`, `badge ${outcome}`),
    )
    .join(" ");
}

interface Sum {
  heading: string;
  view: View;
  counts: [AuditOutcome, number][];
  /** Beside the counts, or in their place. */
  remark: string;
}

/** Whatever has most to refuse comes first. */
function renderSums(id: string, title: string, sums: readonly Sum[]): string {
  const countOf = ({ counts }: Sum, outcome: AuditOutcome): number => new Map(counts).get(outcome) ?? 0;
  const worstFirst = sums.toSorted(
    (left, right) => AUDIT_OUTCOMES.map((one) => countOf(right, one) - countOf(left, one)).find(Boolean) ?? 0,
  );
  const rows = worstFirst.map(
    ({ heading, view, counts, remark }) =>
      `<tr><th scope="row">${link(view, text(heading))}</th><td>${countLinks(view, counts)} ${remark}</td></tr>`,
  );
  return `<section id="${id}"><h2>${title}</h2><div class="card"><table><tbody>${rows.join("")}</tbody></table></div></section>`;
}

function renderRules({ handlers, workloads, complete }: AuditReport): string {
  const sums = handlers.map((handler): Sum => {
    const counts = countWorkloads(workloads, handler);
    return {
      heading: handler,
      view: { handler },
      counts,
      remark: counts.length > 0 ? "" : nothingFound(complete),
    };
  });
  return renderSums("rules", "Workloads by rule", sums);
}

function renderClusters({ clusters, workloads }: AuditReport): string {
  const byCluster = groupBy(workloads, ({ cluster }) => cluster);
  const sums = clusters.map((cluster): Sum => {
    const counts = countWorkloads(byCluster.get(cluster.name) ?? []);
    let remark = counts.length > 0 ? "" : nothingFound(true);
    if (cluster.gaps.length > 0) remark = badge("error", isUnaudited(cluster) ? "not audited" : "incomplete");
    return { heading: cluster.name, view: { cluster: cluster.name }, counts, remark };
  });
  return renderSums("clusters", "Workloads by cluster", sums);
}

function nothingFound(isCertain: boolean): string {
  return isCertain ? badge("clean", "clean") : badge("zero", "none found");
}

/** One line for a cluster, since whatever kept one kind from being read tends to keep them all. */
function renderGaps({ name, gaps }: ClusterAudit): string {
  const [first, ...rest] = gaps.map(({ message }) => text(message));
  const more = `<details><summary>${plural(rest.length, "more problem")}</summary><ul>${rest.map((one) => `<li>${one}</li>`).join("")}</ul></details>`;
  return `<b>${text(name)}</b> ${first}${rest.length > 0 ? more : ""}`;
}

function renderNotice(id: string, title: string, items: readonly string[]): string {
  if (items.length === 0) return "";
  return `<aside id="${id}"><h2>${title}</h2><ul>${items.map((item) => `<li>${item}</li>`).join("")}</ul></aside>`;
}

function renderMatrix({ clusters, handlers, workloads }: AuditReport): string {
  const head = handlers.map((handler) => `<th scope="col">${text(handler)}</th>`);
  const rows = clusters.map((cluster) => {
    const own = workloads.filter((one) => one.cluster === cluster.name);
    const cells = handlers.map((handler) => `<td>${renderCell(cluster, handler, own)}</td>`);
    return `<tr><th scope="row">${text(cluster.name)}<small>${cluster.objects.toLocaleString("en")} objects; ${describeCalls([cluster])}</small></th>${cells.join("")}</tr>`;
  });
  return `<div id="matrix" class="card"><table><thead><tr><th scope="col">Cluster</th>${head.join("")}</tr></thead><tbody>${rows.join("")}</tbody></table></div>`;
}

function renderCell(cluster: ClusterAudit, handler: string, workloads: readonly Workload[]): string {
  const { name, gaps, handlers } = cluster;
  if (isUnaudited(cluster)) return badge("zero", "not audited");
  const counts = countLinks({ cluster: name, handler }, countWorkloads(workloads, handler));
  const missing = gaps.some((gap) => gap.handlers.includes(handler)) ? badge("error", "incomplete") : "";
  if (counts || missing) return counts + missing;
  if (!handlers.includes(handler)) return badge("zero", "does not apply");
  // A mutator that broke may have kept objects from this handler.
  return nothingFound(!workloads.some(({ findings }) => findings.some(({ outcome }) => outcome === "error")));
}

function renderFilters({ clusters, handlers, workloads }: AuditReport): string {
  const select = (name: string, values: readonly string[]): string => {
    const options = values.map((value) => `<option value="${text(value)}">${text(value)}</option>`);
    return `<select name="${name}" aria-label="${name}"><option value="">Every ${name}</option>${options.join("")}</select>`;
  };
  const namespaces = [...new Set(workloads.map(({ namespace }) => namespace))].filter(Boolean).sort();
  return `<form id="filters" autocomplete="off"><input type="search" name="query" aria-label="search" placeholder="Search names and messages">
${select(
  "cluster",
  clusters.map(({ name }) => name),
)}${select("namespace", namespaces)}${select("handler", handlers)}${select("outcome", AUDIT_OUTCOMES)}
<a href="#" id="clear">Clear</a><output id="shown"></output></form>`;
}

function renderWorkload({ cluster, namespace, kind, name, findings }: Workload, excused: boolean): string {
  const own = findings.filter(({ outcome }) => (outcome === "excused") === excused);
  if (own.length === 0) return "";
  return `<article data-cluster="${text(cluster)}" data-namespace="${text(namespace)}" data-workload="${text([cluster, namespace, kind, name].join("/"))}">
<h3>${link({ cluster, namespace, query: `${kind}/${name}` }, `<span>${text(kind)}/</span>${text(name)}`)} <small>${text([cluster, namespace].filter(Boolean).join(" / "))}</small></h3>
${own.map(renderFinding).join("\n")}</article>\n`;
}

function renderFinding(finding: AuditFinding): string {
  const { handler, outcome, message, path, exception, also = [] } = finding;
  const entry = (term: string, html: string | undefined): string =>
    html ? `<dt>${term}</dt><dd>${html}</dd>` : "";
  const detail = [
    entry("Outcome", MEANINGS[outcome]),
    entry("Field", path && `<code>${text(path)}</code>`),
    entry("Excused", exception && text(describeExcuse(exception))),
    ...[finding, ...also].map(({ kind, names }) =>
      entry(
        text(kind),
        names.map((name) => `<code data-name="${text(`${kind}/${name}`)}">${text(name)}</code>`).join(" "),
      ),
    ),
  ];
  return `<details data-handler="${text(handler)}" data-outcome="${outcome}"><summary>${badge(outcome, outcome)} <b>${text(handler)}</b> <span>${text(message)}</span> <small>${text(exception?.expires ? `until ${exception.expires}` : describeObjects(finding))}</small></summary><dl>${detail.join("")}</dl></details>`;
}
