// Hosts a module from `opa build -t wasm`. Its heap is a stack of three layers, each kept for as long as
// it holds: the inventory, the review, and the scratch space of one evaluation.

import type { UnknownObject } from "../../kubernetes/objects.ts";
import { isAboutNamespace, type AdmissionRequest } from "../../kubernetes/review.ts";
import {
  BudgetExceeded,
  isExhaustion,
  MAX_STEPS,
  paid,
  paidText,
  spend,
  spendOnText,
  stepsLeft,
} from "../../values/budget.ts";
import { getOrInsert } from "../../values/collections.ts";
import { HandlerError } from "../../values/errors.ts";
import { parseJson, stringifyJson } from "../../values/json-text.ts";
import { own, setOwn, type JsonRecord } from "../../values/json.ts";
import { wildcardMatches } from "../../values/wildcard.ts";
import { cutTo, type FieldTree } from "./field-tree.ts";
import { JsonText, parseTerm, type Term } from "./terms.ts";
import { Wasm, type WasmModule } from "./wasm.ts";

/** The synced objects, a list for each kind. */
export type Inventory = readonly (readonly UnknownObject[])[];
export type Builtins = Readonly<Record<string, (...args: Term[]) => unknown>>;

/** What the whole module can read. */
export interface Readable {
  reviewFields: FieldTree;
  dataFields: FieldTree;
  /** Patterns of the namespaces that the inventory leaves out. */
  unsynced: string[];
}

type Exports = Record<
  | "builtins"
  | "entrypoints"
  | "eval"
  | `opa_eval_ctx_${"new" | "set_input" | "set_data" | "set_entrypoint" | "get_result"}`
  | `opa_heap_ptr_${"get" | "set"}`
  | `opa_${"json_parse" | "json_dump" | "value_dump" | "malloc" | "free"}`,
  (...args: number[]) => number
> &
  Record<typeof TICKS_EXPORT, { value: number }>;

/** The build adds this counter to the module, which traps when it falls below zero. */
export const TICKS_EXPORT = "postern_ticks";
/** A tick is a turn of one of the module's inner loops, most of which go over bytes. */
export const TICKS_A_STEP = 16;
/** The build puts this before the name of a built-in that the host replaces. */
export const REPLACEMENT_PREFIX = "postern_host.";

const STEPS_TO_EVALUATE = 100;
const STEPS_TO_CALL_HOST = 60;
const STEPS_TO_RECALL = 3;

const PAGES_PER_MIB = 16;
/** Half of what a Worker may use. */
const MAX_MIB = 64;
/** The module's stack lies at the bottom of its memory, so that overrunning it traps. */
const TRAPPED = "a value is nested too deeply for Rego's stack, or a pattern is too large";
const encoder = new TextEncoder();
const decoder = new TextDecoder();

/** Calls of built-ins and their results, filed by the built-in's number and then by each argument's address. */
class Calls {
  result: number | undefined;
  #next: Map<number, Calls> | undefined;

  after(key: number): Calls {
    return getOrInsert((this.#next ??= new Map<number, Calls>()), key, () => new Calls());
  }
}

export class Instance {
  readonly opa: Exports;
  readonly entrypoints: Record<string, number>;
  /** The built-in functions that the module leaves to its host, by number. */
  readonly wanted: string[] = [];
  readonly base: number;
  readonly #memory = new Wasm.Memory({ initial: 4 * PAGES_PER_MIB, maximum: MAX_MIB * PAGES_PER_MIB });
  readonly #builtins: Builtins;
  readonly #true: number;
  readonly #false: number;
  /** What the counter held when it was last settled. */
  #ticks = 0;
  /** The values below this address outlast the evaluation, so their addresses tell them apart. */
  #scratch = 0;
  /** Those of this evaluation. A join makes the same ones again for each stored object. */
  #calls = new Calls();

  constructor(module: WasmModule, builtins: Builtins) {
    this.#builtins = builtins;
    const builtin = (id: number, _context: number, ...addresses: number[]): number => {
      spend(STEPS_TO_RECALL);
      if (addresses.some((address) => address >= this.#scratch)) return this.#call(id, addresses);
      let calls = this.#calls.after(id);
      for (const address of addresses) calls = calls.after(address);
      return (calls.result ??= this.#call(id, addresses));
    };
    const env = {
      memory: this.#memory,
      opa_abort: (address: number): never => {
        const cause = this.#textAt(address);
        throw cause.startsWith("opa_malloc")
          ? new BudgetExceeded(`Rego needs more than its ${MAX_MIB} MiB of memory`)
          : new HandlerError("Rego failed", cause);
      },
      opa_println: (): void => {},
      ...Object.fromEntries([0, 1, 2, 3, 4].map((arity) => [`opa_builtin${arity}`, builtin])),
    };
    this.opa = new Wasm.Instance(module, { env }).exports as Exports;
    this.entrypoints = this.read(this.opa.entrypoints()) as Record<string, number>;
    for (const [name, id] of Object.entries(this.read(this.opa.builtins()) as Record<string, number>))
      this.wanted[id] = name.replace(REPLACEMENT_PREFIX, "");
    this.#true = this.#parse("true");
    this.#false = this.#parse("false");
    this.base = this.opa.opa_heap_ptr_get();
  }

  /** Lets the module do as much as the budget has left. */
  grant(): void {
    this.#ticks = Math.floor(Math.min(stepsLeft(), MAX_STEPS) * TICKS_A_STEP);
    this.opa[TICKS_EXPORT].value = this.#ticks;
  }

  /** Pays for what the module has done since. */
  settle(): void {
    const left = this.opa[TICKS_EXPORT].value;
    spend((this.#ticks - left) / TICKS_A_STEP);
    if (left < 0) throw new BudgetExceeded();
    this.grant();
  }

  run(entrypoint: string, data: Layer, input: Layer): unknown[] {
    const { opa } = this;
    this.#calls = new Calls();
    this.#scratch = input.end;
    opa.opa_heap_ptr_set(input.end);
    const context = opa.opa_eval_ctx_new();
    opa.opa_eval_ctx_set_input(context, input.address);
    opa.opa_eval_ctx_set_data(context, data.address);
    opa.opa_eval_ctx_set_entrypoint(context, this.entrypoints[entrypoint]!);
    opa.eval(context);
    return (this.read(opa.opa_eval_ctx_get_result(context)) as [{ result: unknown[] }])[0].result;
  }

  read(address: number): unknown {
    return parseJson(this.#textAt(this.opa.opa_json_dump(address)));
  }

  /** Drops all that is above `from`, and puts a JSON value there. */
  layer(from: number, json: string): Layer {
    this.opa.opa_heap_ptr_set(from);
    const address = this.#parse(json);
    return { address, end: this.opa.opa_heap_ptr_get() };
  }

  /** The address of a built-in's result, or zero for undefined. */
  #call(id: number, addresses: readonly number[]): number {
    this.settle();
    spend(STEPS_TO_CALL_HOST);
    const args = addresses.map((address) => {
      const dumped = this.opa.opa_value_dump(address);
      const term = parseTerm(this.#textAt(dumped));
      this.opa.opa_free(dumped);
      return term;
    });
    let result: unknown;
    try {
      result = own(this.#builtins, this.wanted[id]!)!(...args);
    } catch (error) {
      // As in OPA, a built-in that fails is undefined.
      if (isExhaustion(error) || error instanceof HandlerError) throw error;
    }
    if (result === undefined) return 0;
    if (typeof result === "boolean") return result ? this.#true : this.#false;
    return this.#parse(result instanceof JsonText ? result.text : stringifyJson(result));
  }

  #parse(text: string): number {
    spendOnText(text.length);
    // Most text is ASCII, and is encoded straight into place.
    for (let size = text.length; ; size = encoder.encode(text).length) {
      const address = this.opa.opa_malloc(size);
      const { read, written } = encoder.encodeInto(text, new Uint8Array(this.#memory.buffer, address, size));
      if (read < text.length) continue;
      const value = this.opa.opa_json_parse(address, written);
      // As a built-in's result, zero would pass for undefined.
      if (value === 0) throw new HandlerError("Rego cannot read a value");
      return value;
    }
  }

  #textAt(address: number): string {
    const bytes = new Uint8Array(this.#memory.buffer, address);
    return paidText(decoder.decode(bytes.subarray(0, bytes.indexOf(0))));
  }
}

interface Layer {
  address: number;
  end: number;
}

/** A review as Rego reads it. */
interface Input {
  namespace: object | undefined;
  json: string;
}

export class Machine {
  readonly #start: () => Instance;
  readonly #readable: Readable;
  #instance: Instance | undefined;
  #data: (Layer & { inventory: Inventory }) | undefined;
  #input: (Layer & { of: Input }) | undefined;
  /** These outlast an instance, so that a review is written out once however many evaluations are cut short. */
  readonly #inputs = new WeakMap<AdmissionRequest, Input>();

  constructor(module: WasmModule, builtins: Builtins, readable: Readable) {
    this.#readable = readable;
    this.#start = () => new Instance(module, builtins);
  }

  /** Without a namespace or an inventory, whichever is loaded stays: the entrypoint does not read it. */
  evaluate(
    entrypoint: string,
    request: AdmissionRequest,
    namespace?: object,
    inventory?: Inventory,
  ): unknown[] {
    spend(STEPS_TO_EVALUATE);
    const input = this.#inputFor(request, namespace);
    const { dataFields, unsynced } = this.#readable;
    try {
      const instance = (this.#instance ??= this.#start());
      instance.grant();
      if (!this.#data || (inventory && !isSame(inventory, this.#data.inventory))) {
        const lists = inventory ?? [];
        const json = stringifyJson(cutTo(dataFields, { inventory: treeOf(lists, unsynced) }));
        this.#data = { ...instance.layer(instance.base, json), inventory: lists };
        this.#input = undefined;
      }
      if (this.#input?.of !== input)
        this.#input = { ...instance.layer(this.#data.end, input.json), of: input };
      const result = instance.run(entrypoint, this.#data, this.#input);
      instance.settle();
      return result;
    } catch (error) {
      const instance = this.#instance;
      // An evaluation that was cut short leaves the module's stack and heap in disorder.
      this.#instance = this.#data = this.#input = undefined;
      instance?.settle();
      throw error instanceof Wasm.RuntimeError ? new BudgetExceeded(TRAPPED) : error;
    }
  }

  #inputFor(request: AdmissionRequest, namespace: object | undefined): Input {
    const known = this.#inputs.get(request);
    if (known && (!namespace || namespace === known.namespace)) {
      // After a cut it goes into fresh memory, which is many times as slow.
      if (!this.#instance) spend(known.json.length);
      return known;
    }
    const object = request.operation === "DELETE" ? request.oldObject : request.object;
    const review = { ...request, object, namespaceObject: namespace };
    // The API server puts a Namespace in itself, and Gatekeeper takes it out again.
    if (isAboutNamespace(request)) review.namespace = undefined;
    const input = { namespace, json: stringifyJson(cutTo(this.#readable.reviewFields, review)) };
    this.#inputs.set(request, input);
    return input;
  }
}

/** Facts are frozen, so the same objects are the same facts. */
function isSame(left: Inventory, right: Inventory): boolean {
  const isSameList = (list: Inventory[number], other: Inventory[number]): boolean =>
    list === other || (list.length === other.length && paid(list).every((one, at) => one === other[at]));
  return left.length === right.length && left.every((list, index) => isSameList(list, right[index]!));
}

function treeOf(inventory: Inventory, unsynced: readonly string[]): JsonRecord {
  const root: JsonRecord = {};
  for (const object of inventory.flat()) {
    spend(10);
    const { namespace, name = "" } = object.metadata;
    const home = object.kind === "Namespace" && object.apiVersion === "v1" ? name : namespace;
    if (home && unsynced.some((pattern) => wildcardMatches(pattern, home))) continue;
    let node = root;
    const scope = namespace ? ["namespace", namespace] : ["cluster"];
    for (const key of [...scope, object.apiVersion, object.kind]) {
      if (!Object.hasOwn(node, key)) setOwn<unknown>(node, key, {});
      node = node[key] as JsonRecord;
    }
    setOwn<unknown>(node, name, object);
  }
  return root;
}
