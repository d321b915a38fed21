import { Failure } from "../base/failure.ts";
import { note } from "../base/terminal.ts";
import { failOver } from "../fleet/failover.ts";
import { acrossClusters, WHILE_WAITING } from "../fleet/targets.ts";
import { secretsOf } from "../project/secrets.ts";
import { conclude } from "./apply.ts";
import type { ExitCode } from "./program.ts";
import { loadFleet, type FleetOptions } from "./selection.ts";

interface Options extends FleetOptions {
  back?: boolean;
  force?: boolean;
}

export async function run(options: Options): Promise<ExitCode> {
  const { project, targets: selected } = await loadFleet(options);
  // A cluster that was asked for by name is not passed over.
  const targets = selected.filter(({ cluster }) => cluster.standby !== undefined || options.cluster);
  if (targets.length === 0) throw new Failure("none of these clusters has a standby");
  for (const { name } of selected.filter((one) => !targets.includes(one))) note(`${name} has no standby`);

  const failover = { project, secrets: secretsOf(project), back: options.back, force: options.force };
  const moved = await acrossClusters(
    "moving",
    targets,
    (target) => failOver(failover, target),
    WHILE_WAITING,
  );
  return conclude(moved, [], options);
}
