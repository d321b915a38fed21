// The API server's common defaults, which a webhook sees and a manifest leaves out. See docs/reference/check.md.

import { parseImage } from "../../shared/kubernetes/images.ts";
import { isKindName, resolveKind } from "../../shared/kubernetes/kinds.ts";
import { groupOf, type PodSpec, type UnknownObject } from "../../shared/kubernetes/objects.ts";
import {
  CONTAINER_LISTS,
  isWorkloadKind,
  TEMPLATE_PATHS,
  withDefaultRequests,
} from "../../shared/kubernetes/pods.ts";
import { canonicalQuantity } from "../../shared/kubernetes/quantity.ts";
import { NAMESPACE_NAME_LABEL } from "../../shared/kubernetes/selectors.ts";
import {
  isRecord,
  setOwn,
  valueAt,
  withValue,
  type JsonRecord,
  type Path,
} from "../../shared/values/json.ts";

type Fill = (value: JsonRecord) => JsonRecord;

/** Sets the fields that are absent. */
function given(defaults: JsonRecord | ((value: JsonRecord) => JsonRecord)): Fill {
  return (value) => {
    const missing = Object.entries(typeof defaults === "function" ? defaults(value) : defaults).filter(
      ([key, fallback]) => fallback !== undefined && (value[key] ?? "") === "",
    );
    return { ...value, ...Object.fromEntries(missing) };
  };
}

/** Applies `fills` to the map at a dotted path, or to each item of the list there, if it exists. */
function at(path: string | Path, ...fills: Fill[]): Fill {
  const steps = typeof path === "string" ? path.split(".") : path;
  const fillAll = all(...fills);
  const fill = (item: unknown): unknown => (isRecord(item) ? fillAll(item) : item);
  return (value) => {
    const found = valueAt(value, steps);
    return withValue(value, steps, Array.isArray(found) ? found.map(fill) : fill(found));
  };
}

function all(...fills: Fill[]): Fill {
  return (value) => fills.reduce((result, fill) => fill(result), value);
}

/** Go leaves these out when they are false, zero or empty. */
function omitted(...keys: string[]): Fill {
  return (value) => {
    const unset = keys.filter((key) => Object.hasOwn(value, key) && (!value[key] || isEmpty(value[key])));
    if (unset.length === 0) return value;
    return Object.fromEntries(Object.entries(value).filter(([key]) => !unset.includes(key)));
  };
}

function isEmpty(value: unknown): boolean {
  return typeof value === "object" && value !== null && Object.keys(value).length === 0;
}

const quantities: Fill = (amounts) =>
  Object.fromEntries(
    Object.entries(amounts).map(([name, amount]) => [name, canonicalQuantity(amount) ?? amount]),
  );
const resources = at(
  "resources",
  at("requests", quantities),
  at("limits", quantities),
  omitted("requests", "limits"),
);
const httpGet = at("httpGet", given({ path: "/", scheme: "HTTP" }), omitted("host"));
const fieldRef = at("fieldRef", given({ apiVersion: "v1" }));
const metadata = at("metadata", omitted("labels", "annotations", "finalizers", "ownerReferences"));

function pullPolicyOf(image: unknown): string {
  const { tag, digest } = parseImage(image as string) ?? { tag: "" };
  return tag === "latest" || (tag === undefined && digest === undefined) ? "Always" : "IfNotPresent";
}

const container = all(
  given(({ image }) => ({
    resources: {},
    terminationMessagePath: "/dev/termination-log",
    terminationMessagePolicy: "File",
    imagePullPolicy: pullPolicyOf(image),
  })),
  omitted("stdin", "stdinOnce", "tty", "command", "args", "env", "envFrom", "ports", "volumeMounts"),
  resources,
  at("ports", given({ protocol: "TCP" }), omitted("hostPort")),
  at("env", omitted("value"), at("valueFrom", fieldRef)),
  at("volumeMounts", omitted("readOnly", "subPath")),
  at("lifecycle", at("postStart", httpGet), at("preStop", httpGet)),
  ...["livenessProbe", "readinessProbe", "startupProbe"].map((probe) =>
    at(
      probe,
      given({ timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3 }),
      omitted("initialDelaySeconds"),
      httpGet,
    ),
  ),
);

const volume = all(
  given((source) => ({ emptyDir: Object.keys(source).length === 1 ? {} : undefined })),
  ...["secret", "configMap", "downwardAPI", "projected"].map((source) =>
    at(source, given({ defaultMode: 0o644 })),
  ),
  at("hostPath", (hostPath) => ({ type: "", ...hostPath })),
);

const podSpec = all(
  given(({ serviceAccount, serviceAccountName }) => ({
    restartPolicy: "Always",
    dnsPolicy: "ClusterFirst",
    schedulerName: "default-scheduler",
    terminationGracePeriodSeconds: 30,
    securityContext: {},
    serviceAccountName: serviceAccount,
    serviceAccount: serviceAccountName,
  })),
  omitted(
    "hostNetwork",
    "hostPID",
    "hostIPC",
    "volumes",
    "initContainers",
    "tolerations",
    "nodeSelector",
    "imagePullSecrets",
  ),
  ...CONTAINER_LISTS.map((list) => at(list, container)),
  at("volumes", volume),
);

const hostPort = given(({ containerPort }) => ({ hostPort: containerPort }));
const everyHostPort = all(...CONTAINER_LISTS.map((list) => at(list, at("ports", hostPort))));
const hostPorts: Fill = (spec) => (spec.hostNetwork ? everyHostPort(spec) : spec);
const requests: Fill = (spec) =>
  CONTAINER_LISTS.every((list) => Array.isArray(spec[list] ?? []))
    ? withDefaultRequests(spec as PodSpec)
    : spec;

function strategy(field: string, rollingUpdate: JsonRecord): Fill {
  const whenRolling: Fill = (value) =>
    value.type === "RollingUpdate"
      ? all(given({ rollingUpdate: {} }), at("rollingUpdate", given(rollingUpdate)))(value)
      : value;
  return all(given({ [field]: {} }), at(field, given({ type: "RollingUpdate" }), whenRolling));
}

const service = all(
  given({ type: "ClusterIP" }),
  given(({ type }) => ({
    sessionAffinity: "None",
    internalTrafficPolicy: type === "ExternalName" ? undefined : "Cluster",
    externalTrafficPolicy: type === "NodePort" || type === "LoadBalancer" ? "Cluster" : undefined,
    allocateLoadBalancerNodePorts: type === "LoadBalancer" ? true : undefined,
  })),
  at(
    "ports",
    given(({ port }) => ({ protocol: "TCP", targetPort: port })),
  ),
);

const secret: Fill = ({ stringData, ...rest }) => {
  const encoded = Object.entries(isRecord(stringData) ? stringData : {}).map(([key, text]) => [
    key,
    Buffer.from(String(text)).toString("base64"),
  ]);
  return {
    type: "Opaque",
    ...rest,
    ...(encoded.length > 0 && { data: { ...(rest.data as object), ...Object.fromEntries(encoded) } }),
  };
};

const RBAC = "rbac.authorization.k8s.io";
const binding = all(
  at("roleRef", given({ apiGroup: RBAC })),
  at(
    "subjects",
    given(({ kind }) => ({ apiGroup: kind === "ServiceAccount" ? undefined : RBAC })),
  ),
);
const replicas = given({ replicas: 1 });
const history = given({ revisionHistoryLimit: 10 });

const DEFAULTS: Record<string, Fill> = {
  Pod: at("spec", podSpec, given({ enableServiceLinks: true }), hostPorts, requests),
  Deployment: at(
    "spec",
    replicas,
    history,
    given({ progressDeadlineSeconds: 600 }),
    strategy("strategy", { maxUnavailable: "25%", maxSurge: "25%" }),
  ),
  ReplicaSet: at("spec", replicas),
  ReplicationController: at("spec", replicas),
  StatefulSet: at(
    "spec",
    replicas,
    history,
    given({
      podManagementPolicy: "OrderedReady",
      updateStrategy: { type: "RollingUpdate", rollingUpdate: { partition: 0 } },
    }),
  ),
  DaemonSet: at("spec", history, strategy("updateStrategy", { maxUnavailable: 1, maxSurge: 0 })),
  Job: at(
    "spec",
    given(({ parallelism }) => ({
      completions: parallelism === undefined ? 1 : undefined,
      parallelism: 1,
      backoffLimit: 6,
      completionMode: "NonIndexed",
      suspend: false,
    })),
  ),
  CronJob: at(
    "spec",
    given({
      concurrencyPolicy: "Allow",
      suspend: false,
      successfulJobsHistoryLimit: 3,
      failedJobsHistoryLimit: 1,
    }),
  ),
  Service: at("spec", service),
  Secret: secret,
  Namespace: (namespace) =>
    withValue(
      namespace,
      ["metadata", "labels", NAMESPACE_NAME_LABEL],
      valueAt(namespace, ["metadata", "name"]),
    ),
  PersistentVolumeClaim: at("spec", given({ volumeMode: "Filesystem" }), resources),
  HorizontalPodAutoscaler: at("spec", given({ minReplicas: 1 })),
  NetworkPolicy: at(
    "spec",
    given(({ egress }) => ({
      podSelector: {},
      policyTypes: egress && !isEmpty(egress) ? ["Ingress", "Egress"] : ["Ingress"],
    })),
  ),
  RoleBinding: binding,
  ClusterRoleBinding: binding,
};

/** The API server drops null fields, of custom resources too. The fields named in `verbatim` are left as they are. */
export function withoutNulls<T>(value: T, verbatim: readonly string[] = []): T {
  if (Array.isArray(value)) return value.map((item: unknown) => withoutNulls(item, verbatim)) as T;
  if (!isRecord(value)) return value;
  const result: JsonRecord = {};
  for (const key of Object.keys(value)) {
    const item = value[key];
    if (verbatim.includes(key)) setOwn(result, key, item);
    else if (item !== null) setOwn<unknown>(result, key, withoutNulls(item, verbatim));
  }
  return result as T;
}

export function withApiDefaults(object: UnknownObject): UnknownObject {
  const { kind, apiVersion } = object;
  const isBuiltIn = isKindName(kind) && resolveKind(kind).group === groupOf(apiVersion).group;
  const fills = [metadata];
  if (isBuiltIn && isWorkloadKind(kind)) fills.push(at(TEMPLATE_PATHS[kind], at("spec", podSpec)));
  if (isBuiltIn && DEFAULTS[kind]) fills.push(DEFAULTS[kind]);
  return all(...fills)(withoutNulls(object)) as UnknownObject;
}
