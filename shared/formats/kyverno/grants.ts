// What an RBAC object grants is the product of its fields, so one that a rule never reads can widen a violation.

import type { AdmissionRequest } from "../../kubernetes/review.ts";
import { spend } from "../../values/budget.ts";
import { jsonEqual } from "../../values/json.ts";

const SCOPES = ["apiGroups", "resources", "nonResourceURLs", "verbs"] as const;

type PolicyRule = Partial<Record<(typeof SCOPES)[number] | "resourceNames", string[] | null>>;

interface Grants {
  rules?: PolicyRule[] | null;
  aggregationRule?: { clusterRoleSelectors?: unknown[] | null } | null;
  subjects?: unknown[] | null;
}

/** Whether an update lets a role allow more, or gives it to someone else. */
export function widensGrant({ kind, object, oldObject }: AdmissionRequest): boolean {
  if (kind.group !== "rbac.authorization.k8s.io") return false;
  const now = (object ?? {}) as Grants;
  const old = (oldObject ?? {}) as Grants;
  return (
    gains(now.rules, old.rules, isWithin) ||
    gains(now.subjects, old.subjects, jsonEqual) ||
    gains(now.aggregationRule?.clusterRoleSelectors, old.aggregationRule?.clusterRoleSelectors, jsonEqual)
  );
}

function gains<T>(
  items: T[] | null | undefined,
  oldItems: T[] | null | undefined,
  isCovered: (item: T, old: T) => boolean,
): boolean {
  spend((items?.length ?? 0) * (oldItems?.length ?? 0));
  return (items ?? []).some((item) => !oldItems?.some((old) => isCovered(item, old)));
}

function isWithin(rule: PolicyRule, old: PolicyRule): boolean {
  const isSubset = (field: keyof PolicyRule): boolean => {
    spend(5 + ((old[field]?.length ?? 0) + (rule[field]?.length ?? 0)) * 2);
    const had = new Set(old[field]);
    return (rule[field] ?? []).every((one) => had.has(one));
  };
  // A rule without names is about every object, and `*` is no wildcard among names.
  if (old.resourceNames?.length && !(rule.resourceNames?.length && isSubset("resourceNames"))) return false;
  return SCOPES.every((field) => old[field]?.includes("*") || isSubset(field));
}
