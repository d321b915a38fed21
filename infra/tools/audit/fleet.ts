import { clustersOf, handlersOf, type Config } from "../../../shared/admission/config.ts";
import { dutiesOf } from "../../../shared/admission/contract.ts";
import { exceptionsFor } from "../../../shared/admission/exceptions.ts";
import type { Handler } from "../../../shared/admission/handler.ts";
import { unique } from "../../../shared/values/collections.ts";
import { Failure } from "../../base/failure.ts";
import { startProgress } from "../../base/progress.ts";
import { acrossClusters, type Target } from "../../fleet/targets.ts";
import { reviewExceptions } from "../../project/exceptions.ts";
import type { Project } from "../../project/project.ts";
import { environmentOf } from "../../project/secrets.ts";
import { auditCluster, type ClusterScan } from "./cluster.ts";
import { creationRulesOf } from "./listings.ts";
import type { AuditReport } from "./report.ts";

export interface AuditFilter {
  namespace?: string[];
  handler?: string[];
}

export async function auditFleet(
  { config, root }: Project,
  targets: readonly Target[],
  filter: AuditFilter,
): Promise<AuditReport> {
  const auditedAt = new Date().toISOString();
  const handlers = selectHandlers(config, targets, filter.handler);
  const namespaces = filter.namespace && unique(filter.namespace);
  if (namespaces?.includes("")) throw new Failure("--namespace needs a name");
  const running = handlersOf(config).filter((one) => one.type === "mutator" || handlers.includes(one));
  const progress = startProgress("judging objects", 0);
  const scan = {
    config: { ...config, handlers: running },
    handlers,
    namespaces,
    bindings: environmentOf(root),
    progress,
  };
  const { values, failures } = await acrossClusters("auditing clusters", targets, (target) =>
    auditCluster(target, scan),
  );
  progress.finish();

  const scanned = targets.map(({ name, cluster }): ClusterScan => {
    const audited = values.find((one) => one.name === name);
    if (audited) return audited;
    const missed = creationRulesOf(handlers, cluster).map(({ handler }) => handler);
    const gaps = failures
      .filter((one) => one.cluster === name)
      .map(({ error }) => ({ message: error, handlers: missed }));
    return { name, objects: 0, withoutCall: 0, judged: 0, ofUsers: 0, handlers: missed, gaps, workloads: [] };
  });
  // A misspelt namespace would otherwise pass as clean.
  const absent = namespaces?.find((name) => scanned.every((one) => one.namespaces?.includes(name) === false));
  if (absent !== undefined) throw new Failure(`no audited cluster has a namespace "${absent}"`);

  // A cluster that is still empty is clean. Otherwise, an audit that judged nothing was asked the wrong thing.
  const isEmpty = !namespaces && scanned.every((one) => one.ofUsers === 0 && one.handlers.length > 0);
  if (!isEmpty && scanned.every(({ judged, gaps }) => judged === 0 && gaps.length === 0))
    for (const one of scanned) one.gaps.push({ message: whyNothingWasJudged(one), handlers: one.handlers });

  const workloads = scanned.flatMap((one) => one.workloads);
  const findings = workloads.flatMap((one) => one.findings);
  const complete =
    scanned.every(({ gaps }) => gaps.length === 0) && findings.every(({ outcome }) => outcome !== "error");
  const isWhole = complete && !namespaces && !filter.handler && targets.length === clustersOf(config).length;
  const used = new Set([
    ...findings.flatMap(({ exception }) => exception?.index ?? []),
    ...untriedExceptions(config),
  ]);
  const named = new Set([
    ...scanned.flatMap((one) => one.handlers),
    ...findings.map(({ handler }) => handler),
  ]);
  return {
    auditedAt,
    complete,
    namespaces,
    handlers: running.map(({ name }) => name).filter((name) => named.has(name)),
    clusters: scanned.map(({ name, objects, withoutCall, handlers, gaps }) => ({
      name,
      objects,
      withoutCall,
      handlers,
      gaps,
    })),
    workloads,
    exceptions: reviewExceptions(config, isWhole ? used : undefined),
  };
}

function whyNothingWasJudged({ handlers, objects }: ClusterScan): string {
  if (handlers.length === 0)
    return "nothing was judged: no handler here validates a creation or mutates a pod";
  if (objects === 0) return "nothing was judged: there is no object of a kind that the handlers match";
  return "nothing was judged: every object is exempt, or outside the handlers' namespaces, selectors and conditions";
}

/** The exceptions for handlers that an audit never runs, such as one of deletions. It cannot call them unused. */
function untriedExceptions(config: Config): number[] {
  return clustersOf(config).flatMap((cluster) =>
    handlersOf(config)
      .filter((one) => dutiesOf(one, cluster).length > 0 && creationRulesOf([one], cluster).length === 0)
      .flatMap((one) => exceptionsFor(config.exceptions ?? [], one, cluster))
      .map(({ index }) => index),
  );
}

export function selectHandlers(
  config: Config,
  targets: readonly Target[],
  names?: readonly string[],
): Handler[] {
  const all = handlersOf(config);
  if (!names) return all;
  return unique(names).map((name) => {
    const handler = all.find((one) => one.name === name);
    if (!handler)
      throw new Failure(`no handler is named "${name}"; there are ${all.map((one) => one.name).join(", ")}`);
    if (targets.every(({ cluster }) => creationRulesOf([handler], cluster).length === 0))
      throw new Failure(
        `cannot audit ${name}: in these clusters it validates no creation and mutates no pod`,
      );
    return handler;
  });
}
