// Writes a formula as CEL that is true wherever the formula may be, never fails, and stays within the API server's cost limit.

import { getOrInsert, groupBy } from "../../../../shared/values/collections.ts";
import { memo } from "../../../base/memos.ts";
import { kindsFor, parentKindOf } from "./assumptions.ts";
import { limitAt, limitsFor, WIDEST, type Limits, type Walk } from "./cost.ts";
import { not, partsOf, termsOf, TRUE, type Atom, type Formula, type Pen, type Scalar } from "./formula.ts";
import { RESOURCE } from "./input.ts";
import { simplify, TooComplex, upperBound } from "./simplify.ts";
import { isVariable, type JsonKind, type Term, type Variable } from "./terms.ts";
import { literal, MAX_TEXT_LENGTH } from "./tests.ts";

/** The API server takes 100,000 characters. */
export const MAX_SCREEN_LENGTH = 90_000;
const ITERATION_COST = 6;

const printed = memo<Formula, string | undefined>();

/** Undefined if it is too large to be written. */
export function toCel(formula: Formula): string | undefined {
  return getOrInsert(printed, formula, () => {
    try {
      const bound = simplify(upperBound(formula));
      const draft: Page = { limits: [], walks: [], cost: 0, atoms: 0 };
      const text = new Writer(draft).upper(bound);
      if (text.length > MAX_SCREEN_LENGTH) return undefined;
      const limits = limitsFor(draft.walks, draft.cost);
      if (limits?.every((one) => one === WIDEST)) return text;
      return limits && new Writer({ limits, walks: [], cost: 0, atoms: 0 }).upper(bound);
    } catch (error) {
      if (!(error instanceof TooComplex)) throw error;
      return undefined;
    }
  });
}

interface Page {
  /** For each walk, in the order in which they are written. */
  limits: readonly Limits[];
  walks: Walk[];
  /** Of what lies outside the walks. */
  cost: number;
  atoms: number;
}

type Quantifier = Extract<Atom, { op: "some" }>;

const CEL_TYPES: Record<JsonKind, string[]> = {
  string: ["string"],
  number: ["int", "double"],
  boolean: ["bool"],
  list: ["list"],
  map: ["map"],
  null: ["null_type"],
};

function isIdentifier(step: Term["step"]): step is string {
  return typeof step === "string" && /^[A-Za-z_]\w*$/.test(step) && !/^(?:in|true|false|null)$/.test(step);
}

function join(operator: "&&" | "||", parts: readonly string[]): string {
  const [neutral, decisive] = operator === "&&" ? ["true", "false"] : ["false", "true"];
  const needed = parts.filter((part) => part !== neutral);
  if (needed.includes(decisive)) return decisive;
  if (needed.length <= 1) return needed[0] ?? neutral;
  return operator === "&&" ? needed.join(" && ") : `(${needed.join(" || ")})`;
}

function negate(text: string): string {
  if (text === "true" || text === "false") return String(text === "false");
  return /^has\([^()]*\)$/.test(text) ? `!${text}` : `!(${text})`;
}

/** CEL evaluates `&&` and `||` from the left, so a writer knows what the text before it has settled. */
class Writer implements Pen {
  readonly #page: Page;
  /** The terms that are there, and what each may be. */
  #present = new Map<Term, readonly JsonKind[]>();
  #short = new Set<Term>();
  #names = new Map<Variable, string>();
  #depth = 0;
  #enclosing: Walk | undefined;
  #resources: readonly Scalar[] | undefined;

  constructor(page: Page) {
    this.#page = page;
  }

  #fork(page: Page = this.#page): Writer {
    const writer = new Writer(page);
    writer.#present = new Map(this.#present);
    writer.#short = new Set(this.#short);
    writer.#names = this.#names;
    writer.#depth = this.#depth;
    writer.#enclosing = this.#enclosing;
    writer.#resources = this.#resources;
    return writer;
  }

  spend(cost: number): void {
    const costs = this.#enclosing?.costs;
    if (costs) costs[this.#depth - 1] = (costs[this.#depth - 1] ?? 0) + cost;
    else this.#page.cost += cost;
  }

  value(term: Term): string {
    this.spend(2);
    if (isVariable(term)) return this.#nameOf(term);
    if (!term.parent) return term.name ?? "";
    return this.value(term.parent) + this.#step(term, "");
  }

  #nameOf(variable: Variable): string {
    const name = this.#names.get(variable);
    if (name === undefined) throw new Error("a screen uses a variable outside its quantifier");
    return name;
  }

  #step({ step = "" }: Term, mark: "?" | ""): string {
    if (isIdentifier(step)) return `.${mark}${step}`;
    return `[${mark}${typeof step === "object" ? this.value(step) : literal(step)}]`;
  }

  #kindsOf(term: Term): readonly JsonKind[] | undefined {
    const isCertain =
      term.isCertain && (!term.parent || typeof term.step === "object" || this.#kindsOf(term.parent));
    return this.#present.get(term) ?? (isCertain ? term.kinds : undefined);
  }

  /** An optional. A field of null, or of a scalar, is just absent. */
  #chain(term: Term): string {
    const { parent } = term;
    if (!parent) return this.value(term);
    this.spend(2);
    return (this.#kindsOf(parent) ? this.value(parent) : this.#chain(parent)) + this.#step(term, "?");
  }

  #orElse(term: Term, fallback: string): string {
    if (this.#kindsOf(term) || !term.parent) return this.value(term);
    // After an index, the type checker would take the fallback's type for that of the whole.
    return `${this.#chain(term)}.orValue(${isIdentifier(term.step) ? fallback : `dyn(${fallback})`})`;
  }

  /** What must hold for `#chain` not to fail: a list has no fields, and a key must be a string. */
  #approach(term: Term): string[] {
    const { parent, step } = term;
    if (!parent || this.#kindsOf(term)) return [];
    const other = parentKindOf(term) === "map" ? "list" : "map";
    const mayBeOther = (this.#kindsOf(parent) ?? parent.kinds).includes(other);
    const guards = mayBeOther ? this.#require(parent, [parentKindOf(term)]) : this.#approach(parent);
    return typeof step === "object" ? [...guards, ...this.#require(step, ["string"])] : guards;
  }

  /** The tests that the term is there and of these kinds. Afterwards this writer takes that as known. */
  #require(term: Term, wanted: readonly JsonKind[]): string[] {
    const guards = this.#approach(term);
    const possible = this.#kindsOf(term) ?? term.kinds;
    const unwanted = possible.filter((kind) => !wanted.includes(kind));
    const kinds = possible.filter((kind) => wanted.includes(kind));
    if (kinds.length === 0) return ["false"];
    if (!this.#kindsOf(term) && (unwanted.length === 0 || kinds.includes("null"))) {
      guards.push(this.#presence(term));
      this.#learn(term, possible);
    }
    this.spend(3);
    if (unwanted.join() === "null") guards.push(`${this.#orElse(term, "null")} != null`);
    else if (unwanted.length > 0) {
      const types = kinds.flatMap((kind) => CEL_TYPES[kind]);
      guards.push(
        join(
          "||",
          types.map((type) => `type(${this.#orElse(term, "null")}) == ${type}`),
        ),
      );
    }
    this.#learn(term, kinds);
    return guards;
  }

  #presence(term: Term): string {
    const { parent, step } = term;
    if (!parent) return `${this.value(term)} != null`;
    const isDirect = this.#kindsOf(parent) !== undefined || !parent.parent;
    return isDirect && isIdentifier(step)
      ? `has(${this.value(parent)}.${step})`
      : `${this.#chain(term)}.hasValue()`;
  }

  #learn(term: Term, kinds: readonly JsonKind[]): void {
    this.#present.set(
      term,
      (this.#kindsOf(term) ?? term.kinds).filter((kind) => kinds.includes(kind)),
    );
    if (term.parent) this.#learn(term.parent, [parentKindOf(term)]);
    if (typeof term.step === "object") this.#learn(term.step, ["string"]);
  }

  /** The text of a formula came out as true, with `isUpper`; or that of its negation as false, without. */
  #learnFrom(formula: Formula, isUpper: boolean): void {
    for (const part of partsOf(formula, "and")) {
      if (part.op === "not" || "items" in part) continue;
      if (part.op === "oneOf" && part.term === RESOURCE) this.#resources = part.values;
      for (const term of termsOf(part)) {
        this.#learn(term, kindsFor(part, term));
        if (part.op === "test" && part.readsText && !isUpper) this.#short.add(term);
      }
    }
  }

  upper(given: Formula): string {
    if (++this.#page.atoms > MAX_SCREEN_LENGTH) throw new TooComplex();
    const formula = upperBound(given);
    if (formula.op === "and") return this.#fork().#requirements(formula.items);
    if (formula.op === "or") return this.#fork().#alternatives(formula.items);
    if (formula.op === "not") return this.#fork().#negated(formula.atom);
    return "items" in formula ? "true" : this.#fork().#atom(formula, true);
  }

  #requirements(items: readonly Formula[]): string {
    const parts = cheapFirst(items).map((one) => {
      const text = this.upper(one);
      this.#learnFrom(one, true);
      return text;
    });
    return join("&&", parts);
  }

  /** The shallowest term that is not known to be there, and without which the formula is false. */
  #gateOf(formula: Formula): Term | undefined {
    const [first] = partsOf(formula, "and").filter((part) => part.op !== "not" && !("items" in part));
    let gate: Term | undefined;
    let [term] = first ? termsOf(first as Atom) : [];
    for (; term && !this.#kindsOf(term); term = term.parent) gate = term;
    return gate;
  }

  #alternatives(items: readonly Formula[]): string {
    const parts: string[] = [];
    let rest = cheapFirst(items);
    for (let [first] = rest; first; [first] = rest) {
      const gate = this.#gateOf(first);
      const gated = gate ? rest.filter((one) => this.#gateOf(one) === gate) : [];
      let written = [first];
      if (gate && gated.length > 1) {
        // One test of a field that is mostly absent spares all those below it.
        const inner = this.#fork();
        parts.push(join("&&", [...inner.#require(gate, gate.kinds), inner.#alternatives(gated)]));
        written = gated;
      } else if (first.op === "some") {
        written = rest.filter((one) => one === first || (one.op === "some" && this.#isAlike(first, one)));
        parts.push(this.#fork().#walk(written as Quantifier[], "exists"));
      } else {
        parts.push(this.upper(first));
        this.#learnFrom(not(first), false);
      }
      rest = rest.filter((one) => !written.includes(one));
    }
    return join("||", parts);
  }

  /** Whether two quantifiers ask the same of their items, as they do of a pod's three lists of containers. */
  #isAlike(left: Quantifier, right: Quantifier): boolean {
    if ([left, right].some(({ variable, body }) => variable.over === "map" || body === TRUE)) return false;
    const [one, other] = [left, right].map(({ variable, body }) => {
      const trial = this.#fork({ limits: [], walks: [], cost: 0, atoms: this.#page.atoms });
      trial.#enclosing = { limits: WIDEST, costs: [] };
      return trial.#inside(variable).upper(body);
    });
    return one === other;
  }

  #negated(atom: Atom): string {
    if (atom.op === "some" && atom.body !== TRUE) return this.#walk([atom], "all");
    if (atom.op !== "oneOf" || atom.values.length > 1) return negate(this.#atom(atom, false));
    const guards = join("&&", this.#approach(atom.term));
    return join("||", [negate(guards), this.#comparison(atom.term, "!=", atom.values)]);
  }

  /** The values are of one type, and `!=` takes just one. */
  #comparison(term: Term, operator: "==" | "!=", values: readonly Scalar[]): string {
    this.spend(3 + values.length + Math.max(...values.map((value) => String(value).length)) / 10);
    const subject = this.#orElse(term, "null");
    const list = values.map(literal).join(", ");
    return values.length === 1 ? `${subject} ${operator} ${list}` : `${subject} in [${list}]`;
  }

  #atom(atom: Atom, isUpper: boolean): string {
    if (atom.op === "unknown") return String(isUpper);
    if (atom.op === "kind") return join("&&", this.#require(atom.term, atom.kinds));
    if (atom.op === "oneOf") {
      const guards = this.#approach(atom.term);
      const groups = [...groupBy(atom.values, typeOfLiteral).values()];
      const tests = groups.map((values) => this.#comparison(atom.term, "==", values));
      return join("&&", [...guards, join("||", tests)]);
    }
    if (atom.op === "some") {
      if (atom.body !== TRUE) return this.#walk([atom], "exists");
      const { collection, over } = atom.variable;
      return join("&&", [...this.#require(collection, [over]), `size(${this.value(collection)}) > 0`]);
    }
    const guards = atom.terms.flatMap((term) => this.#require(term, kindsFor(atom, term)));
    const unmeasured = atom.readsText ? atom.terms.filter((term) => !this.#short.has(term)) : [];
    const sizes = unmeasured.map(
      (term) => `size(${this.value(term)}) ${isUpper ? ">" : "<="} ${MAX_TEXT_LENGTH}`,
    );
    this.spend(4);
    return join("&&", [...guards, join(isUpper ? "||" : "&&", [...sizes, atom.write(this, isUpper)])]);
  }

  /** Of the innermost list that this writer is in. */
  get #limit(): number {
    return limitAt(this.#enclosing?.limits ?? WIDEST, this.#depth - 1);
  }

  #inside(variable: Variable): Writer {
    const inner = this.#fork();
    for (const term of this.#present.keys())
      if (term.variables.includes(variable)) inner.#present.delete(term);
    for (const term of this.#short) if (term.variables.includes(variable)) inner.#short.delete(term);
    inner.#names = new Map(this.#names).set(variable, `v${this.#depth}`);
    inner.#depth++;
    if (!inner.#enclosing) {
      const { limits, walks } = this.#page;
      inner.#enclosing = { limits: limits[walks.length] ?? WIDEST, costs: [], resources: this.#resources };
      walks.push(inner.#enclosing);
    }
    inner.spend(ITERATION_COST);
    inner.#learn(variable.collection, [variable.over]);
    return inner;
  }

  /** The collection, or an empty list if it is absent or of another kind. */
  #listOf({ collection, over }: Variable): string {
    const writer = this.#fork();
    const guards = writer.#require(collection, [over]);
    if (guards.length === 0) return this.value(collection);
    const isPlain = guards.length === 1 && collection.kinds.length === 1;
    return isPlain
      ? this.#orElse(collection, "[]")
      : `(${join("&&", guards)} ? ${writer.value(collection)} : [])`;
  }

  over(variable: Variable, write: (pen: Pen, list: string, isTooLong: string) => string): string {
    const list = this.#listOf(variable);
    const inner = this.#inside(variable);
    return write(inner, list, `size(${list}) > ${inner.#limit}`);
  }

  /** With `all`, the negation of the one quantifier. */
  #walk(quantifiers: readonly Quantifier[], macro: "exists" | "all"): string {
    const [first, ...others] = quantifiers;
    if (!first) return "false";
    if (first.body === TRUE) return this.#atom(first, true);
    const { variable, body } = first;
    const guards = others.length === 0 ? this.#require(variable.collection, [variable.over]) : [];
    const lists = quantifiers.map((one) => this.#listOf(one.variable)).join(" + ");
    const inner = this.#inside(variable);
    const test = inner.upper(macro === "all" ? not(body) : body);
    const list = others.length === 0 ? lists : `l${this.#depth}`;
    const walk = [`size(${list}) > ${inner.#limit}`, `${list}.${macro}(${inner.value(variable)}, ${test})`];
    // CEL has no variables, but a list of one item binds a name.
    if (others.length > 0) return `[${lists}].exists(${list}, ${walk.join(" || ")})`;
    return macro === "all"
      ? join("||", [negate(join("&&", guards)), ...walk])
      : join("&&", [...guards, join("||", walk)]);
  }
}

/** CEL's list literals hold one type. */
function typeOfLiteral(value: unknown): string {
  return Number.isInteger(value) ? "int" : typeof value;
}

/** Tests of presence, then other tests, then whatever has more to it. */
function cheapFirst(items: readonly Formula[]): Formula[] {
  const rankOf = (one: Formula): number => {
    if (one.op === "not") return rankOf(one.atom);
    return ["kind", "oneOf", "test", "and", "or", "some"].indexOf(one.op);
  };
  return items.toSorted((left, right) => rankOf(left) - rankOf(right));
}
