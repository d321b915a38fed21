import { Budget, MAX_STEPS } from "../values/budget.ts";
import type { FailurePolicy } from "./handler.ts";

/**
 * The steps that one review may take. A webhook has one failure policy, so its handlers all draw on one
 * budget. But a fail-closed review also runs fail-open mutators on a workload's template, and handlers that
 * an exception excuses. What those spend must refuse nothing, so it is kept apart.
 */
export class ReviewBudget {
  #closed: Budget | undefined;
  #open: Budget | undefined;
  readonly #givenUpAt: number;

  /** Offline commands give no time, so that their verdicts do not depend on the machine's speed. */
  constructor(givenUpAt: number = Infinity) {
    this.#givenUpAt = givenUpAt;
  }

  of(failurePolicy: FailurePolicy): Budget {
    return failurePolicy === "Fail"
      ? (this.#closed ??= new Budget(MAX_STEPS, this.#givenUpAt))
      : (this.#open ??= new Budget(MAX_STEPS, this.#givenUpAt));
  }
}
