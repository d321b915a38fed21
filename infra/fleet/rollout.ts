// Takes one endpoint and its clusters to a release: widen, publish, narrow. `deploy` and `rollback` share it.

import { setTimeout as sleep } from "node:timers/promises";
import { Failure, failOn } from "../base/failure.ts";
import { note } from "../base/terminal.ts";
import { publisherOf, restoreBuild } from "../hosts/index.ts";
import { enforcedIdsOf, idsOf, unenforcedBy } from "../manifests/addresses.ts";
import { projectName } from "../manifests/webhooks.ts";
import type { Endpoint } from "../project/endpoints.ts";
import type { Project } from "../project/project.ts";
import type { Secrets } from "../project/secrets.ts";
import { labelOf } from "../project/sides.ts";
import { applyPlan, appliedOf, type Applied } from "./apply.ts";
import { planAgain } from "./guards.ts";
import type { RecordedBuild } from "./history.ts";
import { isInstalled, type Plan } from "./plan.ts";
import { ProbeFailure, withProbe } from "./probe.ts";
import { idleLinkOf, type Link } from "./standby.ts";
import { factsApi, syncOnce } from "./sync/project.ts";
import {
  acrossClusters,
  describeFailure,
  WHILE_WAITING,
  type ClusterFailure,
  type FleetResults,
} from "./targets.ts";
import { widenCluster } from "./widening.ts";

export interface Rollout {
  project: Project;
  secrets: Secrets;
  /** In place of the endpoint's own way to publish. */
  command?: string;
  force?: boolean;
  /** How long only the new version must have answered. */
  settleMs: number;
  timeoutMs: number;
}

/** Every API server of a cluster must have seen a change, and finished the calls that it began before. */
const PROPAGATION_MS = 2000;

const NOT_READY = "these clusters are not ready for it";

/** For what goes wrong before the function is published. */
export function haltOn(
  failures: readonly ClusterFailure[],
  { force }: { force?: boolean },
  reason: string = NOT_READY,
): void {
  const heading = `the function was not deployed, because ${reason} (--force deploys anyway):`;
  if (!force) failOn(heading, failures.map(describeFailure));
  for (const failure of failures) note(`going on by force: ${describeFailure(failure)}`);
}

/** After this the clusters work with either version. */
export async function prepare(rollout: Rollout, plans: readonly Plan[]): Promise<void> {
  const installed = plans.filter(isInstalled);
  const synced = await acrossClusters("syncing", installed, (plan) => syncAhead(rollout.project, plan));
  haltOn(synced.failures, rollout);

  note("1/3 widening the webhook configurations");
  const widened = await acrossClusters("widening", installed, async (plan) => {
    const notYet = synced.values.includes(plan) ? [] : waitingForFacts(plan);
    return widenCluster(await planAgain(plan), rollout.secrets, notYet);
  });
  haltOn(widened.failures, rollout);
  if (widened.values.includes(true)) await sleep(Math.min(PROPAGATION_MS, rollout.settleMs));
}

/** A fail-closed handler that may be taking over from another cannot wait, or violators would get in. */
function waitingForFacts(plan: Plan): string[] {
  const { live, desired } = plan;
  const successors = unenforcedBy(live, desired).length > 0 ? enforcedIdsOf(desired) : [];
  return newFactIds(plan).filter((id) => !successors.includes(id));
}

function newFactIds({ factIds, live }: Plan): string[] {
  const called = idsOf(live);
  return factIds.filter((id) => !called.includes(id));
}

/**
 * The new version must find its facts from its first request, because KV remembers a miss for a minute.
 * Returns the plan if they are there.
 */
async function syncAhead(project: Project, plan: Plan): Promise<Plan | undefined> {
  const { api, cluster, feeds, running } = plan;
  if (feeds.length === 0) return plan;
  if (running?.secret === undefined) {
    note(`${cluster.name}: facts were not synced ahead, because the function does not answer this machine`);
    return undefined;
  }
  const { problems } = await syncOnce(api, await factsApi(project, cluster, running.secret), feeds);
  failOn("the facts that the new version needs could not be synced:", problems);
  return plan;
}

/** Publishes a build, and gives each cluster exactly its new configurations. */
export async function publishAndNarrow(
  rollout: Rollout,
  endpoint: Endpoint,
  build: RecordedBuild,
  plans: readonly Plan[],
): Promise<FleetResults<Applied>> {
  note(`2/3 deploying ${build.version} to ${endpoint.name}`);
  await publish(rollout, endpoint, build);

  note("3/3 waiting for the new version, then narrowing");
  const reached = await acrossClusters(
    "waiting",
    plans,
    (plan) => awaitVersion(plan, rollout).then(() => plan),
    WHILE_WAITING,
  );
  const { values, failures } = await acrossClusters("narrowing", reached.values, (plan) =>
    narrow(rollout, plan),
  );
  return { values, failures: [...reached.failures, ...failures] };
}

async function publish(
  { project, secrets, command }: Rollout,
  endpoint: Endpoint,
  { version, files }: RecordedBuild,
): Promise<void> {
  const { root, config } = project;
  // Any other build may be in the output folder by now.
  await restoreBuild(root, files);
  await publisherOf(endpoint, command)({ root, project: projectName(config), endpoint, version, secrets });
}

/** The ways to an endpoint of those clusters that have it as the side which they do not call. */
export async function idleLinksTo(
  { project, secrets }: Rollout,
  endpoint: Endpoint,
  plans: readonly Plan[],
): Promise<Link[]> {
  const waiting = plans.filter(({ cluster }) => cluster.standby === endpoint.name);
  const links = await Promise.all(waiting.map((plan) => idleLinkOf(project, plan, secrets.POSTERN_SECRET)));
  return links.filter((link) => link !== undefined);
}

/** Publishes a build to an endpoint that no cluster calls. Returns why some could not fail over to it. */
export async function publishIdle(
  rollout: Rollout,
  endpoint: Endpoint,
  build: RecordedBuild,
  links: readonly Link[],
): Promise<ClusterFailure[]> {
  note(`deploying ${build.version} to ${endpoint.name}, which stands by`);
  try {
    await publish(rollout, endpoint, build);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return [{ cluster: endpoint.name, error: error.message }];
  }
  return readyIdle(rollout, links);
}

/** Waits until these clusters reach the new version where it stands by, and gives it their facts. */
export async function readyIdle(rollout: Rollout, links: readonly Link[]): Promise<ClusterFailure[]> {
  const { project, secrets } = rollout;
  async function ready(link: Link): Promise<void> {
    await awaitVersion(link, rollout);
    const facts = await factsApi(project, link.cluster, secrets.POSTERN_SECRET);
    const { problems } = await syncOnce(link.api, facts, link.feeds);
    for (const problem of problems) note(`warning: ${link.name}: facts were not synced: ${problem}`);
  }
  const labelled = links.map((link) => ({ ...link, name: labelOf(link.cluster) }));
  return (await acrossClusters("waiting", labelled, ready, WHILE_WAITING)).failures;
}

async function narrow({ project, secrets, force }: Rollout, plan: Plan): Promise<Applied> {
  const current = await planAgain(plan);
  const target = await factsApi(project, plan.cluster, secrets.POSTERN_SECRET);
  const { problems } = await syncOnce(plan.api, target, plan.feeds);
  if (problems.length > 0 && newFactIds(current).length > 0 && !force) {
    throw new Failure(
      `new handlers were not turned on, because their facts could not be synced (${problems.join("; ")}); sync, then apply`,
    );
  }
  const unsynced = problems.map((problem) => `facts were not synced: ${problem}`);
  return appliedOf(plan, [...unsynced, ...(await applyPlan(current))], true);
}

/** Waits until the API server has reached nothing but the new version for a while. */
function awaitVersion(plan: Link, { settleMs, timeoutMs }: Rollout): Promise<void> {
  return withProbe(plan, async (probe) => {
    async function findProblem(): Promise<string | undefined> {
      try {
        const { version } = await probe.ask();
        return version === plan.version
          ? undefined
          : `version: ${version} still answers, not ${plan.version}`;
      } catch (error) {
        if (error instanceof ProbeFailure) return error.message;
        throw error;
      }
    }
    const deadline = performance.now() + timeoutMs;
    let since: number | undefined;
    for (;;) {
      const problem = await findProblem();
      const now = performance.now();
      since = problem === undefined ? (since ?? now) : undefined;
      if (since !== undefined && now - since >= settleMs) return;
      if (problem !== undefined && now >= deadline)
        throw new Failure(`${problem}. Run the command again once the new version is up`);
      await sleep(200);
    }
  });
}
