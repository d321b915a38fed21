import { findDamage } from "../fleet/damaged-facts.ts";
import { planCluster } from "../fleet/plan.ts";
import { findRunning } from "../fleet/running.ts";
import { idleLinkOf } from "../fleet/standby.ts";
import { statusOf } from "../fleet/status.ts";
import { acrossClusters } from "../fleet/targets.ts";
import { secretsOf } from "../project/secrets.ts";
import { renderStatuses } from "./output/status.ts";
import type { ExitCode } from "./program.ts";
import { loadFleet, report, type FleetOptions } from "./selection.ts";

export async function run(options: FleetOptions): Promise<ExitCode> {
  const { project, targets } = await loadFleet(options);
  const secrets = secretsOf(project);
  const { values: statuses, failures } = await acrossClusters("measuring", targets, async (target) => {
    const plan = await planCluster(project, target, secrets.POSTERN_SECRET);
    return statusOf(
      plan,
      () => findRunning(project, plan, secrets),
      (link) => findDamage(project, link, secrets),
      await idleLinkOf(project, plan, secrets.POSTERN_SECRET),
    );
  });
  const unreachable = failures.map(({ cluster }) => cluster);
  report(options, [renderStatuses(statuses, unreachable)], statuses, failures);
  if (failures.length > 0) return 2;
  return statuses.every(({ state, warnings }) => state === "in sync" && warnings.length === 0) ? 0 : 1;
}
