import type { Cluster } from "../../../shared/admission/config.ts";
import type { Feed } from "../../../shared/lookups/feeds.ts";
import { unique } from "../../../shared/values/collections.ts";
import { shortHash } from "../../../shared/values/hash.ts";
import { MANAGED_BY_LABEL, PROJECT_LABEL } from "../../manifests/webhooks.ts";
import type { FunctionAddress } from "../../project/destination.ts";

interface SyncDeployment {
  project: string;
  cluster: Cluster;
  feeds: readonly Feed[];
  /** Must be exempt, or `sync` could not start while the facts that it brings are stale. */
  namespace: string;
  /** The cluster's endpoint, and then its standby if it has one. */
  addresses: readonly FunctionAddress[];
  image: string;
  token: string;
}

/** What runs `sync --watch` inside a cluster. It holds that cluster's facts token, and never the secret. */
export function syncManifests(deployment: SyncDeployment): object[] {
  const { project, cluster, feeds, namespace, image, addresses, token } = deployment;
  const name = `postern-sync-${project}`;
  const selector = { "app.kubernetes.io/name": "postern-sync", [PROJECT_LABEL]: project };
  const labels = { ...selector, [MANAGED_BY_LABEL]: "postern" };
  const metadata = { name, namespace, labels };
  const rbac = "rbac.authorization.k8s.io";
  const rules = unique(feeds.map(({ kind }) => kind.group))
    .sort()
    .map((group) => ({
      apiGroups: [group],
      resources: unique(
        feeds.filter(({ kind }) => kind.group === group).map(({ kind }) => kind.resource),
      ).sort(),
      verbs: ["list", "watch"],
    }));
  const stringData: Record<string, string> = { POSTERN_FACTS_TOKEN: token };
  const containers = addresses.map(({ url, ca }, index) => {
    const caKey = index === 0 ? "POSTERN_CA" : "POSTERN_STANDBY_CA";
    if (ca !== undefined) stringData[caKey] = ca;
    const keys = {
      POSTERN_FACTS_TOKEN: "POSTERN_FACTS_TOKEN",
      ...(ca !== undefined && { POSTERN_CA: caKey }),
    };
    return {
      name: index === 0 ? "sync" : "sync-standby",
      image,
      command: [
        "postern",
        "sync",
        "--watch",
        `--url=${url.replaceAll("$", "$$$$")}`,
        `--cluster=${cluster.name}`,
      ],
      env: Object.entries(keys).map(([variable, key]) => ({
        name: variable,
        valueFrom: { secretKeyRef: { name, key } },
      })),
      resources: { requests: { cpu: "10m", memory: "128Mi" }, limits: { memory: "512Mi" } },
      securityContext: {
        allowPrivilegeEscalation: false,
        readOnlyRootFilesystem: true,
        capabilities: { drop: ["ALL"] },
      },
    };
  });
  const spec = {
    serviceAccountName: name,
    ...(namespace === "kube-system" && { priorityClassName: "system-cluster-critical" }),
    securityContext: { runAsNonRoot: true, runAsUser: 1000, seccompProfile: { type: "RuntimeDefault" } },
    // The second replica is for when the first one's node fails.
    topologySpreadConstraints: [
      {
        maxSkew: 1,
        topologyKey: "kubernetes.io/hostname",
        whenUnsatisfiable: "ScheduleAnyway",
        labelSelector: { matchLabels: selector },
      },
    ],
    containers,
  };
  return [
    { apiVersion: "v1", kind: "ServiceAccount", metadata },
    { apiVersion: `${rbac}/v1`, kind: "ClusterRole", metadata: { name, labels }, rules },
    {
      apiVersion: `${rbac}/v1`,
      kind: "ClusterRoleBinding",
      metadata: { name, labels },
      roleRef: { apiGroup: rbac, kind: "ClusterRole", name },
      subjects: [{ kind: "ServiceAccount", name, namespace }],
    },
    { apiVersion: "v1", kind: "Secret", metadata, stringData },
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata,
      spec: {
        replicas: 2,
        selector: { matchLabels: selector },
        // A pod reads its environment once, so a new token must make a new pod.
        template: {
          metadata: {
            labels,
            annotations: { "postern.dev/credentials": shortHash(JSON.stringify(stringData)) },
          },
          spec,
        },
      },
    },
  ];
}
