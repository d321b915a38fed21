// When one duty needs the function to be called.

import type { Cluster } from "../../../shared/admission/config.ts";
import type { Duty } from "../../../shared/admission/contract.ts";
import type { Handler, Match } from "../../../shared/admission/handler.ts";
import { isWorkloadKind, TEMPLATE_PATHS } from "../../../shared/kubernetes/pods.ts";
import { memo } from "../../base/memos.ts";
import { frontEndOf, meetsSelector, unscreened, type FromCode } from "./front-end.ts";
import { and, FALSE, has, isOneOf, not, or, TRUE, type Formula } from "./logic/formula.ts";
import { inputFor, NAMESPACE, RESOURCE, routesOf, type Input, type Route } from "./logic/input.ts";
import { TooComplex } from "./logic/simplify.ts";
import { deriveFromCode } from "./typescript/derive.ts";
import { tried } from "./typescript/trial.ts";

/** For each input, the formula for every cluster, or else for each that was asked about. */
const derived = memo<Handler, Map<Input, Formula | Map<string, Formula>>>();

function formulaOf(handler: Handler, input: Input, cluster: Cluster): Formula {
  if (handler.screen === false) return unscreened("screen: false");
  const byInput = derived.get(handler) ?? new Map<Input, Formula | Map<string, Formula>>();
  derived.set(handler, byInput);
  const earlier = byInput.get(input) ?? new Map<string, Formula>();
  if (!(earlier instanceof Map)) return earlier;
  const clusterKey = JSON.stringify(cluster);
  const known = earlier.get(clusterKey);
  if (known) return known;
  const { formula, readsCluster } = derive(handler, input, cluster);
  byInput.set(input, readsCluster ? earlier.set(clusterKey, formula) : formula);
  return formula;
}

function derive(
  handler: Handler,
  input: Input,
  cluster: Cluster,
): { formula: Formula; readsCluster?: boolean } {
  const frontEnd = frontEndOf(handler);
  const fromCode: FromCode = (part, given) => deriveFromCode(part, given, cluster, true).formula;
  try {
    if (!frontEnd) {
      const { formula, readsCluster } = deriveFromCode(handler, input, cluster);
      return { formula: tried(formula, handler, input, cluster), readsCluster };
    }
    // The pod that the engine makes of a template is no part of the request.
    return {
      formula: input.template
        ? unscreened("a policy that edits the pods of a template")
        : frontEnd(input, fromCode),
    };
  } catch (error) {
    if (!(error instanceof TooComplex || error instanceof RangeError)) throw error;
    return { formula: unscreened("more branches than a screen can hold") };
  }
}

/** For the requests of one route. */
export interface Case extends Route {
  formula: Formula;
}

/** Those that a template's pod goes through before it is judged. `duties` are all of a cluster's. */
export function podMutatorsAmong(duties: readonly Duty[]): Handler[] {
  return duties.filter(({ role }) => role === "pods").map(({ handler }) => handler);
}

export function casesOf(duty: Duty, cluster: Cluster, podMutators: readonly Handler[]): Case[] {
  return duty.rules
    .flatMap(routesOf)
    .map((route) => ({ ...route, formula: formulaFor(duty, route, cluster, podMutators) }));
}

export function formulaFor(
  duty: Duty,
  route: Route,
  cluster: Cluster,
  podMutators: readonly Handler[],
): Formula {
  const { handler, role } = duty;
  const input = inputOf(duty, route);
  if (!input) return TRUE;
  return and(
    meetsNamespaces(handler.match),
    role === "templates" ? TRUE : meetsSelector(handler.match.objectSelector, input),
    or(formulaOf(handler, input, cluster), editsBefore(duty, route, cluster, podMutators)),
  );
}

/** When the handler may have something to say, whichever namespaces and labels it matches. */
export function ownFormulaFor(duty: Duty, route: Route, cluster: Cluster): Formula {
  const input = inputOf(duty, route);
  return input ? formulaOf(duty.handler, input, cluster) : TRUE;
}

/** When the handler may be shown another pod than the one that a template describes. */
export function editsBefore(
  duty: Duty,
  route: Route,
  cluster: Cluster,
  podMutators: readonly Handler[],
): Formula {
  const pod = duty.role === "templates" ? inputOf(duty, route) : undefined;
  return pod ? or(...podMutators.map((mutator) => formulaOf(mutator, pod, cluster))) : FALSE;
}

export function inputOf({ role }: Duty, { input }: Route): Input | undefined {
  if (role !== "templates") return input;
  const kind = input?.kind ?? "";
  return input?.object && isWorkloadKind(kind) ? templateInput(kind) : undefined;
}

export function mayEditPodsOf(
  kind: keyof typeof TEMPLATE_PATHS,
  cluster: Cluster,
  podMutators: readonly Handler[],
): Formula {
  return or(...podMutators.map((mutator) => formulaOf(mutator, templateInput(kind), cluster)));
}

/** The workloads that keep their template in the same place are screened as one. */
function templateInput(kind: keyof typeof TEMPLATE_PATHS): Input {
  return inputFor(
    kind === "CronJob" ? "batch.v1.CronJob" : "apps.v1.Deployment",
    false,
    TEMPLATE_PATHS[kind],
  );
}

/** A Namespace is in itself, whatever the request says, and is left to the function. */
function meetsNamespaces({ namespaces, excludeNamespaces = [] }: Match): Formula {
  const isListed = and(
    namespaces ? isOneOf(NAMESPACE, namespaces) : TRUE,
    not(isOneOf(NAMESPACE, excludeNamespaces)),
  );
  return or(isListed, not(has(NAMESPACE)), isOneOf(RESOURCE, ["namespaces"]));
}
