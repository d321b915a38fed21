// The functions of JMESPath and of Kyverno. On arguments that the policy fixes, the real function runs.

import { kyvernoQueryFunctions } from "../../../../shared/formats/kyverno/functions.ts";
import {
  compileQuery,
  isExpressionError,
  type Functions,
} from "../../../../shared/languages/jmespath/compile.ts";
import { toText } from "../../../../shared/languages/jmespath/functions.ts";
import type { Query } from "../../../../shared/languages/jmespath/parser.ts";
import { withOwnBudget } from "../../../../shared/values/budget.ts";
import { own } from "../../../../shared/values/json.ts";
import {
  add,
  exceeds,
  fixed,
  select,
  sizeOf,
  sum,
  type Amount,
} from "../../../manifests/screens/logic/amounts.ts";
import {
  between,
  and,
  FALSE,
  isOneOf,
  isPortable,
  not,
  or,
  TRUE,
  type Formula,
} from "../../../manifests/screens/logic/formula.ts";
import { escapeRegex, hasText, isLongerThan, matches } from "../../../manifests/screens/logic/tests.ts";
import { COMMON_MODULES, valuesOf } from "../../common/modules.ts";
import type { Trace } from "./trace.ts";
import {
  countOf,
  fieldsOf,
  hasItems,
  isEqual,
  itemsFrom,
  itemsOf,
  just,
  known,
  listOf,
  truth,
  type Item,
  type Leaf,
  type Text,
  type Typed,
  type Value,
} from "./values.ts";

const REAL: Functions = kyvernoQueryFunctions(valuesOf(COMMON_MODULES));
const READS_CLOCK = /^time_(?:now|since)/;

export function runKnown(trace: Trace, query: Query, current: unknown): Value {
  try {
    return known(withOwnBudget(() => compileQuery(query, REAL)(current)));
  } catch (error) {
    return isExpressionError(error) ? trace.fail() : trace.giveUp("an expression that passes a limit");
  }
}

export function callFunction(trace: Trace, name: string, args: readonly Value[]): Value {
  if (READS_CLOCK.test(name)) return trace.giveUp("the clock");
  const withArguments = (settled: readonly Typed[]): Value => {
    const next = args[settled.length];
    if (next)
      return trace.map(next, (leaf) => trace.mapTyped(leaf, (one) => withArguments([...settled, one])));
    if (settled.every((one) => one.kind === "known"))
      return callKnown(
        trace,
        name,
        settled.map(({ value }) => value),
      );
    const [first, second] = settled as [Typed, Typed];
    return own(FUNCTIONS, name)?.(trace, first, second) ?? trace.giveUp(`${name}() of a part of the request`);
  };
  // Splitting the arguments of a function that is not translated would be work for nothing.
  const readsRequest = args.some((arg) => arg.some(({ leaf }) => leaf.kind !== "known"));
  if (readsRequest && !own(FUNCTIONS, name)) return trace.giveUp(`${name}() of a part of the request`);
  return withArguments([]);
}

function callKnown(trace: Trace, name: string, values: readonly unknown[]): Value {
  return runKnown(
    trace,
    { kind: "call", name, args: values.map((value) => ({ kind: "literal", value })) },
    null,
  );
}

/** At least one argument depends on the request. Undefined gives up. */
type Translate = (trace: Trace, first: Typed, second: Typed) => Value | undefined;

const FUNCTIONS: Record<string, Translate> = {
  contains(trace, subject, part) {
    const items = itemsOf(subject);
    if (!items)
      return isText(subject) && !isText(part) ? known(false) : searchText("contains")(trace, subject, part);
    return truth(trace.someItem(items, (leaf) => isEqual(leaf, part) ?? trace.doubt()));
  },
  starts_with: searchText("startsWith"),
  ends_with: searchText("endsWith"),
  keys: listing("keys"),
  values: listing("values"),
  length(trace, subject) {
    if (subject.kind === "number") return trace.fail();
    if (subject.kind === "known") return undefined;
    const { term, kind } = subject;
    if (term) {
      const isOver = (limit: number): Formula => isLongerThan(term, kind === "text" ? "string" : kind, limit);
      return just(countOf(isOver, kind === "list" ? sizeOf(term) : undefined));
    }
    return kind === "list" ? just(lengthOf(subject.items)) : undefined;
  },
  to_array: (_, value) => (value.kind === "list" ? just(value) : listOf(itemsFrom(just(value)))),
  to_string: (trace, value) => textOf(trace, value),
  to_upper: changeCase((text) => text.toUpperCase()),
  to_lower: changeCase((text) => text.toLowerCase()),
  sort(trace, list) {
    if (list.kind !== "list") return trace.fail();
    // No position in a list that is worked out is ever read, so its order does not matter.
    trace.sendIf(
      trace.someItem(list.items, (leaf) =>
        not(trace.holdsTyped(leaf, (one) => (isText(one) ? TRUE : FALSE))),
      ),
    );
    return listOf(list.items);
  },
  pattern_match: matching((_, pattern, text) => text.fits(pattern)),
  regex_match: matching((trace, pattern, { term }) => {
    // It fails if the pattern is invalid.
    if (callKnown(trace, "regex_match", [pattern, ""]).length === 0) return FALSE;
    return term && isPortable(pattern)
      ? matches(term, pattern)
      : trace.doubt("regex_match() of text that is worked out");
  }),
};

function isText(leaf: Typed): boolean {
  return leaf.kind === "text" || (leaf.kind === "known" && typeof leaf.value === "string");
}

/** What a variable in the middle of a text gives. */
export function textOf(trace: Trace, leaf: Leaf): Value {
  return trace.mapTyped(leaf, (typed) => {
    if (typed.kind === "known") return known(toText(typed.value));
    return just(typed.kind === "text" ? typed : trace.someText());
  });
}

function searchText(how: "contains" | "startsWith" | "endsWith"): Translate {
  return (trace, subject, part) => {
    if (!isText(subject) || !isText(part)) return trace.fail();
    if (subject.term && part.kind === "known") return truth(hasText(subject.term, how, String(part.value)));
    return truth(trace.doubt("a search for text that is worked out"));
  };
}

function listing(part: "keys" | "values"): Translate {
  return (trace, map) => {
    const fields = fieldsOf(map);
    if (!fields) return trace.fail();
    return fields[part] && listOf(fields[part]);
  };
}

function matching(test: (trace: Trace, pattern: string, text: Text) => Formula): Translate {
  return (trace, pattern, text) => {
    if (pattern.kind !== "known") return undefined;
    if (typeof pattern.value !== "string" || text.kind !== "text") return trace.giveUp();
    return truth(test(trace, pattern.value, text));
  };
}

const ASCII = "^[ -~]*$";

function changeCase(change: (text: string) => string): Translate {
  return (trace, text) => {
    if (text.kind !== "text") return trace.fail();
    const { term, isWild } = text;
    if (!term) return just(trace.someText("a change of case"));
    const fits = (wildcard: string): Formula => {
      if (!new RegExp(ASCII).test(wildcard)) return trace.doubt("a change of case beyond ASCII");
      const isAscii = matches(term, ASCII);
      if (change(wildcard) !== wildcard) return and(not(isAscii), trace.doubt());
      const fitsInAnyCase = matches(term, `(?i)^${regexOf(wildcard, ".")}$`);
      return between(
        or(isOneOf(term, [wildcard]), and(isAscii, fitsInAnyCase)),
        or(not(isAscii), fitsInAnyCase),
        trace.doubt(),
      );
    };
    return just({ kind: "text", fits, isWild });
  };
}

/** A wildcard as RE2, in which a `?` is one of `any`. */
export function regexOf(wildcard: string, any: string): string {
  return Array.from(
    wildcard,
    (character) => ({ "*": `${any}*`, "?": any })[character] ?? escapeRegex(character),
  ).join("");
}

function lengthOf(items: readonly Item[]): Leaf {
  const [first] = items;
  const [variable] = first?.variables ?? [];
  if (variable && items.length === 1 && first?.variables.length === 1 && first.when === TRUE) {
    const { collection, over } = variable;
    return countOf((limit) => isLongerThan(collection, over, limit), amountOf(items));
  }
  const amount = amountOf(items);
  return countOf((limit) => (limit === 0 ? hasItems(items) : exceeds(amount, fixed(limit))), amount);
}

function amountOf(items: readonly Item[]): Amount {
  const counts = items.map(({ variables, when }) =>
    variables.reduceRight((inner, variable) => sum(variable, inner), select([{ when, amount: fixed(1) }])),
  );
  return counts.reduce(add, fixed(0));
}
