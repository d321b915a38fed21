// What a handler asks for and will not be sent, in words for a notice.

import { clustersOf, handlersOf, type Config } from "../../shared/admission/config.ts";
import { dutiesOf } from "../../shared/admission/contract.ts";
import type { Handler, Match } from "../../shared/admission/handler.ts";
import { KIND_NAMES, resolveKind } from "../../shared/kubernetes/kinds.ts";
import { covers, type Rule } from "../../shared/kubernetes/rules.ts";
import { unique } from "../../shared/values/collections.ts";
import { NEVER_SENT } from "../kube/matching.ts";
import { anyRuleOverlaps } from "../kube/rules.ts";
import { ALWAYS_EXEMPT, CONDITION_PREFIX, recoveryConditions, SYSTEM_NAMESPACES } from "./exemptions.ts";
import { matchesSecretsByWildcard } from "./secrets.ts";

/** The name of a condition that narrows a rule for every resource to the kinds that a policy names. */
export const OF_KIND = "of-kind";

const BUILT_IN_KINDS = KIND_NAMES.map(resolveKind);

export interface Coverage {
  type: Handler["type"];
  match: Omit<Match, "kinds">;
  rules: readonly Rule[];
}

/** What is named, and never sent. */
export function findWhollyExempt({ type, match, rules }: Coverage): string[] {
  const hasObject = ({ operations }: Rule): boolean =>
    covers(operations, "CREATE") || covers(operations, "UPDATE");
  if (rules.length === 0) return ["it matches no request, so it enforces nothing"];
  if (type === "mutator" && !rules.some(hasObject))
    return ["it changes nothing, since only a creation or an update has an object to change"];
  const resources = namedResources(rules, (rule) => anyRuleOverlaps([NEVER_SENT, ...ALWAYS_EXEMPT], rule));
  const namespaces = match.namespaces?.filter((name) => SYSTEM_NAMESPACES.includes(name)) ?? [];
  return [
    ...notice(resources, (list) => `it is not enforced for ${list}, which never reach a webhook`),
    ...notice(namespaces, (list) => `it is not enforced in ${list}, which no webhook sees`),
  ];
}

/** What is sent only in part. */
export function findPartlyExempt({ match, rules }: Coverage): string[] {
  const isNarrowed = match.conditions?.some(({ name }) => name === OF_KIND) ?? false;
  const gaps = notice(
    namedResources(rules, sparesControlPlane),
    (list) => `it does not apply to ${list} when a node, the scheduler or a controller of kube-system asks`,
  );
  if (!isNarrowed && matchesSecretsByWildcard(rules))
    gaps.push(
      "its wildcard leaves out Secrets, events, leases and the other exempt resources; to cover Secrets, name them and set sendSecrets",
    );
  return gaps;
}

/** The same for handlers in TypeScript. For them, naming what is wholly exempt is a mistake. */
export function findHandlerGaps(config: Config): string[] {
  return handlersOf(config).flatMap((handler) => {
    const { name, type, match } = handler;
    const gaps = clustersOf(config).flatMap((cluster) => {
      const rules = dutiesOf(handler, cluster).flatMap((duty) => duty.rules);
      if (rules.length === 0) return [];
      const exempt = match.namespaces?.filter((one) => cluster.exemptNamespaces?.includes(one)) ?? [];
      return [
        ...findPartlyExempt({ type, match, rules }),
        ...notice(exempt, (list) => `it does not apply in ${list}, which cluster "${cluster.name}" exempts`),
      ];
    });
    return unique(gaps).map((gap) => `handler "${name}": ${gap}`);
  });
}

function sparesControlPlane(rule: Rule): boolean {
  // Most rules that see a pod's deletion do so by default, and are there for its creation.
  if (rule.resources.includes("pods") && covers(rule.operations, "CREATE")) return false;
  return recoveryConditions([rule]).some(({ name }) => name === `${CONDITION_PREFIX}not-control-plane`);
}

/** The resources that rules spell out, and for which `test` holds. */
function namedResources(rules: readonly Rule[], test: (rule: Rule) => boolean): string[] {
  const found = rules.flatMap((rule) =>
    rule.resources.filter((resource) => !resource.startsWith("*") && test(narrowedTo(rule, resource))),
  );
  return unique(found);
}

/** Some groups are exempt whole, which says nothing about a resource that a rule seeks in every group. */
function narrowedTo(rule: Rule, resource: string): Rule {
  const [parent] = resource.split("/");
  const home = BUILT_IN_KINDS.find((kind) => kind.resource === parent);
  const apiGroups = rule.apiGroups.map((group) => (group === "*" ? (home?.group ?? "") : group));
  return { ...rule, apiGroups, resources: [resource] };
}

function notice(names: readonly string[], say: (list: string) => string): string[] {
  return names.length === 0 ? [] : [say(names.join(", "))];
}
