// The API server refuses an update that changes an immutable field, even under `Ignore`. A mutator that
// makes such an edit would leave an object that it missed at creation impossible even to label.

import { sortBy } from "../values/collections.ts";
import { stringifyJson } from "../values/json-text.ts";
import {
  isRecord,
  jsonEqual,
  own,
  setOwn,
  valueAt,
  withValue,
  type JsonRecord,
  type Path,
} from "../values/json.ts";
import type { Container, Pod, PodSpec } from "./objects.ts";
import type { AdmissionRequest, ReviewedObject } from "./review.ts";

/** `edited`, without the edits to the request's object that its update cannot carry. */
export function withoutImmutableEdits(request: AdmissionRequest, edited: ReviewedObject): ReviewedObject {
  const { operation, resource, subResource, object: sent } = request;
  if (operation !== "UPDATE" || !sent || edited === sent) return edited;
  const stored = request.oldObject;
  if (!stored) return edited;
  const name = `${resource.group}/${resource.resource}${subResource ? `/${subResource}` : ""}`;
  if (name === "/pods") return podUpdate(stored as Pod, sent as Pod, edited as Pod);
  if (name === "/pods/ephemeralcontainers") return debugUpdate(stored as Pod, sent as Pod, edited as Pod);

  let result = edited;
  for (const path of immutablePaths(name, stored)) result = undoneAt(path, stored, sent, result);
  if (name !== "batch/jobs" || valueAt(stored, ["spec", "suspend"]) !== true) return result;
  for (const path of MUTABLE_WHILE_SUSPENDED) result = withValue(result, path, valueAt(edited, path));
  return result;
}

const IMMUTABLE_FIELDS: Record<string, string[]> = {
  "/persistentvolumeclaims": [
    "spec.accessModes",
    "spec.dataSource",
    "spec.selector",
    "spec.storageClassName",
    "spec.volumeMode",
  ],
  "apps/daemonsets": ["spec.selector"],
  "apps/deployments": ["spec.selector"],
  "apps/replicasets": ["spec.selector"],
  "apps/statefulsets": [
    "spec.podManagementPolicy",
    "spec.selector",
    "spec.serviceName",
    "spec.volumeClaimTemplates",
  ],
  "batch/jobs": ["spec.completionMode", "spec.podFailurePolicy", "spec.selector", "spec.template"],
  "storage.k8s.io/storageclasses": ["parameters", "provisioner", "reclaimPolicy", "volumeBindingMode"],
};

/** A suspended Job can still be told where to run. */
const MUTABLE_WHILE_SUSPENDED = [
  "metadata.annotations",
  "metadata.labels",
  "spec.affinity.nodeAffinity",
  "spec.nodeSelector",
  "spec.schedulingGates",
  "spec.tolerations",
].map((field) => `spec.template.${field}`.split("."));

function immutablePaths(name: string, stored: ReviewedObject): Path[] {
  const isSealed = (name === "/configmaps" || name === "/secrets") && stored.immutable === true;
  const fields = isSealed ? ["binaryData", "data", "immutable"] : own(IMMUTABLE_FIELDS, name);
  return fields?.map((field) => field.split(".")) ?? [];
}

function undoneAt<T>(path: Path, stored: T, sent: T, edited: T): T {
  return withValue(edited, path, restored(valueAt(stored, path), valueAt(sent, path), valueAt(edited, path)));
}

/** What was sent, with only the edits that give back a stored value. Those let the original manifest be applied again. */
function restored(stored: unknown, sent: unknown, edited: unknown): unknown {
  if (edited === sent || jsonEqual(edited, stored)) return edited;
  if (Array.isArray(stored) && Array.isArray(sent) && Array.isArray(edited)) {
    // A merge may have put named items in another order.
    const named = new Map(edited.map((item) => [valueAt(item, ["name"]), item as unknown]));
    return sent.map((item, index) => {
      const name = valueAt(item, ["name"]);
      return (
        restored(stored[index], item, name === undefined ? edited[index] : (named.get(name) ?? item)) ?? item
      );
    });
  }
  if (!isRecord(stored) || !isRecord(edited) || !(isRecord(sent) || sent === undefined)) return sent;
  const keys = Object.keys({ ...sent, ...edited });
  return withEach(sent, keys, (key) => restored(own(stored, key), own(sent, key), own(edited, key)));
}

/** `withValue` for many keys of one map, which is copied at most once. */
function withEach(
  map: JsonRecord | undefined,
  keys: string[],
  valueOf: (key: string) => unknown,
): JsonRecord | undefined {
  let copy: JsonRecord | undefined;
  for (const key of keys) {
    const value = valueOf(key);
    if (value !== own(map, key)) setOwn((copy ??= { ...map }), key, value);
  }
  return copy ?? map;
}

const IMMUTABLE_ANNOTATION =
  /^(?:container\.apparmor\.security\.beta\.kubernetes\.io\/|kubernetes\.io\/config\.mirror$)/;

function podUpdate(stored: Pod, sent: Pod, edited: Pod): Pod {
  const pod = withValue(edited, ["spec"], specUpdate(stored.spec, sent.spec, edited.spec));
  const [old, written, now] = [stored, sent, edited].map(({ metadata }) => metadata?.annotations);
  const keys = Object.keys({ ...written, ...now }).filter((key) => IMMUTABLE_ANNOTATION.test(key));
  const annotations = withEach(now, keys, (key) => restored(own(old, key), own(written, key), own(now, key)));
  return withValue(pod, ["metadata", "annotations"], annotations);
}

/** The spec that was sent, with those edits that a running pod can take. */
function specUpdate(stored: PodSpec, sent: PodSpec, edited: PodSpec): PodSpec {
  let spec = restored(stored, sent, edited) as PodSpec;
  for (const list of ["initContainers", "containers"] as const) {
    const storedByName = byName(stored[list]);
    const editedByName = byName(edited[list]);
    const before: Container[] | undefined = spec[list];
    const after = before?.map((container) => {
      const { name, image } = container;
      // Rewriting an image that the request leaves alone would restart its container.
      if (image === storedByName.get(name)?.image) return container;
      return withValue(container, ["image"], editedByName.get(name)?.image ?? image);
    });
    if (after?.some((container, index) => container !== before?.[index]))
      spec = withValue(spec, [list], after);
  }
  const textOf = (toleration: object): string =>
    stringifyJson(
      sortBy(
        Object.entries(toleration).filter(([, value]) => value !== undefined),
        ([key]) => key,
      ),
    );
  const tolerations = new Set(edited.tolerations?.map(textOf));
  const keepsTolerations = (stored.tolerations ?? []).every((old) => tolerations.has(textOf(old)));
  if (keepsTolerations) spec = withValue(spec, ["tolerations"], edited.tolerations);
  if ((edited.activeDeadlineSeconds ?? Infinity) <= (stored.activeDeadlineSeconds ?? Infinity))
    spec = withValue(spec, ["activeDeadlineSeconds"], edited.activeDeadlineSeconds);
  return spec;
}

const NOT_FOR_EPHEMERAL_CONTAINERS = [
  "lifecycle",
  "livenessProbe",
  "ports",
  "readinessProbe",
  "resizePolicy",
  "resources",
  "restartPolicy",
  "startupProbe",
];

/** `kubectl debug` can add ephemeral containers, and change nothing else. */
function debugUpdate(stored: Pod, sent: Pod, edited: Pod): Pod {
  const existing = byName(stored.spec.ephemeralContainers);
  const editedByName = byName(edited.spec?.ephemeralContainers);
  let pod = sent;
  sent.spec.ephemeralContainers?.forEach((added: JsonRecord & Container, index) => {
    let container = editedByName.get(added.name);
    if (existing.has(added.name) || !container) return;
    for (const field of NOT_FOR_EPHEMERAL_CONTAINERS) container = withValue(container, [field], added[field]);
    pod = withValue(pod, ["spec", "ephemeralContainers", index], container);
  });
  return pod;
}

function byName(containers: readonly Container[] = []): Map<string, Container> {
  return new Map(containers.map((container) => [container.name, container]));
}
