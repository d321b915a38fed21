// Text and documents with {{ variables }} in them. What a variable gives is never searched for more variables.

import { SourceError } from "../../languages/cel/ast.ts";
import { compileQuery, QueryError, type Functions, type Search } from "../../languages/jmespath/compile.ts";
import { toText } from "../../languages/jmespath/functions.ts";
import { parseQuery, QueryTooLarge, type Query } from "../../languages/jmespath/parser.ts";
import { asFields, fieldsOf, reshaped, sourcesOf, type Source } from "../../languages/jmespath/sources.ts";
import { BudgetExceeded, paid, spend } from "../../values/budget.ts";
import { parseJson } from "../../values/json-text.ts";
import { isRecord } from "../../values/json.ts";
import { asLiteral } from "./literal.ts";
import type { Scope } from "./scope.ts";
import { spliceQuery } from "./splice.ts";

export type Fill<T = unknown> = (scope: Scope) => T;

export class MissingKey extends QueryError {}

/** Plain text, or the text between a pair of double braces. */
type Part = string | { source: string; at: number };

export function partsOf(text: string): Part[] {
  const parts: Part[] = [];
  let from = 0;
  for (let at = text.indexOf("{{"); at >= 0; at = text.indexOf("{{", at + 1)) {
    const end = text[at - 1] === "\\" || text[at + 2] === "{" ? -1 : closingOf(text, at);
    if (end < 0) continue;
    const inside = text.slice(at + 2, end - 1).trim();
    parts.push(text.slice(from, at), { source: inside.replace(/^-\s*/, ""), at });
    from = end + 1;
    at = end;
  }
  return [...parts, text.slice(from)]
    .filter((part) => part !== "")
    .map((part) => (typeof part === "string" ? part.replaceAll("\\{{", "{{") : part));
}

function closingOf(text: string, start: number): number {
  for (let at = start, depth = 0; at < text.length; at++) {
    if (text[at] === "{") depth++;
    if (text[at] === "}") depth--;
    if (depth === 0) return text[at - 1] === "}" ? at : -1;
  }
  return -1;
}

/** The expression, if the text is one variable and nothing else. */
export function soleVariableOf(text: string): string | undefined {
  const [first, ...rest] = partsOf(text);
  return typeof first === "object" && rest.length === 0 ? first.source : undefined;
}

export function hasVariables(value: unknown): boolean {
  if (typeof value === "string") return value.includes("{{");
  if (typeof value !== "object" || value === null) return false;
  return Object.entries(value).some((entry) => entry.some(hasVariables));
}

/** Quoting the key keeps Kyverno's autogen from pointing it at the template. */
const QUOTED_OBJECT = 'request."object"';
const WHOLE_OBJECT = "(request.workload || request.object)";

export function parseExpression(text: string): Query {
  return parseQuery(text.replaceAll(QUOTED_OBJECT, WHOLE_OBJECT));
}

/** On DELETE, Kyverno reads `request.object` from the old object. */
function forOperation(source: string, scope: Scope): string {
  const isDelete = scope.evaluation.request.operation === "DELETE";
  return isDelete ? source.replaceAll("request.object", "request.oldObject") : source;
}

/**
 * In a JSON patch, the build notes whether a variable stood in quotes. Without them YAML would have read its
 * text. Text becomes a map or a list only where the policy wrote one out with `to_string`.
 */
function asYaml(value: unknown, source: string): unknown {
  if (typeof value !== "string") return value;
  const isScalar = /^(?:true|false|-?(?:0|[1-9]\d*)(?:\.\d+)?)$/.test(value);
  if (!isScalar && !(source.includes("to_string(") && /^[[{]/.test(value))) return value;
  try {
    return parseJson(value);
  } catch (error) {
    if (error instanceof SyntaxError) throw new QueryError("a variable in a JSON patch is not JSON", source);
    throw error;
  }
}

/** A filled-in document. `literal` has the request's syntax masked, and is `value` itself if there was none. */
export interface Readings {
  value: unknown;
  literal: unknown;
}

type CompileVariable = (source: string) => Fill;

/** Stands for the request's text in a literal, while an expression is traced. */
const FROM_REQUEST = "\uffff";

export class Templates {
  readonly #functions: Functions;
  readonly #parsed = new Map<string, Query>();

  constructor(functions: Functions) {
    this.#functions = functions;
  }

  /** A JMESPath expression. One with variables inside can only be parsed when it runs. */
  search(source: string): Fill<Search> {
    if (!hasVariables(source)) {
      const search = compileQuery(parseExpression(source), this.#functions);
      return () => search;
    }
    const parts = partsOf(source).map((part) =>
      typeof part === "string" ? part : { source: part.source, read: this.variable(part.source) },
    );
    return (scope) => {
      const text = spliceQuery(parts, (variable, place) => {
        const filled = toText(variable.read(scope));
        if (place !== "bare" || /^[\w.-]*$/.test(filled)) return filled;
        if (this.#sourcesOfVariable(variable.source, scope).length === 0) return filled;
        throw new QueryError("outside quotes, the request's text must be a name or a number", source);
      });
      spend(text.length * 10);
      try {
        return compileQuery(parseExpression(text), this.#functions);
      } catch (error) {
        if (error instanceof QueryTooLarge) throw new BudgetExceeded(error.message);
        if (!(error instanceof SourceError)) throw error;
        throw new QueryError("a variable made an expression invalid", `${source}: ${error.message}`);
      }
    };
  }

  /** A JMESPath expression on the scope. */
  query(source: string): Fill {
    const searchOf = this.search(source);
    return (scope) => searchOf(scope)(scope);
  }

  variable(source: string): Fill {
    const search = this.query(source);
    let onDelete: Fill | undefined;
    return (scope) => {
      spend(3);
      const actual = forOperation(source, scope);
      const value = actual === source ? search(scope) : (onDelete ??= this.query(actual))(scope);
      if (value === undefined) throw new MissingKey("a variable names a key that does not exist", source);
      return value;
    };
  }

  text(text: string, variable: CompileVariable = (source) => this.variable(source)): Fill<string> {
    const parts = partsOf(text).map((part) =>
      typeof part === "string" ? () => part : variable(part.source),
    );
    return (scope) => {
      const filled = parts.reduce((joined, part) => joined + toText(part(scope)), "");
      spend(filled.length / 16);
      return filled;
    };
  }

  /** A string that is one variable and nothing else becomes that variable's value, of any type. */
  value(value: unknown, variable: CompileVariable = (source) => this.variable(source)): Fill {
    if (!hasVariables(value)) return () => value;
    if (Array.isArray(value)) {
      const items = value.map((item) => this.value(item, variable));
      return (scope) => paid(items).map((item) => item(scope));
    }
    if (isRecord(value)) {
      const entries = Object.entries(value).map(
        ([key, item]) => [this.text(key, variable), this.value(item, variable)] as const,
      );
      return (scope) => {
        spend(entries.length * 5);
        return Object.fromEntries(entries.map(([key, item]) => [key(scope), item(scope)]));
      };
    }
    const whole = soleVariableOf(String(value));
    if (whole === undefined) return this.text(String(value), variable);
    const [, quoting, source = whole] = /^(quoted|unquoted):(.*)$/s.exec(whole) ?? [];
    const read = variable(source);
    if (quoting === undefined) return read;
    return quoting === "quoted" ? (scope) => toText(read(scope)) : (scope) => asYaml(read(scope), source);
  }

  /** For a document whose text is read as patterns. It is filled in twice only if something was masked. */
  readings(document: unknown): Fill<Readings> {
    if (!hasVariables(document)) {
      const fixed = { value: document, literal: document };
      return () => fixed;
    }
    let valueOf: Fill | undefined;
    let maskings = 0;
    const literalOf = this.value(document, (source) => {
      const read = this.variable(source);
      return (scope) => {
        const value = read(scope);
        const literal = asLiteral(value, () => this.#sourcesOfVariable(source, scope));
        if (literal !== value) maskings++;
        return literal;
      };
    });
    return (scope) => {
      const before = maskings;
      const literal = literalOf(scope);
      return { literal, value: maskings === before ? literal : (valueOf ??= this.value(document))(scope) };
    };
  }

  /** The parts of the request whose text can end up in a document. */
  sourcesOfValue(document: unknown, scope: Scope): Source[] {
    if (!hasVariables(document)) return [];
    if (typeof document !== "string") {
      const inner = Object.entries(document as object).flat() as unknown[];
      return asFields(inner.flatMap((item) => this.sourcesOfValue(item, scope)));
    }
    const sources = partsOf(document).flatMap((part) =>
      typeof part === "string" ? [] : this.#sourcesOfVariable(part.source, scope),
    );
    return soleVariableOf(document) === undefined ? reshaped(sources, { isSpliced: true }) : sources;
  }

  /** The same for an expression, on the scope or on data that has these sources. */
  sourcesOfQuery(source: string, scope: Scope, data?: Source[]): Source[] {
    const of = data ? fieldsOf(data) : (name = "request"): Source[] => scope.sourcesOf(name);
    if (!hasVariables(source)) {
      const query = this.#parsed.get(source) ?? parseExpression(source);
      this.#parsed.set(source, query);
      return sourcesOf(query, { of, ofLiteral: () => [] });
    }
    const quoted: Source[] = [];
    const text = spliceQuery(partsOf(source), (variable, place) => {
      const sources = place === "bare" ? [] : this.#sourcesOfVariable(variable.source, scope);
      if (sources.length === 0) return toText(this.variable(variable.source)(scope));
      quoted.push(...sources);
      return place === "json" ? `"${FROM_REQUEST}"` : FROM_REQUEST;
    });
    spend(text.length * 10);
    const spliced = reshaped(quoted, { isSpliced: true });
    return sourcesOf(parseExpression(text), {
      of,
      ofLiteral: (value) => (toText(value).includes(FROM_REQUEST) ? spliced : []),
    });
  }

  #sourcesOfVariable(source: string, scope: Scope): Source[] {
    return this.sourcesOfQuery(forOperation(source, scope), scope);
  }
}
