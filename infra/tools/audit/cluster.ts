import { handlersOf } from "../../../shared/admission/config.ts";
import { modeIn } from "../../../shared/admission/contract.ts";
import type { Handler } from "../../../shared/admission/handler.ts";
import type { UnknownObject } from "../../../shared/kubernetes/objects.ts";
import { WORKLOAD_KINDS } from "../../../shared/kubernetes/pods.ts";
import type { Progress } from "../../base/progress.ts";
import type { Target } from "../../fleet/targets.ts";
import { SecretData } from "../../kube/secret-data.ts";
import { exemptNamespaces } from "../../manifests/exemptions.ts";
import { findingsOn } from "./findings.ts";
import { creationRulesOf, type Listing } from "./listings.ts";
import { hasFinished, isBuiltIn, isSuperseded } from "./origins.ts";
import { startReplay, type ReplayOptions } from "./replay.ts";
import type { ClusterAudit, ObjectFinding, Workload } from "./report.ts";
import { walk } from "./walk.ts";
import { FindingsByWorkload } from "./workloads.ts";

interface ScanOptions extends ReplayOptions {
  /** Those to report on. The config's other mutators still run, because validators judge their result. */
  handlers: readonly Handler[];
  progress: Progress;
}

export interface ClusterScan extends ClusterAudit {
  workloads: Workload[];
  /** The objects that reached a handler. The others are exempt, or outside every match. */
  judged: number;
  /** Those that are neither the API server's own nor in an exempt namespace. */
  ofUsers: number;
  /** Undefined when they could not be read. */
  namespaces?: string[];
}

/** Judges each stored object, holding one page at a time. */
export async function auditCluster(target: Target, scan: ScanOptions): Promise<ClusterScan> {
  const { name, cluster } = target;
  const { config, progress } = scan;
  const creations = creationRulesOf(scan.handlers, cluster);
  const replay = await startReplay(target, creations, scan);
  const mutators = new Set(handlersOf(config).flatMap((one) => (one.type === "mutator" ? one.name : [])));
  const workloads = new FindingsByWorkload();
  let objects = 0;
  let judged = 0;
  let withoutCall = 0;
  let ofUsers = 0;
  // A run that is over stays for a while after its CronJob is fixed. It matters only to those that see nothing else of it.
  const judgedElsewhere = new Set([
    ...mutators,
    ...(replay.listings.find(({ kind }) => kind.kind === "CronJob")?.handlers ?? []),
  ]);
  const refusing = new Set(
    scan.handlers
      .filter((one) => one.type === "validator" && modeIn(one.mode, cluster) === "deny")
      .map((one) => one.name),
  );

  function asItEnds(finding: ObjectFinding, { kind }: UnknownObject): ObjectFinding {
    const { handler, outcome, exception } = finding;
    // A template draws only a warning, but its pods are refused.
    if (outcome === "warned" && refusing.has(handler) && WORKLOAD_KINDS.some((one) => one === kind))
      return { ...finding, outcome: "refused" };
    const expires =
      exception?.index === undefined ? undefined : config.exceptions?.[exception.index]?.expires;
    return exception && expires ? { ...finding, exception: { ...exception, expires } } : finding;
  }

  async function judge(object: UnknownObject, listing: Listing): Promise<void> {
    // Any mutator that broke may have kept the object from the validators.
    const isWanted = ({ handler, outcome }: ObjectFinding): boolean =>
      listing.handlers.has(handler) || (outcome === "error" && mutators.has(handler));
    if (isSuperseded(object)) return;
    const verdict = await replay.admit(object, listing);
    const findings = findingsOn(object, verdict)
      .filter((one) => isWanted(one) && !(hasFinished(object) && judgedElsewhere.has(one.handler)))
      .map((one) => asItEnds(one, object));
    if (findings.length > 0) {
      const secrets = new SecretData([object, verdict.object, ...replay.secretFacts]);
      for (const one of findings) workloads.add(object, { ...one, message: secrets.hideInText(one.message) });
    }
    objects++;
    if (!isBuiltIn(object) && !exemptNamespaces(cluster).includes(object.metadata.namespace ?? "")) ofUsers++;
    if (verdict.reached.some(({ duty }) => listing.handlers.has(duty.handler.name))) judged++;
    if (!(await replay.needsCall(verdict))) withoutCall++;
  }

  await walk(replay, { name, progress, namespaces: scan.namespaces }, judge);
  await workloads.moveToControllers(replay.api, scan.namespaces);
  return {
    name,
    objects,
    withoutCall,
    judged,
    ofUsers,
    handlers: creations.map(({ handler }) => handler),
    gaps: replay.gaps,
    workloads: workloads.sorted(name),
    namespaces: replay.labels && [...replay.labels.keys()],
  };
}
