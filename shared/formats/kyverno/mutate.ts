import type { ReviewedObject } from "../../kubernetes/review.ts";
import type { Shape } from "../../kubernetes/shapes.ts";
import { maySupply } from "../../languages/jmespath/sources.ts";
import { isExhaustion } from "../../values/budget.ts";
import { HandlerError } from "../../values/errors.ts";
import { applyPatch, type Instruction } from "../../values/json-patch.ts";
import { isRecord, jsonEqual, valueAt, type JsonRecord } from "../../values/json.ts";
import type { Modules } from "../common/modules.ts";
import type { Edit } from "./body.ts";
import { compileLoop } from "./foreach.ts";
import { applyOverlays } from "./overlay.ts";
import type { Revision } from "./revision.ts";
import type { Scope } from "./scope.ts";
import type { Fill, Templates } from "./templates.ts";

export type Rewrite = (scope: Scope, revision: Revision) => Revision;

export function compileEdit(edit: Edit, templates: Templates, modules: Modules, nesting = 0): Rewrite {
  const { foreach, patchStrategicMerge, patchesJson6902 } = edit;
  if (foreach) return compileLoops(foreach, templates, modules, nesting);
  if (patchStrategicMerge !== undefined) {
    const patchOf = templates.value(patchStrategicMerge);
    const { shapeOf, fieldShape } = modules.shapes!;
    const podShape = (): Shape => shapeOf("v1", "Pod");
    const ownShape = ({ apiVersion, kind }: JsonRecord): Shape =>
      kind === "Pod" ? podShape() : shapeOf(apiVersion, kind);
    return (scope, revision) =>
      revision.with(
        { document: patchOf(scope), shapeOf: scope.evaluation.isTemplate ? podShape : ownShape, fieldShape },
        applyOverlays,
      );
  }
  const patchOf =
    typeof patchesJson6902 === "string"
      ? computedPatch(patchesJson6902, templates, modules)
      : templates.value(patchesJson6902);
  return (scope, revision) => {
    const patch = patchOf(scope);
    if (!Array.isArray(patch) || !patch.every(isInstruction))
      throw new HandlerError("its JSON patch is not a list of operations, each with an op and a path");
    return revision.with(patch, applyJsonPatches);
  };
}

function applyJsonPatches(object: ReviewedObject, patches: Instruction[][]): ReviewedObject {
  try {
    return applyPatch(object, patches.flat(), { lenient: true });
  } catch (error) {
    if (isExhaustion(error)) throw error;
    throw new HandlerError("its JSON patch does not apply", (error as Error).message);
  }
}

function isInstruction(item: unknown): item is Instruction {
  return isRecord(item) && typeof item.op === "string" && typeof item.path === "string";
}

/** What can end a value in JSON or YAML. */
const STRUCTURE = /["'\\,[\]{}\n\r]/;

/** A patch that is one variable, which gives a list of operations or its text. */
function computedPatch(variable: string, templates: Templates, { parseYaml }: Modules): Fill {
  const read = templates.value(variable);
  return (scope) => {
    const patch = read(scope);
    if (typeof patch !== "string") return patch;
    const sources = templates.sourcesOfValue(variable, scope);
    if (sources.some((source) => source.isSpliced && maySupply(source, STRUCTURE)))
      throw new HandlerError(
        "the request's text could add operations to its JSON patch; build the patch as a list, not as text",
      );
    try {
      return parseYaml!(patch) ?? [];
    } catch (error) {
      if (isExhaustion(error)) throw error;
      throw new HandlerError("its JSON patch is neither JSON nor YAML");
    }
  };
}

function compileLoops(
  foreach: NonNullable<Edit["foreach"]>,
  templates: Templates,
  modules: Modules,
  nesting: number,
): Rewrite {
  const loops = foreach.map((one) => ({
    ...compileLoop(one, nesting, templates),
    // A merge moves its item to the front, so going backwards keeps the list's order.
    backwards: one.order ? one.order === "Descending" : one.patchStrategicMerge !== undefined,
    rewrite: compileEdit(one, templates, modules, nesting + 1),
  }));
  return (start, given) => {
    let revision = given;
    for (const { itemsOf, enter, applies, backwards, rewrite } of loops) {
      const outer = seeing(revision, given, start);
      const entries = [...itemsOf(outer).entries()].filter(([, item]) => item != null);
      for (const [index, item] of backwards ? entries.reverse() : entries) {
        const scope = enter(outer, item, index);
        if (applies(scope)) revision = rewrite(scope, revision);
      }
    }
    return revision;
  };
}

/** `request.object` stands still during a loop, and catches up after one that changed the object. */
function seeing(revision: Revision, given: Revision, start: Scope): Scope {
  if (revision === given) return start;
  return start.with("request.object", () =>
    jsonEqual(given.object, revision.object) ? valueAt(start.get("request"), ["object"]) : revision.object,
  );
}
