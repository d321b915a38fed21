// How a pattern such as `>=1 & <10 | !*:latest` is held against one value.

import { parseQuantity } from "../../kubernetes/quantity.ts";
import { toNumber, toText } from "../../languages/jmespath/functions.ts";
import { spend } from "../../values/budget.ts";
import { parseDuration } from "../../values/duration.ts";
import { ORDERS } from "../../values/numbers.ts";
import { patternMatches, RANGE, unmask } from "./literal.ts";

type Test = (value: unknown) => boolean;

/** By their symbol in a pattern. */
export const RELATIONS: Record<string, <T>(left: T, right: T) => boolean> = {
  ...ORDERS,
  "": (left, right) => left === right,
  "!": (left, right) => left !== right,
};

export function scalarTest(pattern: unknown): Test {
  if (pattern === null) return (value) => !value;
  if (typeof pattern === "boolean") return (value) => value === pattern;
  if (typeof pattern !== "string") return (value) => toNumber(value) === Number(pattern);
  const choices = pattern.split("|").map((choice) => choice.split("&").map((term) => termTest(term.trim())));
  const whole = unmask(pattern);
  return (value) => value === whole || choices.some((terms) => terms.every((term) => term(value)));
}

/** Whether a pattern matches no string but itself. */
export function isPlainText(pattern: unknown): boolean {
  if (typeof pattern !== "string" || !/^[\w/][\w./:@-]*$/.test(pattern) || RANGE.test(pattern)) return false;
  return parseDuration(pattern) === undefined && parseQuantity(pattern) === undefined;
}

export function parseTerm(term: string): { operator: string; operand: string } {
  const operator = term.length < 2 ? "" : (/^(?:[<>]=?|!)/.exec(term)?.[0] ?? "");
  return { operator, operand: term.slice(operator.length).trim() };
}

function termTest(term: string): Test {
  spend(15 + term.length / 8);
  const [, low, outside, high] = RANGE.exec(term) ?? [];
  if (low !== undefined) {
    const above = termTest(outside ? `>${high}` : `>=${low}`);
    const below = termTest(outside ? `<${low}` : `<=${high}`);
    return outside ? (value) => above(value) || below(value) : (value) => above(value) && below(value);
  }
  const { operator, operand } = parseTerm(term);
  const amounts = [parseDuration, parseQuantity].flatMap((parse) => {
    const limit = parse(unmask(operand));
    return limit === undefined ? [] : [{ parse, limit }];
  });

  return (value) => {
    if (typeof value === "object" && value !== null) return false;
    const text = toText(value ?? 0);
    spend(2 + amounts.length * 10 + text.length / 8);
    for (const { parse, limit } of amounts) {
      const amount = parse(text);
      if (amount !== undefined) return RELATIONS[operator]!(amount, limit);
    }
    if (value == null || (operator !== "" && operator !== "!")) return false;
    return patternMatches(operand, text) === (operator === "");
  };
}
