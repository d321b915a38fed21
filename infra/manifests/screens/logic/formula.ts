// The one form that every front end translates into: tests of terms, `and`, `or`, quantifiers and unknowns.
// A formula states the exact truth. Only when it is written as CEL is each unknown given the value that sends a request.

import { getOrInsert, unique } from "../../../../shared/values/collections.ts";
import { Interned, memo } from "../../../base/memos.ts";
import { isAlwaysPresent, JSON_KINDS, kindOf, type JsonKind, type Term, type Variable } from "./terms.ts";

export type Scalar = string | number | boolean;

/** What a front end could not translate. */
export interface Obstacle {
  construct: string;
  /** `FILE:LINE`. It is slow to work out, and seldom asked for. */
  place(): string | undefined;
}

/** How a test writes itself. Its terms are known to be there. */
export interface Pen {
  value(term: Term): string;
  /** True wherever the formula is, and perhaps elsewhere. */
  upper(formula: Formula): string;
  /** Binds a variable. `write` is given the list that it ranges over, and a test of that being too long to walk. */
  over(variable: Variable, write: (pen: Pen, list: string, isTooLong: string) => string): string;
  /** Adds to the API server's cost of the expression. */
  spend(cost: number): void;
}

/** A test that is false unless all of its `terms` are there. */
export interface Test {
  op: "test";
  terms: readonly Term[];
  /** What each of them must be too. */
  kind?: JsonKind;
  /** It is not tried on text that is too long, which counts as unknown. */
  readsText?: boolean;
  /** With `isUpper` the text may also be true where the test is not; without, it may also be false where it is. */
  write(pen: Pen, isUpper: boolean): string;
}

export type Atom =
  | { op: "kind"; term: Term; kinds: readonly JsonKind[] }
  | { op: "oneOf"; term: Term; values: readonly Scalar[] }
  | { op: "some"; variable: Variable; body: Formula }
  | { op: "unknown"; obstacle?: Obstacle }
  | Test;

type Junction = { op: "and" | "or"; items: readonly Formula[] };

/** Equal formulas are the same object. Only atoms are negated. */
export type Formula = (Atom | Junction | { op: "not"; atom: Formula & Atom }) & {
  id: number;
  /** Those that it leaves to an outer quantifier. */
  variables: readonly Variable[];
  negation?: Formula;
};

const formulas = new Interned<Formula>();
let nextId = 0;

function intern(key: string, create: () => Omit<Formula, "id">): Formula {
  return formulas.get(key, () => Object.assign(create(), { id: nextId++ }) as Formula);
}

/** Order counts, or a screen's text would depend on which other handlers and clusters were derived before it. */
function junctionOf(op: Junction["op"], items: readonly Formula[]): Formula {
  return intern(`${op} ${items.map(({ id }) => id).join()}`, () => ({
    op,
    items,
    variables: items.reduce<readonly Variable[]>((all, one) => union(all, one.variables), []),
  }));
}

/** Most parts of a formula have the same variables, and then share one list. */
function union(left: readonly Variable[], right: readonly Variable[]): readonly Variable[] {
  if (left.length === 0) return right;
  return right.every((one) => left.includes(one)) ? left : unique([...left, ...right]);
}

export const TRUE: Formula = junctionOf("and", []);
export const FALSE: Formula = junctionOf("or", []);

export function constant(value: boolean): Formula {
  return value ? TRUE : FALSE;
}

export function not(formula: Formula): Formula {
  if (formula.negation) return formula.negation;
  let negation: Formula;
  if (formula.op === "not") negation = formula.atom;
  else if ("items" in formula)
    negation = junctionOf(formula.op === "and" ? "or" : "and", formula.items.map(not));
  else
    negation = intern(`not ${formula.id}`, () => ({
      op: "not",
      atom: formula,
      variables: formula.variables,
    }));
  formula.negation = negation;
  negation.negation = formula;
  return negation;
}

/** The formula as a list of alternatives, or of requirements. */
export function partsOf(formula: Formula, op: Junction["op"]): readonly Formula[] {
  return formula.op === op ? formula.items : [formula];
}

export function or(...alternatives: readonly Formula[]): Formula {
  return alternatives.length === 2 ? eitherOf(alternatives[0]!, alternatives[1]!) : anyOf(alternatives);
}

export function and(...requirements: readonly Formula[]): Formula {
  return not(or(...requirements.map(not)));
}

/** A derivation joins the same two formulas again and again, at each branch. */
const pairs = memo<Formula, Map<Formula, Formula>>();

function eitherOf(left: Formula, right: Formula): Formula {
  if (left === FALSE || right === TRUE) return right;
  if (right === FALSE || left === TRUE) return left;
  const withLeft = getOrInsert(pairs, left, () => new Map<Formula, Formula>());
  return getOrInsert(withLeft, right, () => anyOf([left, right]));
}

function anyOf(alternatives: readonly Formula[]): Formula {
  const open = alternatives.filter((one) => one !== FALSE);
  if (open.length <= 1) return open[0] ?? FALSE;
  if (open.includes(TRUE)) return TRUE;
  const items = new Set<Formula>();
  for (const alternative of open) for (const part of partsOf(alternative, "or")) items.add(part);
  if (items.size > 1) mergeTests(items);
  for (const one of items) if (one === TRUE || (one.negation && items.has(one.negation))) return TRUE;
  const [first] = items;
  return first && items.size === 1 ? first : junctionOf("or", [...items]);
}

export function ifElse(condition: Formula, then: Formula, otherwise: Formula): Formula {
  if (then === otherwise) return then;
  if (then === TRUE) return or(condition, otherwise);
  if (otherwise === TRUE) return or(not(condition), then);
  return or(and(condition, then), and(not(condition), otherwise));
}

/** Joins the alternatives that test one term for its kind, or for its value. */
function mergeTests(items: Set<Formula>): void {
  const tests = [...items].filter((one) => one.op === "kind" || one.op === "oneOf");
  if (tests.length < 2) return;
  const lastOf = { kind: new Map<Term, Formula>(), oneOf: new Map<Term, Formula>() };
  for (const next of tests) {
    const last = lastOf[next.op];
    const earlier = last.get(next.term);
    let merged: Formula = next;
    if (earlier?.op === "kind" && next.op === "kind")
      merged = isKind(next.term, ...earlier.kinds, ...next.kinds);
    if (earlier?.op === "oneOf" && next.op === "oneOf")
      merged = isOneOf(next.term, [...earlier.values, ...next.values]);
    if (earlier) {
      items.delete(earlier);
      items.delete(next);
    }
    items.add(merged);
    last.set(next.term, merged);
  }
}

/** The term is there, and is of one of these kinds. */
export function isKind(term: Term, ...wanted: readonly JsonKind[]): Formula {
  const kinds = JSON_KINDS.filter((kind) => wanted.includes(kind) && term.kinds.includes(kind));
  if (kinds.length === 0) return FALSE;
  if (kinds.length === term.kinds.length && isAlwaysPresent(term)) return TRUE;
  return intern(`kind ${term.id} ${kinds.join()}`, () => ({
    op: "kind",
    term,
    kinds,
    variables: term.variables,
  }));
}

/** The term is there, if only as null. */
export function has(term: Term): Formula {
  return isKind(term, ...JSON_KINDS);
}

/** The term is there, and is not null. */
export function isSet(term: Term): Formula {
  return isKind(term, "string", "number", "boolean", "list", "map");
}

/** Text that reaches the function and CEL alike, and numbers that both hold exactly. */
export function isPortable(value: Scalar): boolean {
  if (typeof value === "string") return value.isWellFormed() && !value.includes("\uFFFD");
  return typeof value === "boolean" || Math.abs(value) <= Number.MAX_SAFE_INTEGER;
}

/** The term equals one of these, with no coercion. 1 and 1.0 are equal. */
export function isOneOf(term: Term, given: readonly Scalar[]): Formula {
  const possible = unique(given).filter((value) => term.kinds.includes(kindOf(value)));
  const values = possible.filter(isPortable);
  const key = `oneOf ${term.id} ${JSON.stringify(values)}`;
  const exact =
    values.length === 0
      ? FALSE
      : intern(key, () => ({ op: "oneOf", term, values, variables: term.variables }));
  return values.length === possible.length ? exact : or(exact, and(has(term), unknown(term.variables)));
}

/** `key` must tell it from every other test of the same terms. `variables` is needed if it also reads others. */
export function test(key: string, definition: Omit<Test, "op">, variables?: readonly Variable[]): Formula {
  const { terms, kind } = definition;
  if (kind && terms.some(({ kinds }) => !kinds.includes(kind))) return FALSE;
  return intern(`test ${terms.map(({ id }) => id).join()} ${key}`, () => ({
    ...definition,
    op: "test",
    variables: variables ?? unique(terms.flatMap((term) => term.variables)),
  }));
}

/**
 * A truth that CEL cannot tell. `variables` must have every variable that it may depend on. An `obstacle` is
 * shown to the user. Unknowns with the same `key` are the same truth; without one, each is its own.
 */
export function unknown(variables: readonly Variable[], obstacle?: Obstacle, key?: string): Formula {
  return intern(`unknown ${key ?? nextId}`, () => ({
    op: "unknown",
    obstacle,
    variables: [...variables],
  }));
}

/** A truth that holds where `lower` does, and fails where `upper` does. */
export function between(lower: Formula, upper: Formula, doubt: Formula): Formula {
  return lower === upper ? lower : or(lower, and(upper, doubt));
}

/** It is false if the collection is absent, or of another kind. */
export function some(variable: Variable, formula: Formula): Formula {
  if (formula === FALSE || !variable.collection.kinds.includes(variable.over)) return FALSE;
  const parts = partsOf(formula, "and");
  const outside = parts.filter(({ variables }) => !variables.includes(variable));
  const body = and(...parts.filter(({ variables }) => variables.includes(variable)));
  const variables = unique([...variable.variables, ...body.variables]).filter((one) => one !== variable);
  return and(
    ...outside,
    intern(`some ${variable.id} ${body.id}`, () => ({ op: "some", variable, body, variables })),
  );
}

/** It is true if the collection is absent, or of another kind. */
export function every(variable: Variable, formula: Formula): Formula {
  return not(some(variable, not(formula)));
}

/** Closes a formula over variables, of which the first is the outermost. */
export function someOf(variables: readonly Variable[], formula: Formula): Formula {
  return variables.reduceRight((body, variable) => some(variable, body), formula);
}

/** The terms that are there if an atom holds. */
export function termsOf(atom: Atom): readonly Term[] {
  if (atom.op === "test") return atom.terms;
  if (atom.op === "some") return [atom.variable.collection];
  return atom.op === "unknown" ? [] : [atom.term];
}

/** Every atom in a formula, once. */
export function atomsOf(formula: Formula): (Formula & Atom)[] {
  const seen = new Set([formula]);
  const atoms: (Formula & Atom)[] = [];
  for (const one of seen) {
    if (one.op === "not") seen.add(one.atom);
    else if ("items" in one) for (const part of one.items) seen.add(part);
    else atoms.push(one);
    if (one.op === "some") seen.add(one.body);
  }
  return atoms;
}
