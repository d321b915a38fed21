// How far each handler is screened, and what is in the way.

import type { Cluster } from "../../../shared/admission/config.ts";
import { dutiesOf, type Duty } from "../../../shared/admission/contract.ts";
import type { Handler } from "../../../shared/admission/handler.ts";
import type { Rule } from "../../../shared/kubernetes/rules.ts";
import { getOrInsert, groupBy } from "../../../shared/values/collections.ts";
import { memo } from "../../base/memos.ts";
import { casesOf, editsBefore, ownFormulaFor, podMutatorsAmong, type Case } from "./duties.ts";
import { unscreened } from "./front-end.ts";
import { atomsOf, FALSE, TRUE, type Formula } from "./logic/formula.ts";
import { toCel } from "./logic/print.ts";
import { simplify, TooComplex, upperBound } from "./logic/simplify.ts";
import { joined } from "./screen.ts";

export interface NamedObstacle {
  construct: string;
  /** `FILE:LINE`. */
  place?: string;
}

export interface HandlerScreening {
  handler: string;
  screened: "fully" | "partly" | "not";
  obstacles: NamedObstacle[];
}

/** One kind of request to one duty. */
export interface RouteScreening {
  duty: Duty;
  rule: Rule;
  /** Its screen lets none of the requests by that the duty matches. */
  sendsAll: boolean;
  obstacles: NamedObstacle[];
}

type Extent = Pick<RouteScreening, "sendsAll" | "obstacles">;

const TURNED_OFF = unscreened("screen: false on the cluster");
const TOO_LARGE = unscreened("a screen that is too large to write");
const EDITED_FIRST = { construct: "a mutator that may edit a workload's pod before it is judged" };
const NEVER_SILENT = { construct: "it may have something to say about any request" };

export function screenedRoutes(handlers: readonly Handler[], cluster: Cluster): RouteScreening[] {
  const duties = handlers.flatMap((handler) => dutiesOf(handler, cluster));
  const podMutators = podMutatorsAmong(duties);
  return duties.flatMap((duty) => {
    if (cluster.screen === false) return duty.rules.map((rule) => ({ duty, rule, ...extentOf(TURNED_OFF) }));
    const cases = casesOf(duty, cluster, podMutators);
    const isWritten = toCel(joined(cases)) !== undefined;
    // The others stand for custom kinds that have a built-in's plural.
    return cases
      .filter(({ input }) => input)
      .map((one) => ({
        duty,
        rule: one.rule,
        ...(isWritten ? extentOfCase(duty, one, cluster, podMutators) : extentOf(TOO_LARGE)),
      }));
  });
}

function extentOfCase(duty: Duty, route: Case, cluster: Cluster, podMutators: readonly Handler[]): Extent {
  const own = extentOf(ownFormulaFor(duty, route, cluster));
  // A call that fails open only to warn about a template stops nobody.
  const edits = duty.failurePolicy === "Fail" ? editsBefore(duty, route, cluster, podMutators) : FALSE;
  if (edits === FALSE) return own;
  return { sendsAll: own.sendsAll || extentOf(edits).sendsAll, obstacles: [...own.obstacles, EDITED_FIRST] };
}

/** A fleet's clusters share most formulas, and places are slow to work out. */
const extents = memo<Formula, Extent>();

function extentOf(formula: Formula): Extent {
  return getOrInsert(extents, formula, () => {
    try {
      const simple = simplify(formula);
      const obstacles = atomsOf(simple).flatMap((atom) => (atom.op === "unknown" && atom.obstacle) || []);
      return {
        sendsAll: simplify(upperBound(simple)) === TRUE,
        obstacles: obstacles.map((one) => ({ construct: one.construct, place: one.place() })),
      };
    } catch (error) {
      if (!(error instanceof TooComplex)) throw error;
      return extentOf(TOO_LARGE);
    }
  });
}

export function byHandler(routes: readonly RouteScreening[]): HandlerScreening[] {
  return [...groupBy(routes, ({ duty }) => duty.handler.name)].map(([handler, own]) => {
    const distinct = new Map(
      own.flatMap((route) => route.obstacles).map((one) => [describeObstacle(one), one]),
    );
    const obstacles = [...distinct.values()];
    if (own.every(({ sendsAll }) => sendsAll))
      return { handler, screened: "not", obstacles: obstacles.length > 0 ? obstacles : [NEVER_SILENT] };
    return { handler, screened: obstacles.length > 0 ? "partly" : "fully", obstacles };
  });
}

export function describeObstacle({ construct, place }: NamedObstacle): string {
  return place === undefined ? construct : `${construct} (${place})`;
}
