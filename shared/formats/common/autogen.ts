// Kyverno applies a Pod policy to workloads by rewriting its paths. Showing the policy the workload's
// template in a pod's place has the same effect, and compiles nothing twice.

import type { Violation } from "../../admission/handler.ts";
import { isFromWorkloadController } from "../../kubernetes/controllers.ts";
import { controllerOf } from "../../kubernetes/objects.ts";
import { TEMPLATE_PATHS, templateOf, type WorkloadKind } from "../../kubernetes/pods.ts";
import type { AdmissionRequest, ReviewedObject } from "../../kubernetes/review.ts";
import { jsonEqual, valueAt, withValue } from "../../values/json.ts";

export function asPod(workload: ReviewedObject): ReviewedObject;
export function asPod(workload: ReviewedObject | null | undefined): ReviewedObject | null;
export function asPod(workload: ReviewedObject | null | undefined): ReviewedObject | null {
  if (!workload) return null;
  const { metadata, spec } = templateOf(workload.kind as string, workload) ?? {};
  const { name, namespace } = workload.metadata ?? {};
  return {
    ...workload,
    metadata: { ...(name && { name }), ...metadata, ...(namespace && { namespace }) },
    spec,
  };
}

/** Puts an edit of `asPod(workload)` back into the workload. */
export function intoTemplate(
  workload: ReviewedObject,
  before: ReviewedObject,
  after: ReviewedObject,
): ReviewedObject {
  const path = TEMPLATE_PATHS[workload.kind as WorkloadKind];
  const edited = withValue(workload, [...path, "spec"], after.spec);
  if (after.metadata === before.metadata) return edited;
  const { name, namespace } = templateOf(workload.kind as string, workload)?.metadata ?? {};
  return withValue(edited, [...path, "metadata"], { ...after.metadata, name, namespace });
}

/** Moves a violation's path from the pod into the workload. A path may list several, as `a or b`. */
export function placedIn(workload: ReviewedObject, violation: Violation): Violation {
  const prefix = TEMPLATE_PATHS[workload.kind as WorkloadKind].join(".");
  const path = violation.path?.replace(/(?<=^| or )(?=(?:spec|metadata)\b)/g, `${prefix}.`) || prefix;
  return { ...violation, path };
}

/** Every rule asks, and comparing reads the whole template. */
const unchangedTemplates = new WeakMap<AdmissionRequest, boolean>();

/**
 * Why a pod rule leaves a workload's request alone, if it does. Refusing these would keep a violator
 * running, and the pods that come of them are judged in any case.
 */
export function whyLeftAlone(request: AdmissionRequest): string | undefined {
  const { kind, object, oldObject } = request;
  if (isFromWorkloadController(request)) return "a controller writes it for its owner";
  if (!object || !oldObject) return undefined;
  if (!controllerOf(oldObject.metadata) && valueAt(object, ["spec", "replicas"]) !== 0) return undefined;
  const isUnchanged =
    unchangedTemplates.get(request) ??
    jsonEqual(templateOf(kind.kind, object), templateOf(kind.kind, oldObject));
  unchangedTemplates.set(request, isUnchanged);
  return isUnchanged ? "its template is unchanged, and it has an owner or no replicas" : undefined;
}

/**
 * A Deployment makes ReplicaSets without end when theirs differs from its template, and a Job's template
 * cannot change. Their pods are still mutated.
 */
export function mayEditTemplate({ kind, operation, object }: AdmissionRequest): boolean {
  return kind.kind === "Job"
    ? operation === "CREATE"
    : !(kind.kind === "ReplicaSet" && controllerOf(object?.metadata));
}

export function isPodRequest({ resource }: AdmissionRequest): boolean {
  return resource.resource === "pods" && resource.group === "";
}

/** Other projects have a Job or a StatefulSet too, with their templates elsewhere. */
export function isWorkloadRequest(
  { kind, subResource }: AdmissionRequest,
  kinds: readonly string[],
): boolean {
  return !subResource && kinds.includes(kind.kind) && ["", "apps", "batch"].includes(kind.group);
}
