// The stored workloads that a build would refuse, for `plan --impact`.

import { handlersOf } from "../../../shared/admission/config.ts";
import { groupBy, unique } from "../../../shared/values/collections.ts";
import { startProgress } from "../../base/progress.ts";
import { changesOf, type RuleChange } from "../../fleet/changes.ts";
import type { Plan } from "../../fleet/plan.ts";
import { acrossClusters, type FleetResults } from "../../fleet/targets.ts";
import type { Project } from "../../project/project.ts";
import { environmentOf } from "../../project/secrets.ts";
import { auditCluster, type ClusterScan } from "./cluster.ts";
import type { AuditFinding, Identity } from "./report.ts";

export interface Refusal extends Identity {
  handler: string;
  message: string;
  /** What the build does to the handler. Undefined if nothing, or if the running rules are not known. */
  rule?: RuleChange["change"];
}

export interface Impact {
  cluster: string;
  objects: number;
  /** Those under added or changed rules come first. */
  refused: Refusal[];
  /** What could not be judged. With any, `refused` may be incomplete. */
  gaps: string[];
}

export async function findImpacts(
  { config, root }: Project,
  plans: readonly Plan[],
): Promise<FleetResults<Impact>> {
  const progress = startProgress("judging objects", 0);
  const scan = { config, handlers: handlersOf(config), bindings: environmentOf(root), progress };
  const results = await acrossClusters("auditing clusters", plans, async (plan) =>
    impactOf(plan, await auditCluster(plan, scan)),
  );
  progress.finish();
  return results;
}

function impactOf(plan: Plan, { objects, workloads, gaps }: ClusterScan): Impact {
  const changes = new Map(changesOf(plan)?.map(({ handler, change }) => [handler, change]));
  const refuses = ({ outcome }: AuditFinding): boolean => outcome === "refused";

  const refused = workloads.flatMap(({ apiVersion, kind, namespace, name, findings }) =>
    [...groupBy(findings.filter(refuses), ({ handler }) => handler)].flatMap(([handler, own]) =>
      unique(own.map(({ message }) => message)).map((message): Refusal => ({
        apiVersion,
        kind,
        namespace,
        name,
        handler,
        message,
        rule: changes.get(handler),
      })),
    ),
  );
  const errors = workloads.flatMap(({ findings }) => findings.filter(({ outcome }) => outcome === "error"));
  const broken = unique(errors.map(({ handler }) => handler));
  return {
    cluster: plan.name,
    objects,
    refused: [...refused.filter(({ rule }) => rule), ...refused.filter(({ rule }) => !rule)],
    gaps: [
      ...gaps.map(({ message }) => message),
      ...broken.map((handler) => `${handler} could not judge some objects; postern audit says which and why`),
    ],
  };
}
