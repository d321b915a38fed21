// Points a cluster's live webhooks at its other endpoint. Nothing here calls the one that it leaves.

import { handlersOf, type Cluster } from "../../shared/admission/config.ts";
import { FACTS_ID } from "../../shared/http/probe.ts";
import { unique } from "../../shared/values/collections.ts";
import { Failure } from "../base/failure.ts";
import { gitOpsToolOf } from "../kube/gitops.ts";
import { webhooksOf, type Configuration } from "../kube/webhook.ts";
import { addressOf, basesIn, clusterNamesIn, idsOf, withDestination } from "../manifests/addresses.ts";
import { describeSuspension, suspensionOf } from "../manifests/suspension.ts";
import { projectName, type Destination } from "../manifests/webhooks.ts";
import { versionOf } from "../project/build.ts";
import { destinationOf } from "../project/destination.ts";
import type { Project } from "../project/project.ts";
import type { Secrets } from "../project/secrets.ts";
import { sidesOf } from "../project/sides.ts";
import { proveAccepted, type Applied } from "./apply.ts";
import { readInstalled, updateConfiguration } from "./configurations.ts";
import { wrongCluster } from "./guards.ts";
import { readHistory } from "./history.ts";
import { factWarnings, namesOf } from "./plan.ts";
import { missingFrom, type Answer } from "./probe.ts";
import type { Link } from "./standby.ts";
import { factsApi, feedsIn, syncOnce } from "./sync/project.ts";
import type { Target } from "./targets.ts";

export interface Failover {
  project: Project;
  secrets: Secrets;
  back?: boolean;
  /** Moves to an endpoint that answers, even if it is at another release or has no facts. */
  force?: boolean;
}

export async function failOver(failover: Failover, target: Target): Promise<Applied> {
  const { project, secrets, back, force } = failover;
  const { name } = target;
  const sides = sidesOf(project.config, target.cluster);
  const [from, to] = back ? sides.toReversed() : sides;
  if (!from || !to) throw new Failure(`it has no standby; name one in clusters.${name}.standby, and deploy`);

  const link = await linkTo(failover, target, to);
  const live = await readInstalled(link.api, link.project);
  const { url: leaving } = await destinationOf(project, from, secrets.POSTERN_SECRET);
  requireOurs(link, live, leaving);
  const outcome = { cluster: name, editedBy: [], warnings: cautionsAbout(live, back) };
  if (!basesIn(live).includes(leaving)) return { ...outcome, result: `already calls ${to.endpoint}` };

  const [answer] = await proveAccepted(link, link.destination, [FACTS_ID, ...idsOf(live)]);
  const doubts = await findSkew(failover, link, live, answer);
  if (factWarnings(link, answer).length > 0) {
    const facts = await factsApi(project, to, secrets.POSTERN_SECRET);
    const { problems } = await syncOnce(link.api, facts, link.feeds);
    doubts.push(...problems.map((problem) => `its facts are stale, and could not be synced (${problem})`));
    outcome.warnings.push(`${to.endpoint} had no fresh facts; keep \`postern sync --watch\` running`);
  }
  if (doubts.length > 0 && !force)
    throw new Failure(
      `it was not moved to ${to.endpoint}: ${doubts.join("; ")}. Deploy, or pass --force to move it anyway`,
    );

  // Mutators come first, since a validator may rely on them.
  for (const one of live)
    await updateConfiguration(link.api, one, (now) => moved(now ?? one, leaving, link.destination), {
      keepManagers: true,
    });
  return { ...outcome, result: `now calls ${to.endpoint}`, warnings: [...doubts, ...outcome.warnings] };
}

async function linkTo({ project, secrets }: Failover, target: Target, cluster: Cluster): Promise<Link> {
  return {
    name: target.name,
    api: await target.connect(),
    project: projectName(project.config),
    cluster,
    destination: await destinationOf(project, cluster, secrets.POSTERN_SECRET),
    version: versionOf(project),
    feeds: feedsIn(project, cluster),
  };
}

function requireOurs({ name, destination }: Link, live: readonly Configuration[], leaving: string): void {
  if (idsOf(live).length === 0) throw new Failure("it has no webhooks to move");
  const other = clusterNamesIn(live).find((one) => one !== name);
  if (other !== undefined) throw new Failure(wrongCluster(name, other));
  const bases = basesIn(live);
  if (!bases.includes(leaving) && !bases.includes(destination.url))
    throw new Failure(`its webhooks call ${bases[0] ?? "a Service"}, which is neither of its endpoints`);
}

/** An older release would admit what the cluster's own refuses, and a missing handler would refuse everything. */
async function findSkew(
  { project, secrets }: Failover,
  link: Link,
  live: Configuration[],
  answer: Answer,
): Promise<string[]> {
  const doubts: string[] = [];
  const versions = (await readHistory([link], secrets)).entries.map(({ version }) => version);
  // A release that is not on record was published by other means, and only the project can vouch for it.
  const expected = versions.includes(answer.version) ? versions[0] : link.version;
  if (answer.version !== expected) doubts.push(`it is at ${answer.version}, not ${expected}`);

  const missing = webhooksOf(live).flatMap(({ webhook }) => missingFrom(answer, webhook));
  const handlerNames = handlersOf(project.config).map(({ name }) => name);
  if (missing.length > 0)
    doubts.push(
      `it does not run ${unique(namesOf(missing, { handlerNames, retired: [], live })).join(", ")}`,
    );
  return doubts;
}

function moved(configuration: Configuration, from: string, to: Destination): Configuration {
  const webhooks = configuration.webhooks?.map((webhook) =>
    addressOf(webhook)?.base === from ? withDestination(webhook, to) : webhook,
  );
  return { ...configuration, webhooks };
}

function cautionsAbout(live: Configuration[], back = false): string[] {
  const suspension = suspensionOf(live);
  const tool = gitOpsToolOf(live);
  return [
    ...(suspension ? [`still ${describeSuspension(suspension)}`] : []),
    ...(tool
      ? [`${tool} manages these webhooks, and undoes this unless the chart's value failover is ${!back}`]
      : []),
  ];
}
