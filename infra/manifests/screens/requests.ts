// What a cluster's screens make of one request, without an API server.

import type { Cluster } from "../../../shared/admission/config.ts";
import type { Duty } from "../../../shared/admission/contract.ts";
import type { Handler } from "../../../shared/admission/handler.ts";
import type { AdmissionRequest } from "../../../shared/kubernetes/review.ts";
import { ruleMatchesSomeVersion } from "../../../shared/kubernetes/rules.ts";
import { getOrInsert } from "../../../shared/values/collections.ts";
import { isRecord } from "../../../shared/values/json.ts";
import { evaluateConditions } from "../../kube/conditions.ts";
import { routeKeyOf } from "../../kube/rules.ts";
import { formulaFor, podMutatorsAmong, type Case } from "./duties.ts";
import { Evaluation } from "./logic/evaluate.ts";
import type { Formula } from "./logic/formula.ts";
import { routesOf, type Route } from "./logic/input.ts";
import { toCel } from "./logic/print.ts";
import { field, item, kindOf, type Term } from "./logic/terms.ts";

const FAULT =
  "its screen would have kept this request from the function, so a cluster would admit it as it is. " +
  "That is a bug in Postern: please report it, and set screen: false on the handler or the cluster until it is fixed";

/** Each screen is derived when a request first needs it, for that kind of request alone. */
export class Screens {
  readonly #cluster: Cluster;
  readonly #podMutators: Handler[];
  /** By the kind of request. */
  readonly #cases = new Map<string, Map<Duty, Case[]>>();

  /** `duties` are all of the cluster's. */
  constructor(duties: readonly Duty[], cluster: Cluster) {
    this.#cluster = cluster;
    this.#podMutators = podMutatorsAmong(duties);
  }

  /** Whether the API server would call the function for this duty's sake. */
  sends(duty: Duty, request: AdmissionRequest): boolean {
    const cases = this.#casesFor(duty, request);
    return cases.length === 0 || cases.some(({ formula }) => holdsAsCel(formula, request));
  }

  /** What to tell the user, if a duty that had something to say would not have been asked. */
  faultOf(duty: Duty, request: AdmissionRequest): string | undefined {
    const cases = this.#casesFor(duty, request);
    // The CEL is true wherever its formula is, and takes far longer to write than the formula to evaluate.
    const evaluation = new Evaluation(request);
    if (cases.some(({ formula }) => evaluation.holds(formula)) && !evaluation.hasGuessed) return undefined;
    if (this.sends(duty, request)) return undefined;
    // Screens rely on types that the API server enforces, and a file does not.
    return cases.every((route) => isWellTyped(request, route)) ? FAULT : undefined;
  }

  #casesFor(duty: Duty, request: AdmissionRequest): Case[] {
    if (this.#cluster.screen === false) return [];
    const byDuty = getOrInsert(this.#cases, routeKeyOf(request), () => new Map<Duty, Case[]>());
    return getOrInsert(byDuty, duty, () =>
      routesFor(duty, request).map((route) => ({
        ...route,
        formula: formulaFor(duty, route, this.#cluster, this.#podMutators),
      })),
    );
  }
}

function holdsAsCel(formula: Formula, request: AdmissionRequest): boolean {
  const expression = toCel(formula) ?? "true";
  return evaluateConditions([{ name: "screen", expression }], request).result !== "false";
}

function routesFor({ rules }: Duty, request: AdmissionRequest): Route[] {
  return rules
    .filter((rule) => ruleMatchesSomeVersion(rule, request))
    .flatMap((rule) => routesOf(rule).find((route) => ruleMatchesSomeVersion(route.rule, request)) ?? []);
}

function isWellTyped({ object, oldObject }: AdmissionRequest, { input }: Route): boolean {
  if (!input) return true;
  return (!input.object || fits(object, input.object)) && (!oldObject || fits(oldObject, input.oldObject));
}

function fits(value: unknown, term: Term): boolean {
  if (value === undefined || term.type === "any") return true;
  if (!term.kinds.includes(kindOf(value))) return false;
  if (Array.isArray(value)) return value.every((one) => fits(one, item(term, 0)));
  return !isRecord(value) || Object.entries(value).every(([key, one]) => fits(one, field(term, key)));
}
