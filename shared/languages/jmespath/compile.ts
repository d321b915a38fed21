import { paid, spend } from "../../values/budget.ts";
import { HandlerError } from "../../values/errors.ts";
import { isRecord, own } from "../../values/json.ts";
import { ORDERS } from "../../values/numbers.ts";
import { paidEqual, paidKeys } from "../../values/paid-json.ts";
import { SourceError } from "../cel/ast.ts";
import { CelError } from "../cel/values.ts";
import type { BinaryOperator, Query } from "./parser.ts";

/** Gives undefined for a key that a map lacks. The specification says null, but Kyverno makes it an error. */
export type Search = (current: unknown) => unknown;

/** An expression could not be evaluated on this input. */
export class QueryError extends HandlerError {}

/** Whether the expression itself failed, and not a lookup or a limit. The string and regex functions are CEL's. */
export function isExpressionError(error: unknown): boolean {
  return error instanceof QueryError || error instanceof CelError;
}

/** Data whose keys are worked out when they are first read. */
export abstract class LazyRecord {
  abstract get(key: string): unknown;
}

/** By signature, such as `split(string, string)`. A type may be `a|b`, `any` or `expression`; `...` repeats the last. */
export type Functions = Readonly<Record<string, (...args: never[]) => unknown>>;

export function typeOf(value: unknown): string {
  if (value === null || value === undefined) return "null";
  if (typeof value === "object") return Array.isArray(value) ? "array" : "object";
  if (typeof value === "function") return "expression";
  return typeof value === "bigint" ? "number" : typeof value;
}

export function isTruthy(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return value === 0 || Boolean(value);
  return (Array.isArray(value) ? value : paidKeys(value)).length > 0;
}

export function compileQuery(query: Query, functions: Functions): Search {
  const compile = (part: Query): Search => compileQuery(part, functions);
  switch (query.kind) {
    case "current":
      return (current) => current;
    case "literal":
      return () => query.value;
    case "field": {
      const { name } = query;
      return (current) => {
        if (current instanceof LazyRecord) return current.get(name);
        return isRecord(current) ? own(current, name) : null;
      };
    }
    case "index":
      return (current) => (Array.isArray(current) ? ((current.at(query.index) as unknown) ?? null) : null);
    case "slice":
      return (current) => (Array.isArray(current) ? slice(paid(current), query.bounds) : null);
    case "reference": {
      const operand = compile(query.operand);
      const cost = costOf(query.operand);
      const search: Search = (item) => {
        spend(cost);
        return operand(item);
      };
      return () => search;
    }
    case "not":
    case "flatten":
    case "values":
      return unary(query.kind, compile(query.operand));
    case "project":
      return projection(
        compile(query.left),
        compile(query.right),
        query.filter && compile(query.filter),
        0.5 + costOf(query.right) + costOf(query.filter),
      );
    case "list": {
      const items = query.items.map(compile);
      return (current) => (current === null ? null : items.map((item) => item(current) ?? null));
    }
    case "hash": {
      const entries = query.entries.map(([key, value]) => [key, compile(value)] as const);
      return (current) =>
        current === null
          ? null
          : Object.fromEntries(entries.map(([key, value]) => [key, value(current) ?? null]));
    }
    case "call":
      return call(query.name, query.args.map(compile), functions);
    default:
      return binary(query.kind, compile(query.left), compile(query.right));
  }
}

function unary(kind: string, operand: Search): Search {
  if (kind === "not") return (current) => !isTruthy(operand(current));
  return (current) => {
    const value = operand(current);
    if (kind === "values") return isRecord(value) ? paidKeys(value).map((key) => value[key]) : null;
    return Array.isArray(value) ? flatten(value) : null;
  };
}

/** Several times as quick as `flat`. */
function flatten(items: readonly unknown[]): unknown[] {
  const flat: unknown[] = [];
  for (const item of paid(items)) {
    if (!Array.isArray(item)) flat.push(item);
    else for (const inner of paid(item)) flat.push(inner);
  }
  return flat;
}

/** The steps that one evaluation of a query takes, apart from its loops. */
function costOf(query: Query | undefined): number {
  if (!query) return 0;
  const sum = (parts: (Query | undefined)[]): number =>
    parts.reduce((total, part) => total + costOf(part), 0);
  if (query.kind === "call") return 3 + sum(query.args);
  if (query.kind === "list") return 1 + sum(query.items);
  if (query.kind === "hash") return 3 * query.entries.length + sum(query.entries.map(([, value]) => value));
  if ("operand" in query) return 0.5 + costOf(query.operand);
  return "left" in query ? 0.5 + sum([query.left, query.right]) : 0.5;
}

function binary(kind: BinaryOperator, left: Search, right: Search): Search {
  switch (kind) {
    case ".":
      return (current) => {
        const value = left(current);
        return value === undefined ? undefined : right(value);
      };
    case "|":
      return (current) => right(left(current) ?? null) ?? null;
    case "||":
      return (current) => {
        const value = left(current);
        return isTruthy(value) ? value : (right(current) ?? null);
      };
    case "&&":
      return (current) => {
        const value = left(current);
        return isTruthy(value) ? right(current) : (value ?? null);
      };
    case "==":
    case "!=":
      return (current) => paidEqual(left(current) ?? null, right(current) ?? null) === (kind === "==");
    default: {
      const holds = ORDERS[kind];
      return (current) => {
        const a = left(current);
        const b = right(current);
        return typeOf(a) === "number" && typeOf(b) === "number" ? holds(a, b) : null;
      };
    }
  }
}

function projection(left: Search, right: Search, filter: Search | undefined, cost: number): Search {
  return (current) => {
    const items = left(current);
    if (!Array.isArray(items)) return null;
    spend(items.length * cost);
    const results: unknown[] = [];
    for (const item of items) {
      const result = !filter || isTruthy(filter(item)) ? right(item) : null;
      if (result != null) results.push(result);
    }
    return results;
  };
}

function slice(items: readonly unknown[], [start, stop, step = 1]: (number | undefined)[]): unknown[] {
  const mirrored = (bound: number | undefined): number | undefined =>
    bound === undefined ? bound : -1 - bound;
  const span =
    step > 0 ? items.slice(start, stop) : items.toReversed().slice(mirrored(start), mirrored(stop));
  return span.filter((_, index) => index % step === 0);
}

function call(name: string, args: readonly Search[], functions: Functions): Search {
  const signature = Object.keys(functions).find((key) => key.startsWith(`${name}(`));
  if (signature === undefined) throw new SourceError(`there is no function ${name}`);
  const types = (signature.slice(name.length).match(/[\w|]+/g) ?? []).map((type) => type.split("|"));
  if (signature.includes("...") ? args.length < types.length : args.length !== types.length)
    throw new SourceError(`wrong number of arguments for ${signature}`);
  const run = functions[signature] as (...values: unknown[]) => unknown;

  return (current) => {
    const values = args.map((arg, index) => {
      const value = arg(current) ?? null;
      const allowed = types[index] ?? types.at(-1) ?? [];
      if (allowed[0] !== "any" && !allowed.includes(typeOf(value)))
        throw new QueryError(
          `${name}() takes ${allowed.join(" or ")} as argument ${index + 1}, not ${typeOf(value)}`,
        );
      if (typeof value === "string") spend(1 + value.length / 16);
      else spend(Array.isArray(value) ? value.length : 1);
      return value;
    });
    return run(...values) ?? null;
  };
}
