// What `deploy` checks before it changes anything. A function is shared, so it changes for every cluster of its endpoint.

import { clustersOf } from "../../shared/admission/config.ts";
import { isRetired } from "../../shared/http/addresses.ts";
import { unique } from "../../shared/values/collections.ts";
import { failOn, Failure } from "../base/failure.ts";
import { note, shellWord } from "../base/terminal.ts";
import type { Access } from "../kube/connect.ts";
import { destinationsIn, enforcedIdsOf, idsOf } from "../manifests/addresses.ts";
import { projectName } from "../manifests/webhooks.ts";
import { versionOf, rulesIn } from "../project/build.ts";
import type { Endpoint } from "../project/endpoints.ts";
import type { Project } from "../project/project.ts";
import { ENV_FILE, environmentOf, storeNewSecret, type Secrets } from "../project/secrets.ts";
import { changesOf, compareRules, describeChange, type RuleChange } from "./changes.ts";
import { readInstalled } from "./configurations.ts";
import { findForeign, findOtherNames, findOtherUrls, refusalsAmong } from "./guards.ts";
import { isInstalled, namesOf, planCluster, planClusters, type Plan } from "./plan.ts";
import { haltOn, type Rollout } from "./rollout.ts";
import { askFunction } from "./running.ts";
import { locateAll } from "./standby.ts";
import { acrossClusters, describeFailure, targetOf, type ClusterFailure, type Target } from "./targets.ts";
import { findGap, requireLasting, tokensOutliveDeploy } from "./widening.ts";

export function everyTarget(project: Project, { kubeconfig }: Access): Target[] {
  return clustersOf(project.config).map((cluster) => targetOf(project, cluster, { kubeconfig }));
}

/** Creates the secret on a first run. Anywhere else a new secret would lock every installed cluster out. */
export async function ensureSecret(project: Project, options: Access & { force?: boolean }): Promise<void> {
  if (environmentOf(project.root).POSTERN_SECRET !== undefined) return;
  const found = await acrossClusters("looking", everyTarget(project, options), async ({ name, connect }) => {
    const installed = await readInstalled(await connect(), projectName(project.config));
    return destinationsIn(installed).length > 0 ? [`${name}: it already has this project's webhooks`] : [];
  });
  failOn("POSTERN_SECRET is not set, and this may not be a first run. Set it to the function's secret:", [
    ...found.values.flat(),
    ...(options.force ? [] : found.failures.map(describeFailure)),
  ]);
  storeNewSecret(project.root);
  note(
    `Created a secret in ${ENV_FILE}. Keep a copy: every later deploy needs it, and the host will not give it back.`,
  );
}

export interface Scope {
  /** In the order of the deploy. */
  endpoints: readonly Endpoint[];
  selected: readonly Target[];
  /** Every cluster of the config. */
  fleet: readonly Target[];
  takeOver?: readonly string[];
}

export interface Survey {
  plans: Plan[];
  /** The clusters that call these endpoints, and are not selected. */
  others: Plan[];
  /** What `--force` has passed over. */
  failures: ClusterFailure[];
}

/** Plans the selected clusters, and halts unless they and all others that call these endpoints are ready. */
export async function survey(rollout: Rollout, scope: Scope): Promise<Survey> {
  const { project, secrets } = rollout;
  const { endpoints, selected, takeOver } = scope;
  const fleet = await locateAll(project, scope.fleet);
  const isDeployed = ({ cluster }: Target): boolean =>
    endpoints.some(({ name }) => name === cluster.endpoint);
  const unselected = fleet.filter(({ name }) => !selected.some((one) => one.name === name));
  const sharing = unselected.filter(isDeployed);

  const planned = await planClusters(project, selected, secrets);
  const shared = await planClusters(project, sharing, secrets);
  const others = shared.values.filter((plan) => findForeign(plan).length === 0);
  // One of these may be moving, and still call an endpoint of this deploy. One that cannot be read is let be.
  const elsewhere = await acrossClusters(
    "looking",
    unselected.filter((target) => !isDeployed(target)),
    (target) => planCluster(project, target, secrets.POSTERN_SECRET),
  );
  const moving = [...planned.values, ...shared.values, ...elsewhere.values].filter((plan) =>
    isLeftBehind(plan, scope),
  );
  const stranded = await acrossClusters("checking", moving, (plan) => checkLeftBehind(plan, secrets));
  const refusals = [
    ...refusalsAmong([...planned.values, ...others], takeOver),
    ...planned.values.flatMap((plan) => findRenaming(plan, takeOver)),
    ...stranded.failures,
  ];
  failOn("the function was not deployed:", refusals.map(describeFailure));

  for (const { cluster, error } of shared.failures)
    note(`${cluster} is not selected, and could not be read: ${error}`);
  const checked = await acrossClusters("checking the other clusters", sharing, (target) => {
    const plan = shared.values.find(({ name }) => name === target.name);
    return plan ? checkUnselected(plan, secrets) : checkUnreachable(project, target, secrets);
  });
  const failures = [...planned.failures, ...checked.failures];
  haltOn(failures, rollout);
  return { plans: planned.values, others, failures };
}

/** A version that has only one of the two names cannot serve the cluster before and after. */
function findRenaming(plan: Plan, takeOver: readonly string[] = []): ClusterFailure[] {
  if (findOtherUrls(plan).length > 0) return [];
  return findOtherNames(plan)
    .filter((old) => takeOver.includes(old))
    .map((old) => ({
      cluster: plan.name,
      error:
        `a deploy cannot rename a cluster. With both names in the config, deploy with --cluster ${shellWord(old)}, ` +
        `then run: postern apply --cluster ${shellWord(plan.name)} --take-over ${shellWord(old)}`,
    }));
}

/** Whether it belongs to one endpoint, and will still call another when that one is deployed. */
function isLeftBehind(plan: Plan, { endpoints, selected }: Scope): boolean {
  const urls = findOtherUrls(plan);
  const called = endpoints.findIndex(({ url = "" }) => urls.includes(url.replace(/\/+$/, "")));
  const own = endpoints.findIndex(({ name }) => name === plan.cluster.endpoint);
  const movesFirst = selected.some(({ name }) => name === plan.name) && own < called;
  return called !== -1 && !movesFirst;
}

/** Nothing widens such a cluster, so the new version must serve it as it is. Here `retired` is no excuse. */
async function checkLeftBehind(plan: Plan, secrets: Secrets): Promise<void> {
  const missing = unique(namesOf(unservedIds(plan), plan));
  if (missing.length === 0 && (await tokensOutliveDeploy(plan, secrets))) return;
  const [url = ""] = findOtherUrls(plan);
  const harm = missing.length > 0 ? `does not run ${missing.join(", ")} for it` : "would refuse its token";
  throw new Failure(
    `it still calls ${url}, and the new version ${harm}. ` +
      `Move it first: postern deploy --endpoint ${shellWord(plan.cluster.endpoint)} --take-over ${shellWord(url)}`,
  );
}

/** The live IDs that the new version will not run as they are run now. */
function unservedIds({ live, desired }: Plan): string[] {
  const served = idsOf(desired);
  const enforced = enforcedIdsOf(desired);
  return [
    ...idsOf(live).filter((id) => !served.includes(id)),
    ...enforcedIdsOf(live).filter((id) => !enforced.includes(id)),
  ];
}

/** A cluster that is not selected keeps its webhooks, and must get from the new version just what it gets now. */
async function checkUnselected(plan: Plan, secrets: Secrets): Promise<void> {
  if (!isInstalled(plan) || findForeign(plan).length > 0) return;
  requireUnchanged(changesOf(plan));
  const missing = unservedIds(plan).filter((id) => !isRetired(id, plan.retired));
  if (missing.length > 0)
    throw new Failure(
      `it is not selected, and calls ${unique(namesOf(missing, plan)).join(", ")}, which the new version does not run there`,
    );
  await requireLasting(plan, secrets);
}

/** The function can tell what it does for a cluster that cannot be reached. */
async function checkUnreachable(project: Project, { cluster }: Target, secrets: Secrets): Promise<void> {
  const running = await askFunction(project, cluster, secrets);
  if (running?.version === versionOf(project)) return;
  requireUnchanged(
    running?.rules && compareRules(running.rules, rulesIn(project, cluster), project.config.retired),
  );
}

function requireUnchanged(changes: readonly RuleChange[] | undefined): void {
  if (changes?.length === 0) return;
  const effect = changes
    ? `would change what it gets: ${changes.map(describeChange).join("; ")}`
    : "may change what it gets";
  throw new Failure(
    `it is not selected, and the function that it shares ${effect}. Select it too, or give it an endpoint of its own`,
  );
}

/** What the operator must agree to before a deploy, besides each cluster's own changes. */
export async function concernsAbout(
  { project, secrets }: Rollout,
  endpoints: readonly Endpoint[],
  plans: readonly Plan[],
): Promise<string[]> {
  return [
    ...droppedClusters(project, plans),
    ...(await strandedSyncs(plans, secrets)),
    ...plans.flatMap((plan) => findGap(plan) ?? []),
    ...suspendedCanaries(endpoints, plans),
  ];
}

function suspendedCanaries(endpoints: readonly Endpoint[], plans: readonly Plan[]): string[] {
  return endpoints.slice(0, -1).flatMap(({ name }) => {
    const own = plans.filter(({ cluster }) => cluster.endpoint === name);
    if (own.length === 0 || own.some(({ suspension }) => !suspension)) return [];
    return `every cluster of ${name} is suspended, so no live request will try the build before the next endpoint gets it`;
  });
}

function droppedClusters({ config }: Project, plans: readonly Plan[]): string[] {
  return unique(plans.flatMap(({ running }) => running?.clusters ?? []))
    .filter((name) => !Object.hasOwn(config.clusters, name))
    .map(
      (name) =>
        `"${name}" is leaving the config. If it still has the webhooks, they will fail: run \`postern remove --context\` there first`,
    );
}

/** `sync` inside a cluster holds a token of the same epoch and secret as the URLs that are about to be retired. */
async function strandedSyncs(plans: readonly Plan[], secrets: Secrets): Promise<string[]> {
  const concerns: string[] = [];
  for (const plan of plans.filter(({ feeds }) => feeds.length > 0)) {
    if (await tokensOutliveDeploy(plan, secrets)) continue;
    concerns.push(
      `${plan.name} gets new credentials. If sync runs inside it, apply \`postern sync --rbac\` again, or its facts go stale`,
    );
  }
  return concerns;
}
