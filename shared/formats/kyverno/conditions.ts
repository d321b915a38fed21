// Preconditions, deny conditions and the conditions of a PolicyException.

import { isExpressionError } from "../../languages/jmespath/compile.ts";
import { spend } from "../../values/budget.ts";
import type { Condition, Conditions } from "./body.ts";
import { OPERATORS } from "./operators.ts";
import type { Fill, Readings, Templates } from "./templates.ts";

/** Gives the conditions that made it hold, or undefined if it does not. */
type Holding = Fill<Condition[] | undefined>;

/**
 * A condition has two readings: Kyverno's, and a plain one in which the request's text is only text. Where they
 * differ, `inDoubt` decides. Unless told otherwise it holds, so that the rule applies or denies.
 */
export function compileConditions(
  conditions: Conditions | undefined,
  templates: Templates,
  inDoubt = true,
): Holding {
  return compileAll(conditions, (condition) => compileOne(condition, templates, inDoubt));
}

/** An exception needs both readings to hold. As in Kyverno, one whose expression fails excuses nothing. */
export function compileExceptionConditions(
  conditions: Conditions | undefined,
  templates: Templates,
): Holding {
  const holding = compileConditions(conditions, templates, false);
  return (scope) => {
    try {
      return holding(scope);
    } catch (error) {
      if (isExpressionError(error)) return undefined;
      throw error;
    }
  };
}

function compileAll(conditions: Conditions | undefined, compile: (one: Condition) => Fill<boolean>): Holding {
  const { any, all = [] } = Array.isArray(conditions) ? { all: conditions } : (conditions ?? {});
  const choices = any?.map((condition) => ({ condition, test: compile(condition) }));
  const allTests = all.map(compile);
  return (scope) => {
    const chosen = choices?.find(({ test }) => test(scope));
    if ((choices && !chosen) || !allTests.every((test) => test(scope))) return undefined;
    return chosen ? [chosen.condition, ...all] : all;
  };
}

function compileOne(condition: Condition, templates: Templates, inDoubt: boolean): Fill<boolean> {
  const keyOf = templates.readings(condition.key ?? null);
  const valueOf = templates.readings(condition.value ?? null);
  const operator = condition.operator.toLowerCase();
  return (scope) => conditionHolds(operator, keyOf(scope), valueOf(scope), inDoubt);
}

/** `operator` is in lower case. */
export function conditionHolds(operator: string, key: Readings, value: Readings, inDoubt: boolean): boolean {
  spend(10);
  const { holds, inKyverno } = OPERATORS[operator]!;
  const plainly = holds(key, value);
  if (plainly === inDoubt) return plainly;
  const isMasked = key.literal !== key.value || value.literal !== value.value;
  return inKyverno(key.value, value.value) ?? (isMasked ? holds(unmasked(key), unmasked(value)) : plainly);
}

function unmasked({ value }: Readings): Readings {
  return { value, literal: value };
}
