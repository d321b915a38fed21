// `manifests --helm`: keeps a folder with one chart for each cluster.

import { existsSync, lstatSync, mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import * as z from "zod";
import { clustersOf, handlersOf, type Cluster, type Config } from "../../shared/admission/config.ts";
import { isRetired } from "../../shared/http/addresses.ts";
import { shortHash } from "../../shared/values/hash.ts";
import { Failure, failOn } from "../base/failure.ts";
import { note, print, printable } from "../base/terminal.ts";
import { readText } from "../base/text.ts";
import { readDocuments } from "../base/yaml/read.ts";
import { describeDropped } from "../fleet/guards.ts";
import { CHART_FILE, CHART_HEADER, chartOf, type Chart } from "../manifests/chart.ts";
import { HANDLERS_ANNOTATION } from "../manifests/names.ts";
import { PROJECT_LABEL, projectName } from "../manifests/webhooks.ts";
import { functionAddressOf } from "../project/destination.ts";
import { requireCluster, type Project } from "../project/project.ts";
import { sidesOf } from "../project/sides.ts";
import type { ExitCode } from "./program.ts";

/** A chart, compared with what is in its folder. */
interface Comparison extends Chart {
  folder: string;
  state: "current" | "stale" | "missing";
  refusals: string[];
  /** The handlers that stay in the config, and no longer fail closed here. */
  loosened: string[];
}

export function runCharts(
  project: Project,
  root: string,
  { cluster, check }: { cluster?: string; check?: boolean },
): ExitCode {
  const { config } = project;
  if (root === "" || (existsSync(root) && !statSync(root).isDirectory()))
    throw new Failure(`--helm needs a folder, and "${root}" is not one`);
  requireDistinctFolders(config);
  const clusters = cluster === undefined ? clustersOf(config) : [requireCluster(config, cluster)];
  const charts = clusters.map((one) => compare(project, one, join(root, one.name)));
  const leftOver = cluster === undefined ? leftOverIn(root, config) : [];
  return check ? reportOn(charts, leftOver) : write(charts, leftOver);
}

/** The charts are checked out on macOS and Windows too. */
function requireDistinctFolders({ clusters }: Config): void {
  for (const names of Map.groupBy(Object.keys(clusters), (name) => name.toLowerCase()).values()) {
    if (names.length > 1)
      throw new Failure(`the clusters ${names.join(" and ")} would share a folder where case is ignored`);
  }
}

function reportOn(charts: readonly Comparison[], leftOver: readonly string[]): ExitCode {
  for (const { folder, state, refusals } of charts) {
    print(printable(`${folder}: ${state}`));
    for (const refusal of refusals) print(printable(`  would be refused: ${refusal}`));
  }
  for (const folder of leftOver) print(printable(describeLeftOver(folder)));
  const areCurrent = charts.every(({ state }) => state === "current");
  if (!areCurrent) note("Run the same command without --check, and commit the charts.");
  return areCurrent && leftOver.length === 0 ? 0 : 1;
}

function write(charts: readonly Comparison[], leftOver: readonly string[]): ExitCode {
  failOn(
    "no chart was written:",
    charts.flatMap(({ folder, refusals }) => refusals.map((refusal) => `${folder}: ${refusal}`)),
  );
  for (const { folder, state, files, loosened } of charts) {
    for (const [name, text] of state === "current" ? [] : Object.entries(files)) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      writeFileSync(join(folder, name), text);
    }
    print(printable(`${folder}: ${state === "current" ? "unchanged" : "written"}`));
    for (const name of loosened)
      note(`note: ${name} no longer fails closed in ${folder}; sync it before you publish the function`);
  }
  // Deleting one is left to the user, because a sync would then take that cluster's webhooks away.
  for (const folder of leftOver) note(`note: ${describeLeftOver(folder)}`);
  return 0;
}

function describeLeftOver(folder: string): string {
  return `${folder}: left over from a cluster that the config no longer has; delete it once nothing syncs it`;
}

function compare(project: Project, cluster: Cluster, folder: string): Comparison {
  const { config } = project;
  const [address, standby] = sidesOf(config, cluster)
    .map((side) => functionAddressOf(project, side))
    .map(({ url, ca }) => ({ url, caBundle: ca && btoa(ca) }));
  const chart = chartOf(config, cluster, address!, standby);
  if (existsSync(folder) && !statSync(folder).isDirectory()) throw new Failure(`${folder} is not a folder`);

  const files = Object.entries(chart.files).map(([name, text]) => {
    const path = join(folder, name);
    return { name, text, exists: lstatSync(path, { throwIfNoEntry: false }), own: ownTextAt(path) };
  });
  const refusals = files
    .filter(({ exists, own }) => exists && own === undefined)
    .map(({ name }) => `Postern did not write ${name}; move it, or choose another folder`);

  const earlier = recordIn(folder);
  const known = new Set(handlersOf(config).map(({ name }) => name));
  const unenforced = earlier?.enforced.filter((name) => !chart.enforced.includes(name)) ?? [];
  const dropped = unenforced.filter(
    (name) => !known.has(name) && !isRetired(shortHash(name), config.retired),
  );
  if (earlier && earlier.project !== projectName(config))
    refusals.push(`it is the chart of the project "${earlier.project}"; choose another folder`);
  else if (dropped.length > 0) refusals.push(describeDropped(dropped));
  if (!files[0]?.exists && files.some(({ own }) => own !== undefined))
    refusals.push(`${CHART_FILE}, which says what the chart enforces, is gone; restore it`);

  let state: Comparison["state"] = "stale";
  if (files.every(({ own, text }) => own === text)) state = "current";
  if (files.every(({ exists }) => !exists)) state = "missing";
  return { ...chart, folder, state, refusals, loosened: unenforced.filter((name) => known.has(name)) };
}

function leftOverIn(root: string, config: Config): string[] {
  const entries = existsSync(root) ? readdirSync(root, { withFileTypes: true }) : [];
  return entries
    .filter((entry) => entry.isDirectory() && !Object.hasOwn(config.clusters, entry.name))
    .map(({ name }) => join(root, name))
    .filter((folder) => recordIn(folder)?.project === projectName(config))
    .sort();
}

/** Undefined unless Postern wrote the file. git may have checked it out with CRLF. */
function ownTextAt(path: string): string | undefined {
  if (!lstatSync(path, { throwIfNoEntry: false })?.isFile()) return undefined;
  const text = readText(path).replaceAll("\r\n", "\n");
  return text.startsWith(CHART_HEADER) ? text : undefined;
}

const descriptionSchema = z.object({
  annotations: z.object({ [PROJECT_LABEL]: z.string(), [HANDLERS_ANNOTATION]: z.string() }),
});

/** What the chart in a folder says of itself, if Postern wrote one there. */
function recordIn(folder: string): { project: string; enforced: string[] } | undefined {
  const path = join(folder, CHART_FILE);
  if (ownTextAt(path) === undefined) return undefined;
  const annotations = descriptionSchema.safeParse(readDocuments(path)[0]?.value).data?.annotations;
  if (!annotations) throw new Failure(`${path} no longer says what the chart enforces; restore it`);
  return {
    project: annotations[PROJECT_LABEL],
    enforced: annotations[HANDLERS_ANNOTATION].match(/\S+/g) ?? [],
  };
}
