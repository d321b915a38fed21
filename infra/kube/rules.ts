import type { AdmissionRequest } from "../../shared/kubernetes/review.ts";
import { covers, coversResource, type Rule } from "../../shared/kubernetes/rules.ts";
import { sortBy, unique } from "../../shared/values/collections.ts";

/** Requests with the same key match the same rules, versions apart. */
export function routeKeyOf({ operation, resource, subResource, namespace }: AdmissionRequest): string {
  return JSON.stringify([operation, resource.group, resource.resource, subResource, !namespace]);
}

function listsOverlap(left: readonly string[], right: readonly string[]): boolean {
  return left.includes("*") || right.includes("*") || left.some((item) => right.includes(item));
}

/** Whether some request, in whatever version, matches both rules. */
export function rulesOverlap(left: Rule, right: Rule): boolean {
  return (
    listsOverlap(left.apiGroups, right.apiGroups) &&
    listsOverlap(left.operations, right.operations) &&
    listsOverlap([left.scope ?? "*"], [right.scope ?? "*"]) &&
    left.resources.some((pattern) =>
      right.resources.some((other) => intersectPatterns(pattern, other).length > 0),
    )
  );
}

export function anyRuleOverlaps(rules: readonly Rule[], other: Rule): boolean {
  return rules.some((rule) => rulesOverlap(rule, other));
}

/** One operation on one resource pattern of one group, with the rule that names no more than that. */
export interface RulePart {
  group: string;
  pattern: string;
  operation: Rule["operations"][number];
  rule: Rule;
}

export function partsOf(whole: Rule): RulePart[] {
  return whole.apiGroups.flatMap((group) =>
    whole.resources.flatMap((pattern) =>
      whole.operations.map((operation) => {
        const rule = { ...whole, apiGroups: [group], resources: [pattern], operations: [operation] };
        return { group, pattern, operation, rule };
      }),
    ),
  );
}

/** The same coverage in fewer rules, in an order that does not depend on the order given. */
export function mergeRules(rules: readonly Rule[]): Rule[] {
  const single = rules.flatMap(({ apiGroups, apiVersions, resources, operations, scope = "*" }) =>
    apiGroups.flatMap((group) =>
      resources.map((resource) => ({
        apiGroups: [group],
        apiVersions: apiVersions.toSorted(),
        resources: [resource],
        operations,
        scope,
      })),
    ),
  );
  const byResource = joinField(single, "operations", "resources").map((rule): Rule =>
    rule.operations.includes("*") ? { ...rule, operations: ["*"] } : rule,
  );
  return joinField(byResource, "resources", "operations").map((rule) => ({
    ...rule,
    resources: withoutCovered(rule.resources),
  }));
}

/** Makes one rule of those that differ only in `joined`, and sorts both that list and the rules. */
function joinField(rules: readonly Rule[], joined: "operations" | "resources", same: keyof Rule): Rule[] {
  const byKey = new Map<string, Rule>();
  for (const rule of rules) {
    const key = JSON.stringify([...rule.apiGroups, rule.apiVersions, rule.scope, rule[same]]);
    const values = unique([...(byKey.get(key)?.[joined] ?? []), ...rule[joined]]).sort();
    byKey.set(key, { ...rule, [joined]: values });
  }
  return sortBy(byKey, ([key]) => key).map(([, rule]) => rule);
}

/** The API server refuses a list in which a wildcard covers another entry. */
function withoutCovered(patterns: readonly string[]): string[] {
  return patterns.filter((pattern) => {
    const [resource = "", subresource] = pattern.split("/");
    const others = patterns.filter((other) => other !== pattern);
    return !coversResource(others, resource, subresource);
  });
}

function intersectLists<T extends string>(left: readonly T[], right: readonly T[]): T[] {
  if (covers(left, "*")) return [...right];
  return left.filter((item) => covers(right, item));
}

function intersectPatterns(left: string, right: string): string[] {
  const [leftResource = "", leftChild = ""] = left.split("/");
  const [rightResource = "", rightChild = ""] = right.split("/");
  const [resource] = intersectLists([leftResource], [rightResource]);
  const [child] = intersectLists([leftChild], [rightChild]);
  if (resource === undefined || child === undefined) return [];
  return [child === "" ? resource : `${resource}/${child}`];
}

/** The requests that both lists match, in the versions of the first. */
export function intersectRules(left: readonly Rule[], right: readonly Rule[]): Rule[] {
  return left.flatMap((rule) =>
    right
      .filter((other) => rulesOverlap(rule, other))
      .map((other) => ({
        apiGroups: intersectLists(rule.apiGroups, other.apiGroups),
        apiVersions: rule.apiVersions,
        resources: unique(
          rule.resources.flatMap((pattern) =>
            other.resources.flatMap((one) => intersectPatterns(pattern, one)),
          ),
        ),
        operations: intersectLists(rule.operations, other.operations),
        scope: intersectLists([rule.scope ?? "*"], [other.scope ?? "*"])[0],
      })),
  );
}

export function writesTo(
  groups: string[],
  resources: string[],
  scope: Rule["scope"],
  operations: Rule["operations"] = ["*"],
): Rule {
  return { apiGroups: groups, apiVersions: ["*"], resources, operations, scope };
}
