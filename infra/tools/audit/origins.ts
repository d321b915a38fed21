// What a stored object says of who made it, and of whether anybody will make it again.

import { controllerOf, type UnknownObject } from "../../../shared/kubernetes/objects.ts";
import type { User } from "../../../shared/kubernetes/review.ts";
import { valueAt } from "../../../shared/values/json.ts";
import { serviceAccount, userNamed } from "../../kube/users.ts";

export const AUDITOR = userNamed("postern-audit");

/** By the kind of an object and that of its controller. */
const CONTROLLERS: Record<string, string> = {
  "apps/v1 ReplicaSet of apps/v1 Deployment": "deployment-controller",
  "batch/v1 Job of batch/v1 CronJob": "cronjob-controller",
};

const CONTROL_PLANE_MANAGERS = ["kube-apiserver", "clusterrole-aggregation-controller"];

function controllerNameOf({ apiVersion, kind, metadata }: UnknownObject): string | undefined {
  const owner = controllerOf(metadata);
  return owner && CONTROLLERS[`${apiVersion} ${kind} of ${owner.apiVersion} ${owner.kind}`];
}

/** Nobody records who created an object, but a workload's own ReplicaSets and Jobs come from its controller. */
export function creatorOf(object: UnknownObject): User {
  if (isBuiltIn(object)) return userNamed("system:apiserver");
  const controller = controllerNameOf(object);
  return controller ? serviceAccount(controller) : AUDITOR;
}

/**
 * Made by the API server, such as the role cluster-admin, and edited by nobody since. Anyone can claim a
 * manager's name, so it is believed only in the places where the API server puts things.
 */
export function isBuiltIn({ metadata: { name, namespace, managedFields = [] } }: UnknownObject): boolean {
  const isItsPlace =
    !namespace || namespace === "kube-public" || (namespace === "default" && name === "kubernetes");
  return (
    isItsPlace &&
    managedFields.length > 0 &&
    managedFields.every(({ manager = "" }) => CONTROL_PLANE_MANAGERS.includes(manager))
  );
}

/** What a rollout or an eviction has left behind. Fixing its workload does not change it. */
export function isSuperseded(object: UnknownObject): boolean {
  const { kind, metadata } = object;
  if (kind === "ReplicaSet")
    return controllerNameOf(object) !== undefined && valueAt(object, ["spec", "replicas"]) === 0;
  const owner = kind === "Pod" ? controllerOf(metadata) : undefined;
  if (!owner) return false;
  return metadata.deletionTimestamp !== undefined || (owner.kind !== "Job" && hasEnded(object));
}

/** A Job's pod, or a CronJob's Job, that is over. */
export function hasFinished(object: UnknownObject): boolean {
  if (object.kind === "Pod") return controllerOf(object.metadata)?.kind === "Job" && hasEnded(object);
  if (object.kind !== "Job" || controllerNameOf(object) === undefined) return false;
  const conditions = (valueAt(object, ["status", "conditions"]) ?? []) as { type: string; status: string }[];
  return conditions.some(
    ({ type, status }) => status === "True" && (type === "Complete" || type === "Failed"),
  );
}

function hasEnded(pod: UnknownObject): boolean {
  const phase = valueAt(pod, ["status", "phase"]);
  return phase === "Succeeded" || phase === "Failed";
}
