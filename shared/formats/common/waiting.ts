import type { Call } from "../../admission/context.ts";
import type { Awaitable } from "../../values/awaitable.ts";
import { BudgetExceeded } from "../../values/budget.ts";

/** The result of a lookup, as if it were synchronous. `key` tells it from the policy's other lookups. */
export type Wait = <T>(key: string, start: () => Promise<T>) => T;

const MAX_LOOKUPS = 100;

class Suspension extends Error {
  settled: Promise<unknown> | undefined;
}

/** Thrown again and again, since taking a stack trace is slow. Evaluation is synchronous, so one will do. */
const suspension = new Suspension();

/**
 * Evaluators are synchronous, which is what makes them fast. When one comes to a lookup that has no result
 * yet, it is abandoned, and run again from the start once there is one. A policy without lookups never waits.
 */
export function withLookups<T>(call: Call, evaluate: (wait: Wait) => T): Awaitable<T> {
  let results: Map<string, () => unknown> | undefined;

  const wait: Wait = <Value>(key: string, start: () => Promise<Value>) => {
    const settled = (results ??= new Map<string, () => unknown>());
    const known = settled.get(key);
    if (known) return known() as Value;
    if (settled.size >= MAX_LOOKUPS)
      throw new BudgetExceeded(`the policy makes more than ${MAX_LOOKUPS} lookups`);
    const rethrow = (error: unknown) => (): never => {
      throw error;
    };
    suspension.settled = start().then(
      (value) => settled.set(key, () => value),
      (error: unknown) => settled.set(key, rethrow(error)),
    );
    throw suspension;
  };

  function attempt(): Awaitable<T> {
    try {
      return evaluate(wait);
    } catch (error) {
      if (error !== suspension) throw error;
      return suspension.settled!.then(() => {
        call.signal.throwIfAborted();
        return call.metered(attempt);
      });
    }
  }
  return attempt();
}
