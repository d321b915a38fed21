// What no command does to a cluster by accident. `--yes` and `--force` override none of it.

import { isRetired } from "../../shared/http/addresses.ts";
import { unique } from "../../shared/values/collections.ts";
import { shortHash } from "../../shared/values/hash.ts";
import { Failure } from "../base/failure.ts";
import { shellWord } from "../base/terminal.ts";
import type { Configuration } from "../kube/webhook.ts";
import { basesIn, clusterNamesIn, idsOf, unenforcedBy } from "../manifests/addresses.ts";
import { namesOf, planFor, type Plan } from "./plan.ts";
import type { ClusterFailure } from "./targets.ts";

export function refusalsAmong(plans: readonly Plan[], takeOver?: readonly string[]): ClusterFailure[] {
  return plans.flatMap((plan) => refusalsOf(plan, takeOver).map((error) => ({ cluster: plan.name, error })));
}

/** `takeOver` has the URLs and cluster names whose webhooks the operator has asked to replace. */
export function refusalsOf(plan: Plan, takeOver: readonly string[] = []): string[] {
  const foreign = findForeign(plan, takeOver);
  // Another installation's handlers are beside the point until it is to be taken over.
  if (foreign.length > 0) return foreign;
  const dropped = droppedBy(plan);
  return dropped.length === 0 ? [] : [describeDropped(dropped)];
}

export function describeDropped(names: readonly string[]): string {
  return (
    `it enforces ${names.join(", ")}, which this config lacks. If this checkout is out of date, update it. ` +
    `If the removal is meant, add to the config: retired: ${JSON.stringify(names)}`
  );
}

export function findForeign(plan: Plan, takeOver: readonly string[] = []): string[] {
  const allowed = takeOver.map((text) => text.replace(/\/+$/, ""));
  const names = findOtherNames(plan).filter((other) => !allowed.includes(other));
  const urls = findOtherUrls(plan).filter((url) => !allowed.includes(url));
  return [
    ...names.map(
      (other) =>
        `${wrongCluster(plan.name, other)} If it has been renamed, pass --take-over ${shellWord(other)} to apply`,
    ),
    ...urls.map(
      (url) =>
        `its webhooks call ${url}, which is another endpoint or another project. ` +
        `To move it to ${plan.destination.url}, pass --take-over ${shellWord(url)}`,
    ),
  ];
}

/** The names that the cluster is installed under, besides its own. */
export function findOtherNames({ name, live }: Plan): string[] {
  return clusterNamesIn(live).filter((other) => other !== name);
}

/** The functions that the cluster calls, besides its own. */
export function findOtherUrls({ live, desired, destination }: Plan): string[] {
  const ours = [destination.url, ...basesIn(desired)];
  return basesIn(live).filter((url) => !ours.includes(url));
}

export function wrongCluster(name: string, other: string): string {
  return `this cluster is installed as "${other}", not "${name}"; is the context right?`;
}

/** Rejects if somebody has turned on a fail-closed handler since the plan was made, or moved the cluster, which the plan would undo. */
export function requireAsPlanned(plan: Plan, now: readonly Configuration[]): void {
  const url = basesIn(now).find((one) => !basesIn([...plan.live, ...plan.desired]).includes(one));
  if (url !== undefined)
    throw new Failure(`its webhooks have been moved to ${url} since this began. Run the command again`);
  const added = unenforcedBy(now, [...plan.live, ...plan.desired]);
  if (added.length === 0) return;
  const names = namesOf(added, { ...plan, live: [...now] }).join(", ");
  throw new Failure(
    `another deploy or apply has turned on ${names} since this one began. Let it finish, update this checkout, and try again`,
  );
}

/** The same plan against what is live by now. */
export async function planAgain(plan: Plan): Promise<Plan> {
  const current = await planFor(plan);
  requireAsPlanned(plan, current.live);
  return current;
}

/** The fail-closed handlers that the cluster calls, and the release neither has nor has retired. */
export function droppedBy(plan: Plan): string[] {
  const known = new Set(plan.handlerNames.map(shortHash));
  const hashes = unenforcedBy(plan.live, plan.desired);
  return namesOf(
    hashes.filter((hash) => !known.has(hash) && !isRetired(hash, plan.retired)),
    plan,
  );
}

/** The entries of `retired` that none of these clusters calls any more. */
export function needlessRetirements(plans: readonly Plan[]): string[] {
  const ids = unique(plans.flatMap(({ live }) => idsOf(live)));
  return (plans[0]?.retired ?? []).filter((name) => !ids.some((id) => isRetired(id, [name])));
}
