// Rego's values as text: JSON, with sets, and with keys of any type.

import { spend } from "../../values/budget.ts";
import { compareText, quote } from "../../values/text.ts";

/** A built-in's result that is JSON already. */
export class JsonText {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

/** A number as it is written, since Rego's have any precision. */
export class Numeral extends JsonText {}

/** Sets and maps are in Rego's order. */
export type Term = null | boolean | string | Numeral | Term[] | Set<Term> | Map<Term, Term>;

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|set\(\)|[[\]{}:]|[^\s,[\]{}:]+/g;

export function parseTerm(text: string): Term {
  if (text[0] === '"') return JSON.parse(text) as string;
  const tokens = text.match(TOKEN)!;
  spend(tokens.length * 3);
  let at = 0;
  function next(): Term {
    const token = tokens[at++]!;
    if (token === "set()") return new Set();
    if (/^[-+.\d]/.test(token)) return new Numeral(token);
    if (token !== "[" && token !== "{") return JSON.parse(token) as Term;
    const items: Term[] = [];
    const entries: [Term, Term][] = [];
    while (tokens[at] !== "]" && tokens[at] !== "}") {
      const item = next();
      if (tokens[at] !== ":") items.push(item);
      else {
        at++;
        entries.push([item, next()]);
      }
    }
    at++;
    if (token === "[") return items;
    return items.length > 0 ? new Set(items.sort(compareTerms)) : new Map(entries.sort(compareTerms));
  }
  return next();
}

/** As OPA prints a value. */
export function formatTerm(value: Term): string {
  if (typeof value === "string") return quote(value);
  if (value instanceof Numeral) return value.text;
  if (Array.isArray(value)) return `[${value.map(formatTerm).join(", ")}]`;
  if (value instanceof Set) return value.size === 0 ? "set()" : `{${[...value].map(formatTerm).join(", ")}}`;
  if (value instanceof Map)
    return `{${[...value].map((entry) => entry.map(formatTerm).join(": ")).join(", ")}}`;
  return String(value);
}

function rankOf(value: Term): number {
  if (value === null) return 0;
  if (typeof value === "boolean") return 1;
  if (value instanceof Numeral) return 2;
  if (typeof value === "string") return 3;
  if (Array.isArray(value)) return 4;
  return value instanceof Map ? 5 : 6;
}

/** Below zero, zero or above. */
export function compareTerms(left: Term, right: Term): number {
  spend(1);
  const byType = rankOf(left) - rankOf(right);
  if (byType !== 0 || left === null) return byType;
  if (typeof left === "boolean") return Number(left) - Number(right);
  if (typeof left === "string") return compareText(left, right as string);
  if (left instanceof Numeral) return compareNumerals(left.text, (right as Numeral).text);
  const items: Term[] = [...left];
  const others: Term[] = [...(right as typeof left)];
  spend((items.length + others.length) / 4);
  for (let at = 0; at < Math.min(items.length, others.length); at++) {
    const order = compareTerms(items[at]!, others[at]!);
    if (order !== 0) return order;
  }
  return items.length - others.length;
}

function compareNumerals(left: string, right: string): number {
  if (Number(left) !== Number(right)) return Number(left) - Number(right);
  // Long integers may differ past what a double holds.
  return /^-?\d+$/.test(left) && /^-?\d+$/.test(right) ? Number(BigInt(left) - BigInt(right)) : 0;
}
