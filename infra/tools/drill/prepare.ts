// Brings the throwaway cluster to the moment before the restart.

import { failOn, Failure } from "../../base/failure.ts";
import { waitFor } from "../../base/wait.ts";
import { collectionPath } from "../../fleet/configurations.ts";
import { messageOf, type Api } from "../../kube/api.ts";
import type { Configuration } from "../../kube/webhook.ts";
import type { ControlPlane } from "../sandbox/control-plane.ts";
import { type Daemon } from "../sandbox/daemon.ts";
import { freePort } from "../sandbox/ports.ts";
import { haveLeaders, releaseLeases, startControllers } from "./controllers.ts";
import { post, remove } from "./requests.ts";
import { screeningOnlyProbes } from "./screens.ts";
import { ageDefaults, RBAC } from "./upgrade.ts";
import { ORDINARY_PODS, podsAt, SYSTEM_PODS, workload } from "./workloads.ts";

/** What kubeadm grants, so that a node may ask for a certificate and have it approved. */
const BOOTSTRAP_ROLES = [
  "system:node-bootstrapper",
  "system:certificates.k8s.io:certificatesigningrequests:nodeclient",
];
const SETTLE_MS = 90_000;

export async function prepare(plane: ControlPlane, configurations: readonly Configuration[]): Promise<void> {
  const { api } = plane;
  // A configuration that the API server rejects should not cost the wait for the controllers.
  await install(api, configurations, "?dryRun=All");
  await populate(plane);
  await releaseLeases(api);
  await api.call(remove(SYSTEM_PODS));
  await api.call(remove(ORDINARY_PODS));
  await ageDefaults(api);
  await install(api, configurations);
}

/** Runs the controllers until the cluster has what one that has been up for a while has. */
async function populate(plane: ControlPlane): Promise<void> {
  const { api } = plane;
  for (const name of BOOTSTRAP_ROLES) {
    await api.call(
      post(`${RBAC}/clusterrolebindings`, {
        metadata: { name: `drill:${name}` },
        roleRef: { kind: "ClusterRole", name },
        subjects: [{ kind: "Group", name: "system:bootstrappers" }],
      }),
    );
  }
  const apps = "/apis/apps/v1/namespaces";
  const critical = { priorityClassName: "system-node-critical" };
  await api.call(post(`${apps}/kube-system/daemonsets`, workload("drill-network", critical)));
  await api.call(post(`${apps}/kube-system/deployments`, workload("drill-dns", critical)));
  await api.call(post(`${apps}/default/deployments`, workload("drill-app")));

  const controllers = startControllers(plane);
  const isSettled = async (): Promise<boolean> => {
    const paths = [SYSTEM_PODS, ORDINARY_PODS, `${apps}/kube-system/controllerrevisions`];
    const lists = await Promise.all(paths.map((path) => podsAt(api, path)));
    return lists.every((items) => items.length > 0) && haveLeaders(api);
  };
  try {
    const dead = (): Daemon | undefined => controllers.find(({ running }) => !running);
    const ended = await waitFor(async () => dead() ?? (await isSettled()), { timeoutMs: SETTLE_MS });
    if (ended !== true) {
      throw new Failure(`the local controllers did not start. ${(dead() ?? controllers[0])?.lastWords()}`);
    }
  } finally {
    await Promise.all(controllers.map(({ stop }) => stop()));
  }
}

async function install(api: Api, configurations: readonly Configuration[], query = ""): Promise<void> {
  const url = `https://127.0.0.1:${await freePort()}/`;
  const problems: string[] = [];
  for (const configuration of configurations) {
    const { kind, metadata } = configuration;
    const response = await api.send(post(collectionPath(kind) + query, pointedAt(url, configuration)));
    if (response.status >= 300) problems.push(`${kind} ${metadata.name}: ${messageOf(response)}`);
  }
  failOn("the API server does not accept these configurations:", problems);
}

/** Of the metadata only the name is kept: with an owner that is not here, it would be garbage collected. */
export function pointedAt(
  url: string,
  { apiVersion, kind, metadata, webhooks = [] }: Configuration,
): Configuration {
  return {
    apiVersion,
    kind,
    metadata: { name: metadata.name },
    webhooks: webhooks.map((webhook) => ({ ...screeningOnlyProbes(webhook), clientConfig: { url } })),
  };
}
