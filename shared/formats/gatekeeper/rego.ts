import type { Call } from "../../admission/context.ts";
import { asNeed, keyOfKind } from "../../lookups/feeds.ts";
import { HandlerError } from "../../values/errors.ts";
import { isRecord } from "../../values/json.ts";
import type { Modules } from "../common/modules.ts";
import { enclosingNamespace, lookUpNamespace } from "../common/namespaces.ts";
import type { Runner } from "../common/policy.ts";
import { withLookups, type Wait } from "../common/waiting.ts";
import { hostBuiltins } from "./builtins.ts";
import { Machine, type Inventory, type Readable } from "./machine.ts";
import { type WasmModule } from "./wasm.ts";

export interface RegoBody extends Readable {
  /** In the project's one WebAssembly module. It has the constraint's parameters built in. */
  entrypoint: string;
  /** Of that module, so that the project's version follows its Rego. */
  digest: string;
  readsInventory: boolean;
  readsNamespace: boolean;
}

export interface RegoModules extends Modules {
  /** The project's compiled Rego. */
  regoModule?: () => WasmModule;
}

const machines = new WeakMap<Modules, Machine>();

export const rego: Runner<RegoBody, RegoModules> = ({ body }, modules) => {
  const machine = machines.get(modules) ?? new Machine(modules.regoModule!(), hostBuiltins(modules), body);
  machines.set(modules, machine);

  return (_, call) =>
    withLookups(call, (wait) => {
      const inventory = body.readsInventory ? inventoryOf(call, wait) : undefined;
      const name = body.readsNamespace ? enclosingNamespace(call) : undefined;
      const namespace = name === undefined ? undefined : lookUpNamespace(call, wait, name);
      return machine.evaluate(body.entrypoint, call.request, namespace, inventory).map((violation) => {
        if (isRecord(violation) && typeof violation.msg === "string") return { message: violation.msg };
        throw new HandlerError("each violation must be an object with a string msg");
      });
    });
};

function inventoryOf(call: Call, wait: Wait): Inventory {
  return wait("inventory", () => {
    const kinds = (call.needs?.kinds ?? []).map((need) => asNeed(need).kind);
    const distinct = new Map(kinds.map((kind) => [keyOfKind(kind), kind]));
    return Promise.all([...distinct.values()].map((kind) => call.facts.list(kind))) as Promise<Inventory>;
  });
}
