// Takes a new build through the endpoints in order. At each: try it, record it, roll it out, and watch.

import { readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { clustersOf } from "../../shared/admission/config.ts";
import { unique } from "../../shared/values/collections.ts";
import { describeError } from "../../shared/values/errors.ts";
import { own } from "../../shared/values/json.ts";
import { note } from "../base/terminal.ts";
import { OUTPUT_FOLDER, type Output } from "../hosts/common/host.ts";
import { projectName } from "../manifests/webhooks.ts";
import { versionOf } from "../project/build.ts";
import { destinationOf } from "../project/destination.ts";
import type { Endpoint } from "../project/endpoints.ts";
import type { Project } from "../project/project.ts";
import type { Applied } from "./apply.ts";
import { affectedBy, changesOf, compareRules } from "./changes.ts";
import { baselineOf, watchCluster, type Baseline } from "./health.ts";
import {
  loadBuild,
  parcelOf,
  readHistory,
  updateHistory,
  withEntry,
  type Entry,
  type RecordedBuild,
} from "./history.ts";
import { isBehind, isInstalled, type Plan } from "./plan.ts";
import { survey, type Scope, type Survey } from "./preflight.ts";
import { releaseOf } from "./release.ts";
import {
  haltOn,
  idleLinksTo,
  prepare,
  publishAndNarrow,
  publishIdle,
  readyIdle,
  type Rollout,
} from "./rollout.ts";
import type { Link } from "./standby.ts";
import {
  acrossClusters,
  WHILE_WAITING,
  type ClusterFailure,
  type FleetResults,
  type Target,
} from "./targets.ts";

export interface Deployment extends Rollout {
  build: RecordedBuild;
  /** For every endpoint, in place of the usual times. */
  watchMs?: number;
  /** Runs the new build over some of a cluster's objects, and rejects if one of these handlers breaks. */
  tryBuild(plan: Plan, handlers: readonly string[]): Promise<void>;
}

export interface Deployed extends FleetResults<Applied> {
  /** Set if no later endpoint was touched. */
  halt?: { endpoint: Endpoint; isPublished: boolean };
}

/** One endpoint's turn. */
interface Stage {
  endpoint: Endpoint;
  plans: Plan[];
  /** All the endpoint's clusters that could be read, selected or not. */
  keepers: Plan[];
  /** Of the selected clusters for which it stands by. */
  idle: Link[];
  watchMs: number;
}

/** A canary is watched for longer, because the next endpoint depends on it. */
const WATCH_MS = { beforeAnother: 30_000, last: 10_000 };

/** Has a release for every cluster, because one may have moved by the time of a rollback. */
export async function recordBuild(
  project: Project,
  outputs: readonly Output[],
  secret: string,
): Promise<RecordedBuild> {
  const build: RecordedBuild = { version: versionOf(project), files: {}, releases: {} };
  const folder = join(project.root, OUTPUT_FOLDER);
  for (const { path } of outputs) build.files[relative(folder, path)] = readFileSync(path, "latin1");
  for (const cluster of clustersOf(project.config))
    build.releases[cluster.name] = releaseOf(project, cluster, await destinationOf(project, cluster, secret));
  return build;
}

/** `first` is the survey of the whole scope. */
export async function deployInOrder(deployment: Deployment, scope: Scope, first: Survey): Promise<Deployed> {
  const { endpoints } = scope;
  const values: Applied[] = [];
  // A standby that is down fails the command, and does not keep the build from the endpoints that are called.
  const unready: ClusterFailure[] = [];
  for (const endpoint of endpoints) {
    try {
      const stage = await stageFor(deployment, endpoint, scope, first);
      if (stage.keepers.length === 0 && stage.idle.length > 0) {
        unready.push(...(await publishIdle(deployment, endpoint, deployment.build, stage.idle)));
        continue;
      }
      const applied = await deployStage(deployment, stage);
      values.push(...applied.values);
      if (applied.failures.length > 0)
        return { values, failures: [...unready, ...applied.failures], halt: { endpoint, isPublished: true } };
      unready.push(...(await readyIdle(deployment, stage.idle)));
    } catch (error) {
      if (endpoints.length === 1) throw error;
      const failures = [...unready, { cluster: endpoint.name, error: describeError(error) }];
      return { values, failures, halt: { endpoint, isPublished: false } };
    }
  }
  return { values, failures: unready };
}

async function stageFor(
  deployment: Deployment,
  endpoint: Endpoint,
  scope: Scope,
  first: Survey,
): Promise<Stage> {
  const isHere = ({ cluster }: Target): boolean => cluster.endpoint === endpoint.name;
  // A cluster may have failed over since the deploy began.
  const mayCall = (target: Target): boolean => isHere(target) || target.cluster.standby === endpoint.name;
  const here = {
    ...scope,
    endpoints: [endpoint],
    selected: scope.selected.filter(mayCall),
    fleet: scope.fleet.filter(mayCall),
  };
  // By a later endpoint's turn, the first survey is minutes old.
  const { plans, others } = endpoint === scope.endpoints[0] ? first : await survey(deployment, here);
  const isIdle = ({ name }: Endpoint): boolean =>
    scope.fleet.some(({ cluster }) => cluster.standby === name) &&
    scope.fleet.every(({ cluster }) => cluster.endpoint !== name);
  const isLast = scope.endpoints.slice(scope.endpoints.indexOf(endpoint) + 1).every(isIdle);
  return {
    endpoint,
    plans: plans.filter(isHere),
    keepers: [...plans, ...others].filter(isHere),
    idle: await idleLinksTo(deployment, endpoint, plans),
    watchMs: deployment.watchMs ?? usualWatchMs(isLast, first),
  };
}

function usualWatchMs(isLast: boolean, { plans }: Survey): number {
  if (!isLast) return WATCH_MS.beforeAnother;
  const isFirstInstall = !plans.some(isInstalled);
  return isFirstInstall ? 0 : WATCH_MS.last;
}

/** Any failure in the result means that no later endpoint may follow. */
async function deployStage(deployment: Deployment, stage: Stage): Promise<FleetResults<Applied>> {
  const { project, secrets, build } = deployment;
  const { endpoint, plans, keepers } = stage;
  const { entries } = await readHistory(keepers, secrets);
  const [latest] = entries;
  // A build that halted once must be tried and watched again, although the function has it by now.
  const wasProven = latest?.version === build.version && latest.isProven && !plans.some(isBehind);
  const suspectsIn = wasProven ? () => [] : await findSuspects(keepers, entries);

  const tried = await acrossClusters("trying the build", plans, (plan) =>
    deployment.tryBuild(plan, suspectsIn(plan)),
  );
  haltOn(tried.failures, deployment, "it failed its trial");

  const parcel = parcelOf(projectName(project.config), build);
  const record = (isProven: boolean, isPublished: boolean): Promise<string[]> => {
    const change = (now: readonly Entry[]): Entry[] => withEntry(now, { ...parcel.entry, isProven });
    return updateHistory(keepers, secrets, { change, targets: plans, parcel, isPublished });
  };
  // Recorded first, so that a deploy which stops at any later step can be rolled back.
  const unrecorded = await record(wasProven, false);
  for (const problem of unrecorded) note(`warning: ${problem}`);

  await prepare(deployment, plans);
  const measured = await acrossClusters("measuring", plans, async (plan) => ({
    ...plan,
    baseline: await baselineOf(plan, suspectsIn(plan)),
  }));
  haltOn(measured.failures, deployment);
  const applied = await publishAndNarrow(deployment, endpoint, build, plans);
  if (applied.failures.length > 0) return applied;

  const isNew = !wasProven || plans.some(({ changed }) => changed);
  const failures = isNew ? await watch(stage, measured.values) : [];
  if (failures.length > 0 && !deployment.force) return { ...applied, failures };
  haltOn(failures, deployment);

  for (const problem of await record(true, true))
    if (!unrecorded.includes(problem)) note(`warning: ${problem}`);
  return applied;
}

async function watch(
  { endpoint, watchMs }: Stage,
  plans: readonly (Plan & { baseline: Baseline })[],
): Promise<ClusterFailure[]> {
  if (watchMs === 0 || plans.length === 0) return [];
  note(`watching ${endpoint.name} for ${watchMs / 1000} s`);
  const { failures } = await acrossClusters(
    "watching",
    plans,
    async (plan) => note(`${plan.name}: ${await watchCluster(plan, plan.baseline, watchMs)}`),
    WHILE_WAITING,
  );
  return failures;
}

/**
 * The handlers whose errors would be this build's fault: those that differ from the running build, and
 * those that differ from the last that went through, since the running one may be a build that halted.
 */
async function findSuspects(
  keepers: readonly Plan[],
  entries: readonly Entry[],
): Promise<(plan: Plan) => string[]> {
  const proven = entries.find(({ isProven }) => isProven);
  const isRunning = ({ running }: Plan): boolean =>
    running !== undefined && running.version === proven?.version;
  const isNeeded = proven && !keepers.every(isRunning);
  const build = isNeeded ? await loadBuild(keepers, proven).catch(() => undefined) : undefined;
  return (plan) => {
    const sinceRunning = affectedBy(changesOf(plan), plan.rules);
    if (isRunning(plan)) return sinceRunning;
    const then = own(build?.releases, plan.name)?.rules;
    return unique([...sinceRunning, ...affectedBy(then && compareRules(then, plan.rules), plan.rules)]);
  };
}
