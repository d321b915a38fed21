// Makes a formula shorter without changing its truth, and takes the unknowns out of it.

import { getOrInsert, groupBy } from "../../../../shared/values/collections.ts";
import { memo } from "../../../base/memos.ts";
import { Assumptions } from "./assumptions.ts";
import { and, constant, FALSE, not, or, partsOf, some, TRUE, type Formula } from "./formula.ts";

/** A formula can share its parts, and so be far larger as text than it is in memory. */
export class TooComplex extends Error {}

const MAX_STEPS = 300_000;
let steps = 0;

function step(): void {
  if (++steps > MAX_STEPS) throw new TooComplex();
}

const contexts = memo<Formula, { known: Assumptions; done: Map<Formula, Formula> }>();

/** What is left of a formula where `context` holds. It is quick, and looks no deeper than it must. */
export function given(context: Formula, formula: Formula): Formula {
  if (context === TRUE || formula === TRUE || formula === FALSE) return formula;
  const { known, done } = getOrInsert(contexts, context, () => ({
    known: new Assumptions().assume(context),
    done: new Map(),
  }));
  const visit = (one: Formula): Formula =>
    getOrInsert(done, one, () => {
      const answer = known.decide(one);
      if (answer !== undefined) return constant(answer);
      if (!("items" in one)) return one;
      const items = one.items.map(visit);
      if (items.every((part, index) => part === one.items[index])) return one;
      return one.op === "or" ? or(...items) : and(...items);
    });
  return visit(formula);
}

const simplified = memo<Formula, Formula>();
const MAX_ROUNDS = 4;

export function simplify(formula: Formula): Formula {
  return getOrInsert(simplified, formula, () => {
    steps = 0;
    let result = formula;
    for (let round = 0; round < MAX_ROUNDS; round++) {
      const before = result;
      result = reduce(before, new Assumptions());
      if (result === before) break;
    }
    return result;
  });
}

function reduce(formula: Formula, known: Assumptions): Formula {
  step();
  const answer = known.decide(formula);
  if (answer !== undefined) return constant(answer);
  if (formula.op === "or") return reduceAlternatives(formula.items, known);
  if (formula.op === "and") return not(reduceAlternatives(formula.items.map(not), known));
  if (formula.op === "not") return not(reduce(formula.atom, known));
  if (formula.op !== "some") return formula;
  return some(formula.variable, reduce(formula.body, new Assumptions(known, formula.variable)));
}

/** Each alternative matters only where the others fail. Single tests go first, because they tell most about the rest. */
function reduceAlternatives(items: readonly Formula[], outer: Assumptions): Formula {
  const sizeOf = (one: Formula): number => ("items" in one ? one.items.length : 0);
  const known = new Assumptions(outer);
  const results = new Map<Formula, Formula>();
  for (const one of items.toSorted((left, right) => sizeOf(left) - sizeOf(right))) {
    const result = reduce(one, known);
    if (result === TRUE) return TRUE;
    known.assume(not(result));
    results.set(one, result);
  }
  const kept = partsOf(or(...items.map((one) => results.get(one) ?? one)), "or");
  // A later test may also settle an earlier one.
  const later = new Assumptions(outer);
  const needed = kept.toReversed().filter((one) => later.decide(one) !== false && later.assume(not(one)));
  return factor(mergeQuantifiers(needed.toReversed()));
}

/** One walk over a list in place of several. */
function mergeQuantifiers(items: readonly Formula[]): Formula[] {
  const groups = groupBy(items, (one) => (one.op === "some" ? one.variable : one));
  return [...groups.values()].flatMap((same) => {
    const [first] = same;
    if (first?.op !== "some" || same.length === 1) return same;
    return some(first.variable, or(...same.map((one) => (one.op === "some" ? one.body : one))));
  });
}

/** `a && b || a && c` is `a && (b || c)`. */
function factor(items: readonly Formula[]): Formula {
  step();
  const counts = new Map<Formula, number>();
  let common: Formula | undefined;
  for (const part of items.flatMap((one) => partsOf(one, "and"))) {
    const count = (counts.get(part) ?? 0) + 1;
    counts.set(part, count);
    if (count > ((common && counts.get(common)) ?? 1)) common = part;
  }
  if (!common) return or(...items);
  const sharing = items.filter((one) => partsOf(one, "and").includes(common));
  const rests = sharing.map((one) => and(...partsOf(one, "and").filter((part) => part !== common)));
  const joined = and(common, factor(mergeQuantifiers(partsOf(or(...rests), "or"))));
  const remaining = items.filter((one) => one === sharing[0] || !sharing.includes(one));
  return factor(remaining.map((one) => (one === sharing[0] ? joined : one)));
}

const loosened = memo<Formula, Formula>();

/** Has no unknown, and is true wherever the formula may be. */
export function upperBound(formula: Formula): Formula {
  return getOrInsert(loosened, formula, () => {
    if ("items" in formula) return (formula.op === "or" ? or : and)(...formula.items.map(upperBound));
    if (formula.op === "some") return some(formula.variable, upperBound(formula.body));
    const atom = formula.op === "not" ? formula.atom : formula;
    if (atom.op === "some") return not(some(atom.variable, lowerBound(atom.body)));
    return atom.op === "unknown" ? TRUE : formula;
  });
}

/** Has no unknown, and is true only where the formula is sure to be. */
export function lowerBound(formula: Formula): Formula {
  return not(upperBound(not(formula)));
}
