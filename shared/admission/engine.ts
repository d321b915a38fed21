import type { Cluster } from "./config.ts";
import type { Review } from "./context.ts";
import { dutiesOf, type Duty } from "./contract.ts";
import type { Decision } from "./decision.ts";
import { exceptionsFor, type Exception } from "./exceptions.ts";
import type { Handler, Mutator, Validator } from "./handler.ts";
import { DutyIndex } from "./match.ts";
import { runMutators } from "./mutate.ts";
import { isShadow, runWithShadows } from "./shadow.ts";
import { runValidators } from "./validate.ts";

export type Phase = "mutate" | "validate";

/** Decides the reviews of one webhook. */
export type Decide = (review: Review) => Promise<Decision>;

export function phaseOf(handler: Handler): Phase {
  return handler.type === "mutator" ? "mutate" : "validate";
}

/** A project's handlers, as they apply to one cluster. The function and the offline commands share it. */
export class Engine {
  readonly duties: readonly Duty[];
  readonly #mutators: DutyIndex<Mutator>;

  constructor(handlers: readonly Handler[], cluster: Cluster, allExceptions: readonly Exception[] = []) {
    this.duties = handlers.flatMap((handler) => {
      const exceptions = exceptionsFor(allExceptions, handler, cluster);
      const duties = dutiesOf(handler, cluster);
      return exceptions.length === 0 ? duties : duties.map((duty) => ({ ...duty, exceptions }));
    });
    this.#mutators = indexOfMutators(this.duties.filter((duty) => !isShadow(duty)));
  }

  /** Runs some of the duties, in the order of the config. */
  decider(phase: Phase, includes: (duty: Duty) => boolean): Decide {
    const duties = this.duties.filter(includes);
    if (phase === "mutate") {
      const index = indexOfMutators(duties);
      const run = duties.some(isShadow) ? runWithShadows : runMutators;
      return (review) => run(index.covering(review.request), review);
    }
    const index = new DutyIndex(duties.filter((duty): duty is Duty<Validator> => !isMutating(duty)));
    return (review) => runValidators(index.covering(review.request), review, this.#mutators);
  }
}

function indexOfMutators(duties: readonly Duty[]): DutyIndex<Mutator> {
  const rankOf = ({ handler }: Duty<Mutator>): number => (handler.runsLast ? 1 : 0);
  return new DutyIndex(duties.filter(isMutating).sort((left, right) => rankOf(left) - rankOf(right)));
}

function isMutating(duty: Duty): duty is Duty<Mutator> {
  return duty.handler.type === "mutator";
}
