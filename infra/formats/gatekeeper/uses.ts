// What one rule of Rego does with each of its variables, read from the tree that `opa parse` gives.
// Whatever is not recognised here counts as reading the whole value.

import { ANY_FIELD } from "../../../shared/formats/gatekeeper/field-tree.ts";

export type Purpose =
  | { kind: "whole" }
  /** It only has to exist, and not be false. */
  | { kind: "presence" }
  | { kind: "binding"; name: string; mayCompare?: boolean }
  | { kind: "argument"; callee: string[]; position: number };

/** Of the value at `path` below a variable. */
export interface Use {
  variable: string;
  path: string[];
  purpose: Purpose;
}

/** A rule, a function, or one of their `else` branches. */
export interface Definition {
  name: string[];
  /** Undefined for one that is a pattern, which its argument is compared with. */
  parameters: (string | undefined)[];
  uses: Use[];
  /** `with` can put another function or other data in the place of what a name says. */
  hasStandIns: boolean;
}

export interface Term {
  type: string;
  value: unknown;
}
type Terms = [Term, ...Term[]];

interface Expression {
  terms: Terms | Term | { symbols: Term[] } | { domain: Term; key: Term | null; value: Term; body: unknown };
  with?: { target: Term; value: Term }[];
}

export interface RuleTree {
  head: { ref: Terms; args?: Term[] };
  body?: Expression[];
  else?: RuleTree;
}

const WHOLE: Purpose = { kind: "whole" };

/** A variable and its constant keys: `input.a["b"][_].c` ends at `b`. */
export function pathOf(terms: Terms): string[] {
  const computed = terms.findIndex(({ type }, index) => index > 0 && type !== "string");
  return terms.slice(0, computed < 0 ? undefined : computed).map(({ value }) => String(value));
}

function nameOf({ type, value }: Term): string[] {
  return type === "ref" ? pathOf(value as Terms) : [String(value)];
}

export function definitionsOf(rule: RuleTree): Definition[] {
  const { args = [], ...head } = rule.head;
  const reader = new UseReader();
  const parameters = args.map((arg) => {
    if (arg.type === "var" && args.filter(({ value }) => value === arg.value).length === 1)
      return String(arg.value);
    reader.visit(arg);
    return undefined;
  });
  reader.visit({ head, body: rule.body });
  const { uses, hasStandIns } = reader;
  const bound = [...parameters, ...uses.map(({ purpose }) => purpose.kind === "binding" && purpose.name)];
  const settled = uses.flatMap((use): Use[] => {
    const { purpose } = use;
    if (purpose.kind !== "binding" || !purpose.mayCompare) return [use];
    if (bound.filter((name) => name === purpose.name).length === 1) return [use];
    return [use, { ...use, purpose: WHOLE }, { variable: purpose.name, path: [], purpose: WHOLE }];
  });
  const definition = { name: pathOf(rule.head.ref), parameters, uses: settled, hasStandIns };
  return [definition, ...(rule.else ? definitionsOf(rule.else) : [])];
}

class UseReader {
  readonly uses: Use[] = [];
  hasStandIns = false;

  visit(node: unknown): void {
    if (typeof node !== "object" || node === null) return;
    const { type } = node as Term;
    if (type === "var" || type === "ref" || type === "call") return this.#use(node as Term, WHOLE);
    for (const [key, child] of Object.entries(node)) {
      if (key === "body" && Array.isArray(child)) for (const one of child) this.#statement(one as Expression);
      else this.visit(child);
    }
  }

  #use(term: Term, purpose: Purpose, path: string[] = []): void {
    if (term.type === "var") return void this.uses.push({ variable: String(term.value), path, purpose });
    if (term.type === "ref") {
      const [head, ...keys] = term.value as Terms;
      this.visit(keys);
      const fields = keys.map(({ type, value }) => (type === "string" ? String(value) : ANY_FIELD));
      return this.#use(head, purpose, [...fields, ...path]);
    }
    // What the variable is bound to is not followed, so it is as good as compared.
    const isGet = term.type === "call" && isFieldLookup(term.value as Terms);
    if (!isGet && purpose.kind === "binding")
      this.uses.push({ variable: purpose.name, path: [], purpose: WHOLE });
    if (term.type !== "call") return this.visit(term);
    if (!isGet) return this.#call(term.value as Terms);
    const [, map, key, fallback] = term.value as [Term, Term, Term, Term];
    this.visit(fallback);
    this.#use(map, purpose, [String(key.value), ...path]);
  }

  #call([operator, ...args]: Terms): void {
    const callee = nameOf(operator);
    args.forEach((arg, position) => this.#use(arg, { kind: "argument", callee, position }));
  }

  #statement({ terms, with: replacements = [] }: Expression): void {
    this.hasStandIns ||= replacements.some(({ target }) => nameOf(target)[0] !== "input");
    this.visit(replacements);
    if (Array.isArray(terms)) {
      this.#callOrBind(terms);
    } else if ("symbols" in terms) {
      for (const { value } of terms.symbols.filter(({ type }) => type === "call")) {
        const [domain, item, key] = (value as Terms).slice(1).reverse() as [Term, Term, Term?];
        this.#loop(domain, item, key);
      }
    } else if ("domain" in terms) {
      this.#loop(terms.domain, terms.value, terms.key);
      this.visit({ body: terms.body });
    } else {
      this.#use(terms, { kind: "presence" });
    }
  }

  #callOrBind(terms: Terms): void {
    const [operator, ...sides] = terms;
    const name = nameOf(operator).join(".");
    const variables = sides.filter(({ type }) => type === "var");
    // `=` binds either side, or compares them.
    const target = name === "assign" ? sides[0] : name === "eq" && variables.length === 1 && variables[0];
    if (!target || target.type !== "var" || sides.length !== 2) return this.#call(terms);
    const binding: Purpose = { kind: "binding", name: String(target.value), mayCompare: name === "eq" };
    this.#use(sides[target === sides[0] ? 1 : 0]!, binding);
  }

  #loop(domain: Term, item: Term, key: Term | null | undefined): void {
    this.visit(key);
    if (item.type === "var")
      return this.#use(domain, { kind: "binding", name: String(item.value) }, [ANY_FIELD]);
    this.visit([domain, item]);
  }
}

/** `object.get(map, "key", fallback)`. */
function isFieldLookup(call: Terms): boolean {
  return nameOf(call[0]).join(".") === "object.get" && call.length === 4 && call[2]?.type === "string";
}
