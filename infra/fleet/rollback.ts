// Finds the release that an endpoint goes back to, and plans its clusters for it.

import { unique } from "../../shared/values/collections.ts";
import { own } from "../../shared/values/json.ts";
import { Failure } from "../base/failure.ts";
import { note, shellWord } from "../base/terminal.ts";
import { destinationsIn, withDestination } from "../manifests/addresses.ts";
import { requireEndpoint } from "../project/endpoints.ts";
import type { Entry, History, RecordedBuild } from "./history.ts";
import { isInstalled, planFor, type Plan } from "./plan.ts";
import { credentialsOf } from "./release.ts";
import { idleLinksTo, publishIdle, type Rollout } from "./rollout.ts";
import { askFunction } from "./running.ts";
import type { ClusterFailure, Target } from "./targets.ts";

/** The entries that are left after a rollback. The first is the one to go back to. */
export function entriesAfterRollback(
  endpoint: string,
  { entries, problems }: History,
  running: string | undefined,
): [Entry, ...Entry[]] {
  // Something other than `deploy` has published a build since the last one was recorded.
  const isUnrecorded = running !== undefined && !entries.some(({ version }) => version === running);
  const [target, ...rest] = isUnrecorded && entries[0]?.isProven ? entries : entries.slice(1);
  if (target) return [target, ...rest];
  const advice = "Check out the commit to return to, and deploy it";
  if (problems.length === 0) throw new Failure(`no earlier release of ${endpoint} is on record. ${advice}`);
  throw new Failure(
    [`no earlier release of ${endpoint} can be read. ${advice}, or mend this:`, ...problems].join("\n  "),
  );
}

/** Undefined for a cluster that does not have the webhooks. */
export async function planRollback(plan: Plan, { releases }: RecordedBuild): Promise<Plan | undefined> {
  if (!isInstalled(plan)) return undefined;
  const release = own(releases, plan.name);
  if (!release)
    throw new Failure(
      "the earlier release does not have this cluster, and would answer none of its calls; revert the rules in the config, and deploy",
    );
  const then = release.credentials;
  const now = credentialsOf(plan.cluster);
  // A function accepts its own epoch and the next.
  if (then.auth !== now.auth || ![now.keyEpoch, now.keyEpoch - 1].includes(then.keyEpoch))
    throw new Failure(
      "the earlier release would not accept its credentials; revert the rules in the config, and deploy",
    );
  // `customize` may have given the webhooks another address.
  const { url, caBundle } = destinationsIn(plan.desired)[0] ?? plan.destination;
  const destination = { ...plan.destination, url, caBundle };
  const desired = release.desired.map((configuration) => ({
    ...configuration,
    webhooks: configuration.webhooks?.map((webhook) => withDestination(webhook, destination)),
  }));
  // What was retired then may be back in force now, and its loss must be asked for like any other.
  const back = await planFor({ ...plan, ...release, desired, retired: [] });
  if (then.keyEpoch !== now.keyEpoch)
    back.actionsRequired.push(`the tokens of keyEpoch ${then.keyEpoch} will work again`);
  return back;
}

/** Takes the standbys of these clusters back too, unless they are there already or other clusters call them. */
export async function rollBackStandbys(
  rollout: Rollout,
  build: RecordedBuild,
  plans: readonly Plan[],
  fleet: readonly Target[],
): Promise<ClusterFailure[]> {
  const { project, secrets } = rollout;
  const failures: ClusterFailure[] = [];
  for (const name of unique(plans.flatMap(({ cluster }) => cluster.standby ?? []))) {
    const endpoint = requireEndpoint(project.config, name);
    const links = await idleLinksTo(rollout, endpoint, plans);
    if ((await askFunction(project, links[0]!.cluster, secrets))?.version === build.version) continue;
    if (fleet.some(({ cluster }) => cluster.endpoint === name))
      note(
        `${name} stands by for these clusters, and others call it. To take it back too, run: postern rollback --endpoint ${shellWord(name)}`,
      );
    else failures.push(...(await publishIdle(rollout, endpoint, build, links)));
  }
  return failures;
}
