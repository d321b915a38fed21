// Which of its two endpoints a cluster calls, and the one that waits. The webhooks' URLs are the only record.

import { findCluster, type Cluster } from "../../shared/admission/config.ts";
import type { Feed } from "../../shared/lookups/feeds.ts";
import type { Api } from "../kube/api.ts";
import type { Configuration } from "../kube/webhook.ts";
import { basesIn } from "../manifests/addresses.ts";
import { projectName, type Destination } from "../manifests/webhooks.ts";
import { destinationOf } from "../project/destination.ts";
import type { Project } from "../project/project.ts";
import { otherSideOf } from "../project/sides.ts";
import { readInstalled } from "./configurations.ts";
import { acrossClusters, type Target } from "./targets.ts";

/** A cluster's way to one endpoint, with what is needed to probe it there and to feed it. */
export interface Link {
  name: string;
  api: Api;
  project: string;
  cluster: Cluster;
  destination: Destination;
  /** The release that it should have. */
  version: string;
  feeds: Feed[];
}

/** One webhook at the standby is enough, so that `apply` finishes a failover that was cut short. */
export function sideCalledBy({ config }: Project, name: string, live: readonly Configuration[]): Cluster {
  const home = findCluster(config, name)!;
  const away = otherSideOf(config, home);
  return away?.url !== undefined && basesIn(live).includes(away.url.replace(/\/+$/, "")) ? away : home;
}

/** The same target, with its cluster as it calls now. */
export async function locate(project: Project, target: Target): Promise<Target> {
  if (target.cluster.standby === undefined) return target;
  const live = await readInstalled(await target.connect(), projectName(project.config));
  return { ...target, cluster: sideCalledBy(project, target.name, live) };
}

/** A cluster that cannot be read is taken to be where it was. Whatever is done with it next reports that. */
export async function locateAll(project: Project, targets: readonly Target[]): Promise<Target[]> {
  if (targets.every(({ cluster }) => cluster.standby === undefined)) return [...targets];
  const located = await acrossClusters("looking", targets, (one) => locate(project, one).catch(() => one));
  return located.values;
}

/** The way to the endpoint that is not called. Undefined without a standby. */
export async function idleLinkOf(project: Project, link: Link, secret: string): Promise<Link | undefined> {
  const cluster = otherSideOf(project.config, link.cluster);
  if (!cluster) return undefined;
  const { name, api, version, feeds } = link;
  const destination = await destinationOf(project, cluster, secret);
  return { name, api, project: link.project, cluster, destination, version, feeds };
}

export function describeFailover({ endpoint, standby }: Cluster): string {
  return `it is failed over to ${endpoint}; \`postern failover --back\` returns it to ${standby}`;
}
