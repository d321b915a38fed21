import { relative, resolve } from "node:path";
import { Failure } from "../base/failure.ts";
import { note, print, printable } from "../base/terminal.ts";
import { readText } from "../base/text.ts";
import type { Place } from "../base/yaml/read.ts";
import { describeFailure } from "../fleet/targets.ts";
import { CONFIG_FILE, type Project } from "../project/project.ts";
import { compareFleet } from "../tools/audit/compare.ts";
import { auditFleet, type AuditFilter } from "../tools/audit/fleet.ts";
import { isFailure, type AuditReport } from "../tools/audit/report.ts";
import { renderAuditPage } from "./output/audit-html.ts";
import { auditJson, auditPolicyReports, auditSarif } from "./output/audit-records.ts";
import { renderAudit, summarize } from "./output/audit.ts";
import { renderComparison } from "./output/comparison.ts";
import type { ExitCode } from "./program.ts";
import { loadFleet, type FleetOptions } from "./selection.ts";

type PlaceOf = (handler?: string) => Place;

const RENDERERS = {
  table: renderAudit,
  json: auditJson,
  sarif: auditSarif,
  policyreport: auditPolicyReports,
  html: renderAuditPage,
} satisfies Record<string, (report: AuditReport, placeOf: PlaceOf) => string>;

interface Options extends FleetOptions, AuditFilter {
  output: keyof typeof RENDERERS;
  compare?: boolean;
}

export async function run(options: Options): Promise<ExitCode> {
  if (options.compare) return compare(options);
  const { project, targets } = await loadFleet(options);
  const report = await auditFleet(project, targets, options);
  const text = RENDERERS[options.output](report, placesIn(project, options.config));
  if (text !== "") print(text);
  if (options.output !== "table")
    for (const { name, gaps } of report.clusters)
      for (const { message } of gaps) note(printable(`${name}: ${message}`));
  note(summarize(report));
  if (!report.complete) return 2;
  return report.workloads.some(({ findings }) => findings.some(isFailure)) ? 1 : 0;
}

async function compare(options: Options): Promise<ExitCode> {
  if (!["table", "json"].includes(options.output)) throw new Failure("--compare prints a table or json");
  const { project, targets } = await loadFleet(options);
  if (project.policies.length === 0)
    throw new Failure("--compare is about policy files, and the config lists none");
  const { values, failures } = await compareFleet(project, targets, options);
  print(
    options.output === "json"
      ? auditJson([...values, ...failures])
      : values.map(renderComparison).join("\n\n"),
  );
  // Silence from the old engine is no proof.
  const silent = values.filter(({ agreed, disagreements }) => agreed + disagreements.length === 0);
  for (const { cluster } of silent) note(`${cluster}: nothing was compared`);
  for (const failure of failures) note(describeFailure(failure));
  if (failures.length + silent.length > 0 || values.some(({ gaps }) => gaps.length > 0)) return 2;
  return values.some(({ disagreements }) => disagreements.length > 0) ? 1 : 0;
}

/** A policy's place in its file. For another handler, the line of the config that names it, if one does. */
function placesIn({ policies }: Project, config: string = CONFIG_FILE): PlaceOf {
  const lines = readText(config).split("\n");
  const places = new Map(policies.map(({ policy, place }) => [policy.name, place]));
  return (handler = "defineConfig") => {
    const builtIn = `${handler.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase())}(`;
    const index = lines.findIndex((line) => line.includes(`name: "${handler}"`) || line.includes(builtIn));
    return (
      places.get(handler) ?? { file: relative(".", resolve(config)), line: Math.max(index, 0) + 1, column: 1 }
    );
  };
}
