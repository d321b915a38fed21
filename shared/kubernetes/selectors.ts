import type { DeepReadonly } from "../values/freeze.ts";
import { own } from "../values/json.ts";
import type { Labels, LabelSelector } from "./objects.ts";
import type { AdmissionRequest } from "./review.ts";

/** The API server sets this label on every namespace, and nobody can forge it. */
export const NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name";

export type Requirement = NonNullable<LabelSelector["matchExpressions"]>[number];

export function requirementsOf(selector: LabelSelector | undefined): Requirement[] {
  const labels = Object.entries(selector?.matchLabels ?? {});
  return [
    ...labels.map(([key, value]) => ({ key, operator: "In", values: [value] })),
    ...(selector?.matchExpressions ?? []),
  ];
}

/** An absent or empty selector selects everything. */
export function selectorMatches(
  selector: DeepReadonly<LabelSelector> | undefined,
  labels: Labels | undefined,
): boolean {
  for (const key in selector?.matchLabels) if (own(labels, key) !== selector.matchLabels[key]) return false;
  return selector?.matchExpressions?.every((requirement) => isMet(requirement, labels)) ?? true;
}

function isMet({ key, operator, values }: DeepReadonly<Requirement>, labels: Labels | undefined): boolean {
  const value = own(labels, key);
  if (operator === "Exists") return value !== undefined;
  if (operator === "DoesNotExist") return value === undefined;
  const listed = value !== undefined && values?.includes(value) === true;
  return operator === "In" ? listed : !listed;
}

/** Either version of the object may match, so removing a label does not slip past its selector. */
export function objectSelectorMatches(
  selector: LabelSelector | undefined,
  request: Pick<AdmissionRequest, "object" | "oldObject">,
): boolean {
  if (selector === undefined || selectsEverything(selector)) return true;
  const matches = (one: AdmissionRequest["object"]): boolean =>
    one?.metadata != null && selectorMatches(selector, one.metadata.labels);
  return matches(request.object) || matches(request.oldObject);
}

export function selectsEverything({ matchLabels, matchExpressions }: LabelSelector): boolean {
  return !matchExpressions?.length && Object.keys(matchLabels ?? {}).length === 0;
}
