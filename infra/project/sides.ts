// A cluster with a standby has two sides. Each is the cluster as it is while it calls one of its endpoints.

import { findCluster, type Cluster, type Config } from "../../shared/admission/config.ts";
import { own } from "../../shared/values/json.ts";

/** The cluster at whichever of its two endpoints this one does not call. Undefined without a standby. */
export function otherSideOf(config: Config, cluster: Cluster): Cluster | undefined {
  if (cluster.isFailedOver) return findCluster(config, cluster.name);
  if (cluster.standby === undefined) return undefined;
  const { url, caFile } = own(config.endpoints, cluster.standby) ?? {};
  const { standby: endpoint, endpoint: standby, url: standbyUrl } = cluster;
  return { ...cluster, endpoint, standby, url, standbyUrl, caFile, isFailedOver: true };
}

/** This side first. */
export function sidesOf(config: Config, cluster: Cluster): Cluster[] {
  const other = otherSideOf(config, cluster);
  return other ? [cluster, other] : [cluster];
}

/** The endpoint that the config gives the cluster as its own. */
export function homeOf({ endpoint, standby = endpoint, isFailedOver }: Cluster): string {
  return isFailedOver ? standby : endpoint;
}

/** How output names a side. */
export function labelOf({ name, endpoint, standby }: Cluster): string {
  return standby === undefined ? name : `${name} at ${endpoint}`;
}
