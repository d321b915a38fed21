// Which expressions may fail in a way that `&&`, `||` and the macros cannot absorb, as a lookup does when the facts
// are stale.

import { descendantsOf, dottedName, type Expression } from "../../../../shared/languages/cel/ast.ts";
import { qualifiedName } from "../expressions.ts";

export const LOOKUP = /^(?:resource\.(?:get|list)|http\.\w+|image\.getMetadata|globalContext\.get)$/;

const answers = new WeakMap<Expression, boolean>();

/** `definitions` are the variables of the policy that the expression is part of. */
export function mayAbort(expression: Expression, definitions: ReadonlyMap<string, Expression>): boolean {
  const known = answers.get(expression);
  if (known !== undefined) return known;
  // A macro may bind the name `variables`, and so make a definition seem to use itself.
  answers.set(expression, true);
  const answer = search(expression, definitions);
  answers.set(expression, answer);
  return answer;
}

function search(expression: Expression, definitions: ReadonlyMap<string, Expression>): boolean {
  // Uses of `variables` and `namespaceObject`, less those that only pick out one variable or the namespace's name.
  let openUses = 0;
  for (const node of descendantsOf(expression)) {
    // A quantity may be too large to calculate with.
    if (node.kind === "call" && (node.name === "quantity" || LOOKUP.test(qualifiedName(node)))) return true;
    if (node.kind === "name" && (node.name === "variables" || node.name === "namespaceObject")) openUses++;
    if (node.kind !== "select" && node.kind !== "has") continue;
    const owner = dottedName(node.operand)?.join(".");
    const definition = owner === "variables" ? definitions.get(node.field) : undefined;
    if (definition && mayAbort(definition, definitions)) return true;
    if (definition || dottedName(node)?.join(".") === "namespaceObject.metadata.name") openUses--;
  }
  return openUses > 0;
}
