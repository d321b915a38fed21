// Joins the duties of one webhook into its screen: a match condition that is false only if none has anything to say.

import type { Cluster } from "../../../shared/admission/config.ts";
import type { Duty } from "../../../shared/admission/contract.ts";
import type { Handler } from "../../../shared/admission/handler.ts";
import { getOrInsert, groupBy, unique } from "../../../shared/values/collections.ts";
import { memo } from "../../base/memos.ts";
import { casesOf, type Case } from "./duties.ts";
import { and, isOneOf, or, TRUE, type Formula } from "./logic/formula.ts";
import { isWithin, RESOURCE } from "./logic/input.ts";
import { toCel } from "./logic/print.ts";

export interface Screened {
  duties: Duty[];
  /** Undefined where every request is sent. */
  screen: string | undefined;
}

/** Duties whose screens do not fit one expression are split over several webhooks. */
export function screen(
  duties: readonly Duty[],
  cluster: Cluster,
  podMutators: readonly Handler[],
): Screened[] {
  const text = toCel(joined(duties.flatMap((duty) => casesOf(duty, cluster, podMutators))));
  if (text !== undefined || duties.length === 1)
    return [{ duties: [...duties], screen: text === "true" ? undefined : text }];
  const middle = Math.ceil(duties.length / 2);
  return [duties.slice(0, middle), duties.slice(middle)].flatMap((half) =>
    screen(half, cluster, podMutators),
  );
}

const ruleTests = memo<string, Formula>();

function routeOf({ rule, only }: Case): Formula {
  const key = JSON.stringify([rule.apiGroups, rule.resources, rule.operations]);
  return and(
    getOrInsert(ruleTests, key, () => isWithin(rule)),
    only,
  );
}

/** Each formula is guarded by just as much as tells its requests from the others that the webhook gets. */
export function joined(cases: readonly Case[]): Formula {
  const resourceOf = new Map<Formula, string>();
  const routesOf = new Map<Formula, Set<Formula>>();
  for (const one of cases) {
    const route = routeOf(one);
    resourceOf.set(route, one.rule.resources[0]?.split("/")[0] ?? "*");
    getOrInsert(routesOf, one.formula, () => new Set()).add(route);
  }

  function guardOf(routes: ReadonlySet<Formula>): Formula {
    const own = unique([...routes].map((route) => resourceOf.get(route) ?? "*"));
    const others = [...resourceOf].filter(([route]) => !routes.has(route));
    if (others.length === 0) return TRUE;
    const sharesResource = own.includes("*") || others.some(([, name]) => name === "*" || own.includes(name));
    return sharesResource ? or(...routes) : isOneOf(RESOURCE, own);
  }

  const byGuard = groupBy([...routesOf], ([, routes]) => guardOf(routes));
  return or(
    ...[...byGuard].map(([guard, guarded]) => and(guard, or(...guarded.map(([formula]) => formula)))),
  );
}
