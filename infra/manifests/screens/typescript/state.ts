// What in one script may differ between the build and the running function.

import { parse, type Node } from "acorn";
import { getOrInsert, groupBy } from "../../../../shared/values/collections.ts";
import { Flow, type Made } from "./flow.ts";
import {
  AFTER_LOAD,
  invoke,
  settle,
  Slot,
  Thing,
  TooMuchCode,
  treeThing,
  type Call,
  type Key,
} from "./heap.ts";
import { libraryStatementsOf, type Library } from "./library.ts";
import { hasSeenPatch } from "./patches.ts";
import type { Script } from "./scripts.ts";
import { findUnsteady, type Unsteady } from "./unsteady.ts";

export interface State {
  /** By the offset at which they end. */
  functions: Map<number, Made[]>;
  /** What may be the config's `clusters`. */
  clusters: Thing[];
  /** Stands for the context's cluster, if some code may change that. */
  changedCluster?: Thing;
  unsteady: Unsteady["bindings"];
  library?: Library;
  /** Why nothing in the script can be relied on. */
  fault?: { construct: string; node?: Node };
}

export function stateOf(script: Script): State {
  try {
    return analyse(script);
  } catch (error) {
    if (!(error instanceof TooMuchCode)) throw error;
    const fault = { construct: "more code than can be searched for changes to state" };
    return { functions: new Map(), clusters: [], unsteady: new Map(), fault };
  }
}

const PATCH = "a change to one of JavaScript's own objects";

function analyse(script: Script): State {
  const { source, bundle } = script;
  // Postern's own files are modules too, and a Kyverno rule's podSecurity is screened from them.
  const sourceType = "module";
  const program = parse(source, { ecmaVersion: "latest", sourceType, allowReturnOutsideFunction: true });
  const flow = new Flow(program, source, libraryStatementsOf(script, program));
  const request = new Request();
  runHandlers(flow, request, program);
  if (!bundle) flow.callTheRest();
  const { bindings, anywhere } = bundle ? findUnsteady(flow, program) : { bindings: new Map() };
  const faults: [Node | undefined, string][] = [
    [flow.runtime.patchedAt, PATCH],
    [flow.evalAt, "eval"],
    [anywhere?.node, readAtLoad(anywhere?.name ?? "")],
  ];
  const [node, construct = ""] = (bundle && faults.find(([at]) => at)) ?? [];
  const unplaced = bundle && hasSeenPatch() ? { construct: PATCH } : undefined;
  return {
    functions: groupBy(flow.functions, (made) => made.node.end),
    clusters: flow.defaultExport.things.flatMap((config) => config.field("clusters").things),
    changedCluster: bundle && request.cluster.changedAt && request.cluster,
    unsteady: bindings,
    library: flow.runtime.library,
    fault: node ? { construct, node } : unplaced,
  };
}

export function readAtLoad(name: string): string {
  return `a value that comes from ${name} as the project loads`;
}

/** Stands for what the engine hands to handlers. */
class Request {
  readonly cluster = treeThing();
  /** A handler may not change this. */
  readonly readOnly: Thing = this.#answering(() => this.readOnly);
  readonly context = this.#answering((key) => (key === "cluster" ? this.cluster : this.readOnly));
  readonly #parts = new Map<string, Thing>();

  constructor() {
    this.context.supplied.add(this.cluster);
  }

  /** The parts of a draft are told apart by their last key, so that what is put there can be followed. */
  draft(name: string): Thing {
    return getOrInsert(this.#parts, name, () =>
      this.#answering((key) => this.draft(typeof key === "string" ? key : `${name.replace("[]", "")}[]`)),
    );
  }

  #answering(supply: (key: Key) => Thing): Thing {
    const thing = Object.assign(new Thing(), { supplied: new Slot() });
    thing.run = ({ result }: Call) => result.add(this.readOnly);
    thing.supply = (key) => {
      const part = supply(key);
      thing.supplied.add(part);
      return part;
    };
    return thing;
  }
}

/** Calls the config's handlers as the engine does. */
function runHandlers(flow: Flow, request: Request, node: Node): void {
  const { runtime } = flow;
  const site = { node, phase: AFTER_LOAD };
  const handlers = new Slot().include(runtime.read(flow.defaultExport, "handlers", site));
  const lists = new Slot();
  handlers.each((thing) => thing.isPlain || lists.add(thing));
  handlers.include(runtime.itemsOf(lists, site), runtime.read(handlers, "withoutLookups", site));
  const run = (code: Slot, subject: Thing): Slot =>
    invoke(code, site, { self: handlers, args: [subject.alone, request.context.alone] });
  run(runtime.read(handlers, "validate", site), request.readOnly);
  const rewrites = runtime.read(handlers, "rewrite", site);
  // The code that makes drafts is left out: it writes only to copies of its own.
  const edits = runtime.read(rewrites, "edit", site);
  run(edits, request.draft(""));
  settle();
  for (const rewrite of rewrites.things)
    if (!edits.things.includes(rewrite) && !rewrite.fields.get("edit")?.things.length)
      run(rewrite.alone, request.readOnly);
  settle();
}
