// Looks inside live functions: their syntax, and the variables that they have captured.

import { Session, type Debugger, type Runtime } from "node:inspector";
import { parseExpressionAt, type Node } from "acorn";
import { getOrInsert } from "../../shared/values/collections.ts";
import { memo } from "./memos.ts";

export type AnyFunction = (...args: never[]) => unknown;

const OPTIONS = {
  ecmaVersion: "latest",
  sourceType: "module",
  allowSuperOutsideMethod: true,
  checkPrivateFields: false,
} as const;

const trees = memo<string, Node | undefined>();

/** A function or a class. A method comes inside an object literal. Undefined for native code. */
export function treeOf(fn: AnyFunction): Node | undefined {
  const source = Function.prototype.toString.call(fn);
  return getOrInsert(trees, source, () => parse(source) ?? parse(`{${source}}`));
}

function parse(source: string): Node | undefined {
  try {
    const tree = parseExpressionAt(source, 0, OPTIONS);
    return tree.end === source.length ? tree : undefined;
  } catch {
    return undefined;
  }
}

let session: Session | undefined;

function connected(): Session {
  if (!session) (session = new Session()).connect();
  return session;
}

/** A session on this thread answers before `post` returns. */
function ask<Result>(method: string, parameters: object): Result {
  let answer: unknown;
  connected().post(method, parameters, (error, result) => (answer = error ?? result));
  if (answer instanceof Error) throw answer;
  return answer as Result;
}

/** The inspector deals in IDs of objects. Real values go to it and come back through this global. */
const HATCH = "__posternHatch";
const hatch = globalThis as Record<string, unknown>;

interface Properties {
  internalProperties?: Runtime.InternalPropertyDescriptor[];
  privateProperties?: Runtime.InternalPropertyDescriptor[];
}

/** An object's private fields, and internal slots such as `[[Scopes]]`. */
export function hiddenStateOf(object: object): Map<string, unknown> {
  hatch[HATCH] = object;
  const objectGroup = HATCH;
  const { objectId } = ask<Runtime.EvaluateReturnType>("Runtime.evaluate", {
    expression: HATCH,
    objectGroup,
  }).result;
  const found = ask<Properties>("Runtime.getProperties", { objectId, ownProperties: true });
  const slots = [...(found.internalProperties ?? []), ...(found.privateProperties ?? [])];
  ask("Runtime.callFunctionOn", {
    objectId,
    functionDeclaration: `function (...values) { globalThis.${HATCH} = values; }`,
    arguments: slots.map(({ value: remote }) => ({
      objectId: remote?.objectId,
      value: remote?.value as unknown,
      unserializableValue: remote?.unserializableValue,
    })),
  });
  const values = hatch[HATCH] as unknown[];
  delete hatch[HATCH];
  ask("Runtime.releaseObjectGroup", { objectGroup });
  return new Map(slots.map(({ name }, index) => [name, values[index]]));
}

interface Inside {
  scopes: Record<string, unknown>[];
  location: Debugger.Location | undefined;
}

const insides = new WeakMap<AnyFunction, Inside>();

function insideOf(fn: AnyFunction): Inside {
  let inside = insides.get(fn);
  if (!inside) {
    const hidden = hiddenStateOf(fn);
    const listed = (hidden.get("[[Scopes]]") ?? []) as ArrayLike<{ object: Record<string, unknown> }>;
    // The last is the global object.
    const scopes = Array.from(listed, ({ object }) => object).slice(0, -1);
    inside = { scopes, location: hidden.get("[[FunctionLocation]]") as Debugger.Location | undefined };
    insides.set(fn, inside);
  }
  return inside;
}

/** The innermost scope around a function that has a variable. Undefined for a global. */
export function scopeHolding(name: string, fn: AnyFunction): Record<string, unknown> | undefined {
  return insideOf(fn).scopes.find((scope) => name in scope);
}

/** Undefined for native code. */
export function locationOf(fn: AnyFunction): Debugger.Location | undefined {
  return insideOf(fn).location;
}

let scripts: Map<string, Debugger.ScriptParsedEventDataType> | undefined;

/** The first call is slow. */
function scriptOf(scriptId: string): Debugger.ScriptParsedEventDataType | undefined {
  if (!scripts) {
    const parsed = (scripts = new Map());
    connected().on("Debugger.scriptParsed", ({ params }) => parsed.set(params.scriptId, params));
    ask("Debugger.enable", {});
    ask("Debugger.setSkipAllPauses", { skip: true });
  }
  return scripts.get(scriptId);
}

/** Much of Node is JavaScript, and from its variables the whole process can be reached. */
export function isPartOfNode(fn: AnyFunction): boolean {
  const location = locationOf(fn);
  return location !== undefined && scriptOf(location.scriptId)?.url.startsWith("node:") === true;
}

/** A script's text, and the position at which V8 takes it to start. */
export function sourceOfScript(scriptId: string): { source: string; line: number; column: number } {
  const { startLine: line = 0, startColumn: column = 0 } = scriptOf(scriptId) ?? {};
  const { scriptSource } = ask<Debugger.GetScriptSourceReturnType>("Debugger.getScriptSource", { scriptId });
  return { source: scriptSource, line, column };
}
