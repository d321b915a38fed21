// A rule's `match` and `exclude`.

import type { Mode } from "../../admission/handler.ts";
import type { Labels, LabelSelector } from "../../kubernetes/objects.ts";
import {
  isAboutNamespace,
  namespaceInScope,
  subjectOf,
  type AdmissionRequest,
} from "../../kubernetes/review.ts";
import { NAMESPACE_NAME_LABEL, selectorMatches } from "../../kubernetes/selectors.ts";
import { spend } from "../../values/budget.ts";
import { own, valueAt } from "../../values/json.ts";
import { hasWildcard, wildcardMatches } from "../../values/wildcard.ts";
import { isPodRequest } from "../common/autogen.ts";
import { enclosingNamespace, lookUpNamespace } from "../common/namespaces.ts";
import type { Filter, Filters, KindSelector, KyvernoRule } from "./body.ts";
import { rolesOf } from "./roles.ts";
import type { Evaluation } from "./scope.ts";

const POD = { group: "", version: "v1", kind: "Pod" };

/** With `asPod`, a workload counts as a pod. */
export function filtersHold({ needs, filters }: Filters, evaluation: Evaluation, asPod: boolean): boolean {
  const holds = (filter: Filter): boolean => filterHolds(filter, evaluation, asPod);
  return needs === "any" ? filters.some(holds) : filters.every(holds);
}

/** In a test suite that names no user, Kyverno takes `match` to hold for whoever asks. */
export function forAnyUser({ needs, filters }: Filters): Filters {
  const anyone = { users: undefined, groups: undefined, roles: undefined, clusterRoles: undefined };
  return { needs, filters: filters.map((filter) => ({ ...filter, ...anyone })) };
}

export function namesAsker({ users, groups, roles, clusterRoles }: Filter): boolean {
  return Boolean(users ?? groups ?? roles ?? clusterRoles);
}

/** Nothing says who wrote a stored object, so no filter on users or roles holds for it. */
export function forNobody({ needs, filters }: Filters): Filters {
  if (needs === "all" && filters.some(namesAsker)) return { needs: "any", filters: [] };
  return { needs, filters: filters.filter((filter) => !namesAsker(filter)) };
}

/** Unlike `match`, an override does not take a Namespace to be in itself. */
export function modeFor({ modes }: KyvernoRule, evaluation: Evaluation): Mode | undefined {
  return modes?.find(
    ({ where }) =>
      (!where.namespaces || matchesAny(where.namespaces, enclosingNamespace(evaluation.call) ?? "")) &&
      (!where.namespaceSelector || namespaceMatches(where, evaluation)),
  )?.mode;
}

export function matchesAny(patterns: readonly string[], text: string): boolean {
  return patterns.some((pattern) => wildcardMatches(pattern, text));
}

/** What needs a lookup comes last. */
function filterHolds(filter: Filter, evaluation: Evaluation, asPod: boolean): boolean {
  const { kinds, operations, names, namespaces, annotations, selector, users, groups, roles, clusterRoles } =
    filter;
  const { request, call } = evaluation;
  const { metadata } = subjectOf(request);
  return (
    (!operations || operations.includes(request.operation)) &&
    (!kinds || kinds.some((kind) => kindMatches(kind, request, asPod))) &&
    (!names || matchesAny(names, metadata?.name || metadata?.generateName || request.name || "")) &&
    (!namespaces || matchesAny(namespaces, namespaceInScope(request) ?? "")) &&
    (!annotations || hasAll(annotations, metadata?.annotations)) &&
    (!selector || selects(selector, metadata?.labels)) &&
    (!(users ?? groups) ||
      matchesAny(users ?? [], call.user.username ?? "") ||
      (call.user.groups ?? []).some((group) => matchesAny(groups ?? [], group))) &&
    (!filter.namespaceSelector || namespaceMatches(filter, evaluation)) &&
    (!roles || rolesOf(evaluation).roles.some((role) => roles.includes(role))) &&
    (!clusterRoles || rolesOf(evaluation).clusterRoles.some((role) => clusterRoles.includes(role)))
  );
}

function kindMatches(
  { group, version, kind, subresource, resources }: KindSelector,
  request: AdmissionRequest,
  asPod: boolean,
): boolean {
  const { resource, subResource = "" } = request;
  const type = asPod ? POD : resource;
  const isOfKind =
    subResource !== "" && resources.length > 0
      ? matchesAny(resources, resource.resource)
      : wildcardMatches(kind, asPod ? POD.kind : request.kind.kind);
  return (
    isOfKind &&
    wildcardMatches(group, type.group) &&
    wildcardMatches(version, type.version) &&
    (wildcardMatches(subresource, subResource) || (subresource === "" && changesContainers(request)))
  );
}

/** A rule about pods covers these too, or they would be a way around it. */
function changesContainers(request: AdmissionRequest): boolean {
  return isPodRequest(request) && ["ephemeralcontainers", "resize"].includes(request.subResource ?? "");
}

function hasAll(patterns: Labels, actual: Labels = {}): boolean {
  return Object.entries(patterns).every(([key, value]) => {
    const names = hasWildcard(key) ? Object.keys(actual) : [key];
    spend(names.length * 3);
    return names.some((name) => {
      const text = own(actual, name);
      return text !== undefined && wildcardMatches(key, name) && wildcardMatches(value, text);
    });
  });
}

function selects({ matchLabels = {}, matchExpressions }: LabelSelector, labels: Labels | undefined): boolean {
  return hasAll(matchLabels, labels) && selectorMatches({ matchExpressions }, labels);
}

function namespaceMatches(
  { namespaceSelector = {}, isPreselected }: Filter,
  { call, wait }: Evaluation,
): boolean {
  const name = enclosingNamespace(call);
  if (name === undefined) return !isAboutNamespace(call.request) && selects(namespaceSelector, {});
  if (isPreselected) return true;
  const labels = valueAt(lookUpNamespace(call, wait, name), ["metadata", "labels"]) as Labels | undefined;
  return selects(namespaceSelector, { ...labels, [NAMESPACE_NAME_LABEL]: name });
}
