// The truth of a formula for one request, without writing the formula as CEL.

import type { AdmissionRequest } from "../../../../shared/kubernetes/review.ts";
import { isRecord, own } from "../../../../shared/values/json.ts";
import { evaluateConditions } from "../../../kube/conditions.ts";
import type { Formula, Pen, Test } from "./formula.ts";
import { isVariable, kindOf, REQUEST, type Term, type Variable } from "./terms.ts";

/** Which item or key each quantifier's variable is at. */
export type Scope = ReadonlyMap<Variable, string | number>;

export const OUTERMOST: Scope = new Map();

export class Evaluation {
  request: AdmissionRequest;
  /** Set once a test could not be made here, and so counted as an unknown. The screen's CEL may know better. */
  hasGuessed = false;

  constructor(request: AdmissionRequest) {
    this.request = request;
  }

  /** What cannot be told counts as `isUpper`. */
  holds(formula: Formula, scope: Scope = OUTERMOST, isUpper = true): boolean {
    switch (formula.op) {
      case "and":
        return formula.items.every((item) => this.holds(item, scope, isUpper));
      case "or":
        return formula.items.some((item) => this.holds(item, scope, isUpper));
      case "not":
        return !this.holds(formula.atom, scope, !isUpper);
      case "some":
        return this.scopesIn(formula.variable, scope).some((inner) =>
          this.holds(formula.body, inner, isUpper),
        );
      case "kind": {
        const value = this.valueOf(formula.term, scope);
        return value !== undefined && formula.kinds.includes(kindOf(value));
      }
      case "oneOf":
        return formula.values.includes(this.valueOf(formula.term, scope) as string);
      case "test":
        return this.#passes(formula, scope, isUpper);
      default:
        return isUpper;
    }
  }

  valueOf(term: Term, scope: Scope): unknown {
    if (isVariable(term) && term.over === "map") return scope.get(term);
    const holder = isVariable(term) ? term.collection : term.parent;
    if (term === REQUEST) return this.request;
    if (!holder) return this.request[term.name as "object" | "oldObject"] ?? undefined;
    const step = isVariable(term) ? scope.get(term) : term.step;
    const value = this.valueOf(holder, scope);
    if (typeof step === "number") return Array.isArray(value) ? value[step] : undefined;
    const key = typeof step === "object" ? this.valueOf(step, scope) : step;
    return isRecord(value) && typeof key === "string" ? own(value, key) : undefined;
  }

  /** One for each item or key that a variable ranges over. */
  scopesIn(variable: Variable, scope: Scope): Scope[] {
    const collection = this.valueOf(variable.collection, scope);
    if (collection === undefined || kindOf(collection) !== variable.over) return [];
    const keys = Array.isArray(collection) ? [...collection.keys()] : Object.keys(collection as object);
    return keys.map((key) => new Map(scope).set(variable, key));
  }

  /** The CEL of a test, in which `object` is the list of its terms' values. One with a loop of its own is an error. */
  write(test: Test, scope: Scope, isUpper: boolean): { expression: string; terms: Term[] } {
    const terms: Term[] = [];
    const pen: Pen = {
      value: (term) => `object[${terms.push(term) - 1}]`,
      upper: (formula) => String(this.holds(formula, scope)),
      over: () => "(1 / 0)",
      spend: () => undefined,
    };
    return { expression: test.write(pen, isUpper), terms };
  }

  #passes(test: Test, scope: Scope, isUpper: boolean): boolean {
    const isFit = (value: unknown): boolean =>
      value !== undefined && (!test.kind || kindOf(value) === test.kind);
    if (!test.terms.every((term) => isFit(this.valueOf(term, scope)))) return false;
    const { expression, terms } = this.write(test, scope, isUpper);
    const object = terms.map((term) => this.valueOf(term, scope) ?? null);
    const { result } = evaluateConditions([{ name: "test", expression }], {
      object,
    } as unknown as AdmissionRequest);
    if (result === "hold" || result === "false") return result === "hold";
    this.hasGuessed = true;
    return isUpper;
  }
}
