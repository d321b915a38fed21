// Stands in for the code of a project's libraries, which is too much to search. A library may change whatever it is
// handed, may call it at any time, and may give the running function other values than it gave the build.

import type * as ast from "acorn";
import {
  ANY_KEY,
  argumentsFrom,
  BY_LIBRARY,
  invoke,
  NOTHING,
  plainThing,
  Slot,
  union,
  type Call,
  type Site,
  type Thing,
} from "./heap.ts";
import { originAt, type Script } from "./scripts.ts";

export const FROM_LIBRARY = "a value that comes from a library";
export const LIBRARY_PATH = "unknown library";

/** The statements at the top of a bundle that are its libraries. */
export function libraryStatementsOf(script: Script, { body }: ast.Program): Set<ast.Node> {
  if (!script.bundle?.hasLibraries) return new Set();
  const statements = body.filter(
    (node) => !/^(Import|Export)/.test(node.type) && originAt(script, node.start)?.isLibrary,
  );
  const variables = (nodes: ast.AnyNode[]): ast.VariableDeclarator[] =>
    nodes.flatMap((node) => (node.type === "VariableDeclaration" ? node.declarations : []));
  const namesIn = (nodes: ast.AnyNode[]): Set<string> =>
    new Set(variables(nodes).flatMap(({ id }) => (id.type === "Identifier" ? id.name : [])));
  const inLibraries = namesIn(statements);
  const bundlers = namesIn(body.filter((node) => !originAt(script, node.start)));
  const calls = (node: ast.AnyNode | null | undefined, names: Set<string>): node is ast.CallExpression =>
    node?.type === "CallExpression" && node.callee.type === "Identifier" && names.has(node.callee.name);
  // The bundler imports a CommonJS library with `var name = __toESM(require_name())`.
  const imports = body.filter(
    (node) =>
      node.type === "VariableDeclaration" &&
      node.declarations.every(({ init }) => calls(init, bundlers) && calls(init.arguments[0], inLibraries)),
  );
  // It also defines `require`, for the libraries that use Node's own modules.
  const loaders = body.filter(
    ({ type, start, end }) =>
      type === "VariableDeclaration" &&
      !originAt(script, start) &&
      /\brequire\b/.test(script.source.slice(start, end)),
  );
  return new Set([...statements, ...imports, ...loaders]);
}

/** How far an operation looks: at which object it has, at its keys too, into lists, or into any object. */
export type Depth = "itself" | "keys" | "items" | "fields";

export class Library {
  /** Whatever comes from a library, be it a primitive, and whatever the load works out from that. */
  readonly thing: Thing = plainThing();
  /** The expressions that may have such a value during load. */
  readonly values = new Set<ast.Node>();
  /** The calls whose result is such a value, whatever their arguments are. */
  readonly results = new Set<ast.Node>();
  /** The offsets at which the functions end that a library may call during load. */
  readonly called = new Set<number>();
  readonly isPresent: boolean;
  readonly #handed = new Set<Thing>();

  /** `escape` is for what is handed over after load, too late to bear on what the load works out. */
  constructor(isPresent: boolean, escape: (slot: Slot, site: Site) => void) {
    this.isPresent = isPresent;
    this.thing.path = LIBRARY_PATH;
    this.thing.supply = () => this.thing;
    this.thing.run = (call) => {
      const given = union(call.self, argumentsFrom(call, 0));
      if (call.phase.isDuringLoad || call.phase === BY_LIBRARY) this.handOver(given, call.node);
      else escape(given, call);
      call.result.add(this.thing);
      if (call.phase.isDuringLoad) this.results.add(call.node);
    };
  }

  handOver(slot: Slot, node: ast.Node): void {
    slot.each((thing) => {
      if (thing.path !== undefined || this.#handed.has(thing)) return;
      this.#handed.add(thing);
      thing.changedAt ??= node;
      thing.field(ANY_KEY).add(this.thing);
      const any = this.thing.alone;
      const returned = invoke(thing.alone, { node, phase: BY_LIBRARY }, { self: any, rest: any });
      this.handOver(union(thing.contents, thing.parents, returned), node);
    });
  }

  /** What a write stores. A library that has it made decides whether it is made, and so what is stored. */
  stored(value: Slot, { node, phase }: Site): Slot {
    if (phase !== BY_LIBRARY) return value;
    this.handOver(value, node);
    return union(value, this.thing.alone);
  }

  /** Runs `then` once if the load finds a library's value in the slot. */
  whenIn(slot: Slot, { phase }: Site, depth: Depth, then: () => void): void {
    if (!this.isPresent || !phase.isDuringLoad || slot === NOTHING) return;
    const reached = new Slot().include(slot);
    let isFound = false;
    reached.each((thing) => {
      if (isFound) return;
      if (thing === this.thing) {
        isFound = true;
        then();
      } else if (thing.path !== undefined || depth === "itself") return;
      else if (depth === "fields" || (depth === "items" && !thing.isPlain)) reached.include(thing.contents);
      else thing.field(ANY_KEY).each((inner) => inner === this.thing && reached.add(inner));
    });
  }

  /** The result of an operator. */
  madeFrom(operands: readonly Slot[], site: Site, depth: Depth): Slot {
    if (!this.isPresent || !site.phase.isDuringLoad) return NOTHING;
    const result = new Slot();
    this.whenIn(union(...operands), site, depth, () => result.add(this.thing));
    return result;
  }

  /** One of JavaScript's own functions that works on a library's value counts as the library's. */
  takeOver(call: Call, inputs: Slot, depth: Depth): void {
    this.whenIn(inputs, call, depth, () => this.thing.run?.(call));
  }
}
