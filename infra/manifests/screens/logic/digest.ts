// Identifies a formula by its shape, which is far quicker than writing it as CEL. Ids are left out, because they
// depend on what else a process has derived.

import { getOrInsert } from "../../../../shared/values/collections.ts";
import { shortHash } from "../../../../shared/values/hash.ts";
import { memo } from "../../../base/memos.ts";
import type { Formula, Pen } from "./formula.ts";
import { upperBound } from "./simplify.ts";
import { isVariable, type Term } from "./terms.ts";

const digests = memo<Formula, string>();

/** Formulas that differ only in their unknowns have the same screen, and so the same digest. */
export function digestOf(formula: Formula): string {
  const bound = upperBound(formula);
  return getOrInsert(digests, bound, () => shortHash(shapeOf(bound)));
}

function shapeOf(formula: Formula): string {
  switch (formula.op) {
    case "and":
    case "or":
      return `${formula.op} ${formula.items.map(digestOf).join()}`;
    case "not":
      return `not ${digestOf(formula.atom)}`;
    case "some":
      return `some ${nameOf(formula.variable)} ${digestOf(formula.body)}`;
    case "kind":
      return `kind ${nameOf(formula.term)} ${formula.kinds.join()}`;
    case "oneOf":
      return `oneOf ${nameOf(formula.term)} ${JSON.stringify(formula.values)}`;
    case "test":
      return `test ${formula.terms.map(nameOf).join()} ${formula.kind} ${formula.write(PEN, true)} ${formula.write(PEN, false)}`;
    default:
      return formula.op;
  }
}

const PEN: Pen = {
  value: nameOf,
  upper: digestOf,
  over: (variable, write) => write(PEN, nameOf(variable.collection), "isTooLong"),
  spend: () => undefined,
};

function nameOf(term: Term): string {
  if (isVariable(term)) return `${nameOf(term.collection)}[${term.over} ${term.serial}]`;
  const { parent, step } = term;
  if (!parent) return `${term.name}:${term.type}`;
  return `${nameOf(parent)}[${typeof step === "object" ? nameOf(step) : JSON.stringify(step)}]`;
}
