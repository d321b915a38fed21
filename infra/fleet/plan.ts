import { nameHashIn } from "../../shared/http/addresses.ts";
import type { ProbeReport } from "../../shared/http/probe.ts";
import { keyOfKind } from "../../shared/lookups/feeds.ts";
import { unique } from "../../shared/values/collections.ts";
import { shortHash } from "../../shared/values/hash.ts";
import type { Api } from "../kube/api.ts";
import { gitOpsToolOf, isGitOpsManager } from "../kube/gitops.ts";
import { webhooksOf, type Configuration } from "../kube/webhook.ts";
import { addressOf, idsIn, unenforcedBy } from "../manifests/addresses.ts";
import { rejectedByAutopilot } from "../manifests/autopilot.ts";
import { describeCoverage } from "../manifests/describe.ts";
import { findExposures } from "../manifests/exposure.ts";
import { handlerNamesIn } from "../manifests/names.ts";
import { isAnyCalled, suspensionOf, withSuspension, type Suspension } from "../manifests/suspension.ts";
import { projectName, type Destination } from "../manifests/webhooks.ts";
import { destinationOf } from "../project/destination.ts";
import type { Project } from "../project/project.ts";
import { type Secrets } from "../project/secrets.ts";
import { isAmong, readInstalled } from "./configurations.ts";
import { checkCustomKinds } from "./custom-kinds.ts";
import { withoutPlatformEdits } from "./platform.ts";
import { releaseOf, type Release } from "./release.ts";
import { findRunning, type Running } from "./running.ts";
import { describeFollowed, findFollowed, withoutScreensOf, type Followed } from "./screens.ts";
import { describeFailover, locate } from "./standby.ts";
import { acrossClusters, type FleetResults, type Target } from "./targets.ts";

/** A cluster, and the release that it is to get. */
export interface Intent extends Target, Release {
  project: string;
  destination: Destination;
  /** The handlers to name if the cluster turns out to be GKE Autopilot, and rejects their rules. */
  unfitForAutopilot?: string[];
}

/** What `apply` would do to one cluster. */
export interface Plan extends Intent {
  api: Api;
  /** Without the marks of a suspension. */
  live: Configuration[];
  suspension: Suspension | undefined;
  /** Whether its webhook configurations change. */
  changed: boolean;
  /** The mutating webhooks that go without their screens here. */
  followed: Followed[];
  /** Field managers other than Postern: whoever has edited the live configurations. */
  editedBy: string[];
  actionsRequired: string[];
  warnings: string[];
  /** The build that serves it now, if that was asked for and could be found out. */
  running?: Running;
}

/** Also finds out which build serves each cluster. */
export function planClusters(
  project: Project,
  targets: readonly Target[],
  secrets: Secrets,
): Promise<FleetResults<Plan>> {
  return acrossClusters("planning", targets, async (target) =>
    withRunning(project, await planCluster(project, target, secrets.POSTERN_SECRET), secrets),
  );
}

async function withRunning(project: Project, plan: Plan, secrets: Secrets): Promise<Plan> {
  if (!isInstalled(plan)) return plan;
  const running = await findRunning(project, plan, secrets);
  const warnings = [...plan.warnings];
  if (running?.secret === undefined) {
    const basis = running ? "they are compared with the last deploy's" : "they cannot be compared";
    warnings.push(`the function did not answer this machine when asked for its rules, so ${basis}`);
  }
  return { ...plan, running, warnings };
}

/** For whichever of its endpoints the cluster calls, so that a failover stays in place. */
export async function planCluster(project: Project, given: Target, secret: string): Promise<Plan> {
  const { config } = project;
  const target = await locate(project, given);
  const destination = await destinationOf(project, target.cluster, secret);
  const release = releaseOf(project, target.cluster, destination);
  const unfitForAutopilot = rejectedByAutopilot(config, target.cluster);
  const [plan, warnings] = await Promise.all([
    planFor({ ...target, ...release, project: projectName(config), destination, unfitForAutopilot }),
    target.connect().then((api) => checkCustomKinds(api, config, target.cluster)),
  ]);
  const failover = target.cluster.isFailedOver ? [describeFailover(target.cluster)] : [];
  return { ...plan, warnings: [...failover, ...warnings, ...plan.warnings] };
}

/** Reads what is live. Given a plan, it makes it again. */
export async function planFor(given: Intent): Promise<Plan> {
  const api = await given.connect();
  const [found, followed] = await Promise.all([
    readInstalled(api, given.project),
    findFollowed(api, given.project, given.desired),
  ]);
  const intent = { ...given, desired: withoutScreensOf(followed, given.desired) };
  const installed = await withoutPlatformEdits(api, found, intent.desired);
  const suspension = suspensionOf(installed);
  const live = installed.map((configuration) => withSuspension(configuration, undefined));
  const isPartlySuspended = suspension !== undefined && isAnyCalled(installed);
  const changed = isPartlySuspended || !intent.desired.every((one) => isAmong(live, one));
  const incomplete =
    "the suspension is incomplete, and some webhooks may still be called; run suspend or resume";
  const managers = installed
    .flatMap(({ metadata }) => metadata.managedFields ?? [])
    .map(({ manager }) => manager ?? "");
  const unscreened = followed.flatMap((one) =>
    describeFollowed(one, unique(namesOf(idsIn(one.webhook), { ...intent, live })), live),
  );
  return {
    ...intent,
    api,
    live,
    suspension,
    changed,
    followed,
    editedBy: unique(managers.filter((manager) => manager !== "postern" && !isGitOpsManager(manager))),
    actionsRequired: [...(changed ? describeGitOps(live) : []), ...actionsRequiredBy(live, intent)],
    warnings: [...(isPartlySuspended ? [incomplete] : []), ...unscreened],
  };
}

function describeGitOps(live: Configuration[]): string[] {
  const tool = gitOpsToolOf(live);
  if (tool === undefined) return [];
  return [
    `${tool} manages these webhooks, so change them with \`postern manifests --helm\`. If Postern writes them, the next sync may undo that or fail`,
  ];
}

function actionsRequiredBy(live: Configuration[], { desired, handlerNames }: Release): string[] {
  const unenforced = unenforcedBy(live, desired);
  const loosened = handlerNames.filter((name) => unenforced.includes(shortHash(name)));
  const exposed = findExposures(live, desired).flatMap(({ webhook, rules: added }) =>
    describeCoverage(webhook, added),
  );
  return [
    ...loosened.map((name) => `${name} no longer fails closed here`),
    ...exposed
      .sort((left, right) => Number(right.clusterScoped) - Number(left.clusterScoped))
      .flatMap(({ requests, where }) =>
        requests.map((request) => `newly refused while the function is down: ${request} (${where})`),
      ),
  ];
}

export function isInstalled({ live }: Plan): boolean {
  return webhooksOf(live).some(({ webhook }) => addressOf(webhook));
}

/** Whether the function is known to be at another version than the release. */
export function isBehind({ running, version }: Plan): boolean {
  return running !== undefined && running.version !== version;
}

/** The handler behind each ID. Where neither the release, the function nor the cluster names it, its hash. */
export function namesOf(
  ids: readonly string[],
  { handlerNames, retired, running, live }: Pick<Plan, "handlerNames" | "retired" | "running" | "live">,
): string[] {
  const served = running?.rules?.handlers.map(({ name }) => name) ?? [];
  const known = [...handlerNames, ...served, ...retired, ...handlerNamesIn(live)];
  const byHash = new Map(known.map((name) => [shortHash(name), name]));
  return ids.map((id) => byHash.get(nameHashIn(id)) ?? nameHashIn(id));
}

/** What is wrong with the facts that the function has, by its own report. */
export function factWarnings({ feeds }: Pick<Plan, "feeds">, { factAges = {} }: ProbeReport): string[] {
  return feeds.flatMap(({ kind, maxAgeSeconds }) => {
    const age = factAges[keyOfKind(kind)];
    if (age === undefined || (age !== null && age <= maxAgeSeconds)) return [];
    return `the ${kind.kind} facts ${age === null ? "have not been synced, or their index is lost or damaged" : `are ${age} s old`}, so handlers that look them up fail; run \`postern sync --watch\``;
  });
}
