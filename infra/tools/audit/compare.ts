// `audit --compare`: judges each stored object as the old engine's own scan does.

import { handlersOf } from "../../../shared/admission/config.ts";
import type { Handler } from "../../../shared/admission/handler.ts";
import { unique } from "../../../shared/values/collections.ts";
import { startProgress, type Progress } from "../../base/progress.ts";
import { acrossClusters, type FleetResults, type Target } from "../../fleet/targets.ts";
import type { Project } from "../../project/project.ts";
import { environmentOf } from "../../project/secrets.ts";
import { Comparer, type Comparison } from "./comparer.ts";
import { selectHandlers, type AuditFilter } from "./fleet.ts";
import { creationRulesOf } from "./listings.ts";
import { readOldRecords } from "./old-engines.ts";
import { startReplay } from "./replay.ts";
import { Rules } from "./rules.ts";
import { walk } from "./walk.ts";

export async function compareFleet(
  project: Project,
  targets: readonly Target[],
  filter: AuditFilter,
): Promise<FleetResults<Comparison>> {
  const progress = startProgress("judging objects", 0);
  const chosen = selectHandlers(project.config, targets, filter.handler);
  const results = await acrossClusters("comparing clusters", targets, (target) =>
    compareCluster(project, target, {
      chosen,
      namespaces: filter.namespace && unique(filter.namespace),
      progress,
    }),
  );
  progress.finish();
  return results;
}

interface Scope {
  chosen: readonly Handler[];
  namespaces: string[] | undefined;
  progress: Progress;
}

async function compareCluster(
  project: Project,
  target: Target,
  { chosen, namespaces, progress }: Scope,
): Promise<Comparison> {
  const records = await readOldRecords(await target.connect(), namespaces);
  const rules = new Rules(project, target.cluster, chosen);
  // Neither engine's scan runs mutators.
  const handlers = handlersOf(project.config).filter(({ name }) => rules.ofHandler(name));
  const options = {
    config: { ...project.config, handlers },
    namespaces,
    bindings: environmentOf(project.root),
  };
  const replay = await startReplay(target, creationRulesOf(handlers, target.cluster), options);
  const comparer = new Comparer(target, records, rules, replay);
  await walk(replay, { name: target.name, namespaces, progress }, (object, listing) =>
    comparer.visit(object, listing),
  );
  return comparer.finish();
}
