import type { ResourceKind, Scope } from "./kinds.ts";
import { isAboutNamespace, type AdmissionRequest, type Operation } from "./review.ts";

/** A webhook's or an admission policy's rule, as Kubernetes writes it. */
export interface Rule {
  apiGroups: string[];
  apiVersions: string[];
  resources: string[];
  operations: (Operation | "*")[];
  scope?: Scope | "*";
}

export function ruleFor(kind: ResourceKind, operations: readonly Operation[]): Rule {
  return {
    apiGroups: [kind.group],
    apiVersions: [kind.version],
    resources: [kind.subresource ? `${kind.resource}/${kind.subresource}` : kind.resource],
    operations: [...operations],
    scope: kind.scope,
  };
}

export function covers(list: readonly string[], value: string): boolean {
  return list.includes(value) || list.includes("*");
}

/** As in the API server, `*` covers no subresource, while `pods/*` also covers `pods` itself. */
export function coversResource(patterns: readonly string[], resource: string, subresource = ""): boolean {
  return patterns.some((pattern) => {
    if (!pattern.includes("/")) return subresource === "" && (pattern === "*" || pattern === resource);
    const [parent, child = ""] = pattern.split("/");
    return (parent === "*" || parent === resource) && (child === "*" || child === subresource);
  });
}

export function ruleMatches(rule: Rule, request: AdmissionRequest): boolean {
  return covers(rule.apiVersions, request.resource.version) && ruleMatchesSomeVersion(rule, request);
}

/** With `matchPolicy: Equivalent` the API server converts a request to a version that the rule names. */
export function ruleMatchesSomeVersion(rule: Rule, request: AdmissionRequest): boolean {
  const { group, resource } = request.resource;
  const scope = request.namespace && !isAboutNamespace(request) ? "Namespaced" : "Cluster";
  return ruleCovers(rule, request.operation, { group, resource, subresource: request.subResource, scope });
}

/** Whether a rule takes an operation on a resource, in whatever version. Only a wildcard covers a wildcard. */
export function ruleCovers(
  rule: Rule,
  operation: Operation | "*",
  target: { group: string; resource: string; subresource?: string; scope: Scope | "*" },
): boolean {
  return (
    covers(rule.operations, operation) &&
    covers(rule.apiGroups, target.group) &&
    coversResource(rule.resources, target.resource, target.subresource) &&
    covers([rule.scope ?? "*"], target.scope)
  );
}
