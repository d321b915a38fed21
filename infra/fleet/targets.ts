import { resolve } from "node:path";
import pMap from "p-map";
import { clustersOf, type Cluster } from "../../shared/admission/config.ts";
import type { LabelSelector } from "../../shared/kubernetes/objects.ts";
import { selectorMatches } from "../../shared/kubernetes/selectors.ts";
import { describeError } from "../../shared/values/errors.ts";
import { Failure } from "../base/failure.ts";
import { startProgress } from "../base/progress.ts";
import type { Api } from "../kube/api.ts";
import { connect, type Access } from "../kube/connect.ts";
import { withoutTokens } from "../manifests/addresses.ts";
import { requireEndpoint } from "../project/endpoints.ts";
import { requireCluster, type Project } from "../project/project.ts";

export interface Selection extends Access {
  cluster?: string[];
  endpoint?: string[];
  selector?: LabelSelector;
}

/** A cluster of the config, and the way to it. */
export interface Target {
  name: string;
  cluster: Cluster;
  /** Connects once, on first use. A failure is not kept. */
  connect: () => Promise<Api>;
}

/** Every cluster, unless names, endpoints, a selector or a context narrow them. */
export function selectTargets(
  project: Project,
  { cluster: names = [], endpoint: endpoints, selector, context, kubeconfig }: Selection,
): Target[] {
  const named = [...new Set(names)].map((name) => requireCluster(project.config, name));
  const all = clustersOf(project.config);
  let clusters = named.length > 0 ? named : all;
  if (selector) clusters = clusters.filter(({ labels }) => selectorMatches(selector, labels));
  if (clusters.length === 0) throw new Failure("no cluster in the config matches --selector");
  if (endpoints) {
    for (const name of endpoints) requireEndpoint(project.config, name);
    clusters = clusters.filter(({ endpoint }) => endpoints.includes(endpoint));
  }
  if (context !== undefined && named.length !== 1) {
    clusters = clusters.filter((cluster) => (cluster.context ?? cluster.name) === context);
    if (clusters.length !== 1)
      throw new Failure(
        `say with one --cluster which cluster of the config is behind the context "${context}"`,
      );
  }
  return clusters.map((cluster) => targetOf(project, cluster, { context, kubeconfig }));
}

/** Never the ambient current context: that is how changes reach the wrong cluster. */
export function targetOf({ root }: Project, cluster: Cluster, overrides: Access = {}): Target {
  const own = cluster.kubeconfig === undefined ? undefined : resolve(root, cluster.kubeconfig);
  const access = {
    kubeconfig: own ?? overrides.kubeconfig,
    context: overrides.context ?? cluster.context ?? (own === undefined ? cluster.name : undefined),
  };
  let connection: Promise<Api> | undefined;
  function forget(error: unknown): never {
    connection = undefined;
    throw error;
  }
  return { name: cluster.name, cluster, connect: () => (connection ??= connect(access).catch(forget)) };
}

export interface ClusterFailure {
  cluster: string;
  error: string;
}

/** What the clusters gave, and why the others gave nothing. Both are in the order that was asked for. */
export interface FleetResults<Value> {
  values: Value[];
  failures: ClusterFailure[];
}

const CONCURRENCY = 16;

/** For work that is mostly waiting, so that a fleet waits about as long as one cluster. */
export const WHILE_WAITING = 256;

/** Works on clusters side by side. One that fails neither stops nor hides the others. */
export async function acrossClusters<Item extends { name: string }, Value>(
  activity: string,
  items: readonly Item[],
  work: (item: Item) => Promise<Value>,
  concurrency: number = CONCURRENCY,
): Promise<FleetResults<Value>> {
  const progress = startProgress(activity, items.length);
  async function attempt(item: Item): Promise<FleetResults<Value>> {
    try {
      return { values: [await work(item)], failures: [] };
    } catch (error) {
      return { values: [], failures: [{ cluster: item.name, error: withoutTokens(describeError(error)) }] };
    } finally {
      progress.advance(item.name);
    }
  }
  const each = await pMap(items, attempt, { concurrency });
  progress.finish();
  return { values: each.flatMap(({ values }) => values), failures: each.flatMap(({ failures }) => failures) };
}

export function describeFailure({ cluster, error }: ClusterFailure): string {
  return `${cluster}: ${error}`;
}
