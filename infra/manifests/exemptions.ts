// What Postern's webhooks never see, so that a cluster can recover while the function is away.

import type { Cluster } from "../../shared/admission/config.ts";
import type { Condition } from "../../shared/admission/handler.ts";
import { usersOf } from "../../shared/kubernetes/controllers.ts";
import type { Rule } from "../../shared/kubernetes/rules.ts";
import { unique } from "../../shared/values/collections.ts";
import { allOf, anyOf, listOf, not, quote } from "../kube/cel.ts";
import { anyRuleOverlaps, writesTo } from "../kube/rules.ts";
import { isAskedBy, matchesRule } from "./predicates.ts";
import { SECRETS, secretsMayLeave } from "./secrets.ts";

export const SYSTEM_NAMESPACES = ["kube-node-lease", "kube-system"];

/** A namespace with this label set to `skip` is left alone by fail-open mutators. */
export const SKIP_MUTATION_LABEL = "postern.dev/mutate";

export const PROBE_LABEL = "postern.dev/probe";

export function exemptNamespaces(cluster: Cluster): string[] {
  return unique([...SYSTEM_NAMESPACES, ...(cluster.exemptNamespaces ?? [])]).sort();
}

/** Exempt whoever asks. Even a slow fail-open webhook in front of leases breaks leader election. */
export const ALWAYS_EXEMPT: Rule[] = [
  writesTo(["coordination.k8s.io"], ["leases/*", "leasecandidates/*"], "Namespaced"),
  writesTo(["authentication.k8s.io", "authorization.k8s.io"], ["*/*"], "*"),
  writesTo(["", "events.k8s.io"], ["events"], "Namespaced"),
  writesTo([""], ["serviceaccounts/token", "pods/status"], "Namespaced"),
  writesTo([""], ["nodes/status"], "Cluster"),
];

/** Exempt only when the control plane asks. */
const CONTROL_PLANE_WRITES: Rule[] = [
  writesTo([""], ["nodes"], "Cluster"),
  writesTo([""], ["pods/binding", "bindings"], "Namespaced"),
  writesTo([""], ["pods"], "Namespaced", ["DELETE"]),
  writesTo(["storage.k8s.io"], ["csinodes"], "Cluster"),
  writesTo(["certificates.k8s.io"], ["certificatesigningrequests/*"], "Cluster"),
  writesTo(["networking.k8s.io"], ["ipaddresses"], "Cluster"),
];

/**
 * What approves certificates, sets nodes up and schedules pods on EKS and GKE. Their prefixes are reserved.
 * AKS's `aksService` is not here, because elsewhere that is a name like any other.
 */
const MANAGED_CONTROL_PLANES = [
  "eks:certificate-controller",
  "eks:fargate-scheduler",
  "eks:node-manager",
  "eks:vpc-resource-controller",
  "system:gcp-controller-manager",
];

/** These create every Deployment's pods too, which is why they are not exempt outright. */
const CONTROL_PLANE = {
  users: ["system:kube-controller-manager", "system:kube-scheduler", ...MANAGED_CONTROL_PLANES],
  groups: ["system:nodes", "system:bootstrappers", "system:serviceaccounts:kube-system"],
};

const PROBES: Rule = writesTo([""], ["configmaps"], "Namespaced", ["CREATE"]);
const UPDATES: Rule = writesTo(["*"], ["*/*"], "*", ["UPDATE"]);
const REPLICA_SET_UPDATES: Rule = writesTo(["apps"], ["replicasets"], "Namespaced", ["UPDATE"]);

/** The conditions that keep recovery traffic away from a webhook with these rules. */
export function recoveryConditions(rules: readonly Rule[]): Condition[] {
  const reached = (exempt: Rule[]): string[] =>
    exempt.filter((one) => anyRuleOverlaps(rules, one)).map(matchesRule);
  const always = reached(ALWAYS_EXEMPT);
  const controlPlane = reached(CONTROL_PLANE_WRITES);
  const conditions = [unless("not-api-server", isAskedBy({ users: ["system:apiserver"] }))];
  if (always.length > 0) conditions.push(unless("not-heartbeat", anyOf(always)));
  if (controlPlane.length > 0)
    conditions.push(unless("not-control-plane", allOf([anyOf(controlPlane), isAskedBy(CONTROL_PLANE)])));
  return conditions;
}

/** Every exemption that can be written as a condition. */
export function exemptionConditions(rules: readonly Rule[], cluster: Cluster): Condition[] {
  const conditions = recoveryConditions(rules);
  if (anyRuleOverlaps(rules, SECRETS) && !secretsMayLeave(cluster, rules))
    conditions.push(unless("not-secret", matchesRule(SECRETS)));
  if (anyRuleOverlaps(rules, UPDATES))
    conditions.push(unless("not-finalizer-removal", ONLY_REMOVES_FINALIZERS));
  if (anyRuleOverlaps(rules, REPLICA_SET_UPDATES)) conditions.push(unless("not-rollout", ONLY_WINDS_DOWN));
  const { probeNamespace = "kube-system" } = cluster;
  if (!exemptNamespaces(cluster).includes(probeNamespace) && anyRuleOverlaps(rules, PROBES))
    conditions.push(unless("not-probe", isProbeIn(probeNamespace)));
  return conditions;
}

/** A webhook whose function is down must not block the probe of its standby. A dry run stores nothing. */
function isProbeIn(namespace: string): string {
  return allOf([
    matchesRule(PROBES),
    "has(request.dryRun) && request.dryRun",
    `request.namespace == ${quote(namespace)}`,
    `has(object.metadata.labels) && ${quote(PROBE_LABEL)} in object.metadata.labels`,
  ]);
}

export const CONDITION_PREFIX = "postern.dev/";
/** The one generated condition that is no exemption: it narrows a webhook to what its handlers match. */
export const WANTED = "wanted";

export function condition(name: string, expression: string): Condition {
  return { name: CONDITION_PREFIX + name, expression };
}

/** A condition that spares the requests for which `expression` holds. */
export function unless(name: string, expression: string): Condition {
  return condition(name, not(expression));
}

function sameExcept(path: string, ignored: readonly string[]): string {
  const now = `object${path}`;
  const then = `oldObject${path}`;
  const skipped = `k in ${listOf(ignored)}`;
  return allOf([
    `${now}.all(k, ${skipped} || k in ${then} && ${now}[k] == ${then}[k])`,
    `${then}.all(k, ${skipped} || k in ${now})`,
  ]);
}

/** Exempting every update of a terminating object would let its image be swapped, so nothing else may change. */
const ONLY_REMOVES_FINALIZERS = allOf([
  "request.operation == 'UPDATE'",
  "has(oldObject.metadata.finalizers)",
  // The Job controller counts a finished pod by removing its finalizer, before anyone deletes it.
  anyOf(["has(oldObject.metadata.deletionTimestamp)", isAskedBy({ users: usersOf("job") })]),
  anyOf([
    "!has(object.metadata.finalizers)",
    allOf([
      "size(object.metadata.finalizers) < size(oldObject.metadata.finalizers)",
      "object.metadata.finalizers.all(f, f in oldObject.metadata.finalizers)",
    ]),
  ]),
  sameExcept(".metadata", ["finalizers", "managedFields", "generation", "resourceVersion"]),
  sameExcept("", ["metadata"]),
]);

/** The rollout that fixes a violation has to shrink the ReplicaSet that still has it. */
const ONLY_WINDS_DOWN = allOf([
  matchesRule(REPLICA_SET_UPDATES),
  isAskedBy({ users: usersOf("deployment") }),
  "object.spec.replicas <= oldObject.spec.replicas",
  "object.spec.template == oldObject.spec.template",
]);

const EXEMPTIONS: Record<string, string> = {
  "not-api-server": "the API server's own writes",
  "not-heartbeat":
    "leases, events, token and access reviews, service account tokens, and the status of pods and nodes",
  "not-control-plane":
    "nodes, CSRs, IP addresses, pod bindings and pod deletions, when the control plane or a node asks",
  "not-secret": "Secrets",
  "not-probe": "dry runs of Postern's own probe",
  "not-excused": "what an exception is sure to excuse",
  "not-finalizer-removal": "updates that only remove finalizers from what is being deleted",
  "not-rollout":
    "the Deployment controller's updates of a ReplicaSet that neither grow it nor change its template",
};

/** What a generated condition lets through, in words. */
export function describeExemption(name: string): string | undefined {
  return name.startsWith(CONDITION_PREFIX) ? EXEMPTIONS[name.slice(CONDITION_PREFIX.length)] : undefined;
}
