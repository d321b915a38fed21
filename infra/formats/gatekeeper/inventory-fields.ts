// The fields of `data` that templates can read. Whole objects would fill the module's memory at a few thousand.

import { ANY_FIELD, type FieldTree } from "../../../shared/formats/gatekeeper/field-tree.ts";
import { groupBy, unique } from "../../../shared/values/collections.ts";
import type { Outline } from "./outline.ts";
import type { Definition } from "./uses.ts";

interface Read {
  path: string[];
  isWhole: boolean;
}

interface Rule extends Definition {
  module: Outline;
  /** The module's place below `data`. */
  home: string[];
}

/** A variable of a rule may hold the value at a path below `data`. */
interface Holding {
  rule: Rule;
  variable: string;
  path: string[];
}

/** A template may give these names, which `object.get`, `:=`, `=` and `in` go by, another meaning. */
const FOLLOWED_BUILT_INS = ["object", "assign", "eq", "internal"];
const EVERYTHING: Read[] = [{ path: [], isWhole: true }];
/** Variables are told apart by name alone, so two of one name can lead round in a circle. */
const MAX_DEPTH = 32;
const MAX_HOLDINGS = 20_000;

/** Each template is its own module, followed by its libs. */
export function dataFieldsOf(templates: readonly (readonly Outline[])[]): FieldTree {
  const reads = templates.flatMap(readsOf);
  return treeOf(reads.filter(({ path }) => path[0] !== "lib"));
}

/** Follows each value from `data` through variables and the arguments of functions. */
function readsOf(modules: readonly Outline[]): Read[] {
  const rules = modules.flatMap((module, position) =>
    module.definitions.map((one): Rule => ({
      ...one,
      module,
      home: position > 0 ? module.package.path : [],
    })),
  );
  const isShadowed = ({ name, module }: Rule): boolean =>
    FOLLOWED_BUILT_INS.some((builtIn) => name[0] === builtIn || module.imports.has(builtIn));
  if (rules.some((rule) => rule.hasStandIns || isShadowed(rule))) return EVERYTHING;
  const byName = groupBy(rules, ({ home, name }) => ["data", ...home, ...name].join("\0"));
  const calledBy = ({ module, home }: Rule, [first = "", ...rest]: string[]): Rule[] => {
    const start = first === "data" ? [first] : (module.imports.get(first) ?? ["data", ...home, first]);
    return byName.get([...start, ...rest].join("\0")) ?? [];
  };
  const globals = new Set([
    "input",
    "data",
    ...rules.flatMap(({ name, module }) => [name[0], ...module.imports.keys()]),
  ]);

  const holdings = rules.flatMap((rule) =>
    [...rule.module.imports, ["data", ["data"]] as const].flatMap(([variable, [root, ...path]]): Holding[] =>
      root === "data" ? [{ rule, variable, path }] : [],
    ),
  );
  const reads: Read[] = [];
  for (const { rule, variable, path: start } of holdings) {
    if (holdings.length > MAX_HOLDINGS) return EVERYTHING;
    for (const { path: rest, purpose } of rule.uses.filter((use) => use.variable === variable)) {
      const path = [...start, ...rest];
      let receivers: { rule: Rule; variable: string | undefined }[] = [];
      if (purpose.kind === "binding" && !(purpose.mayCompare && globals.has(purpose.name)))
        receivers = [{ rule, variable: purpose.name }];
      if (purpose.kind === "argument")
        receivers = calledBy(rule, purpose.callee).map((one) => ({
          rule: one,
          variable: one.parameters[purpose.position],
        }));
      const isFollowed =
        receivers.length > 0 && receivers.every((one) => one.variable) && path.length < MAX_DEPTH;
      if (isFollowed) holdings.push(...receivers.map((one) => ({ ...one, path }) as Holding));
      reads.push({ path, isWhole: !isFollowed && purpose.kind !== "presence" });
    }
  }
  return reads;
}

function treeOf(reads: readonly Read[]): FieldTree {
  if (reads.some(({ path, isWhole }) => isWhole && path.length === 0)) return true;
  const below = (field: string): Read[] =>
    reads
      .filter(({ path }) => path[0] === field || path[0] === ANY_FIELD)
      .map(({ path, isWhole }) => ({ path: path.slice(1), isWhole }));
  const fields = unique(reads.flatMap(({ path }) => path.slice(0, 1)));
  return Object.fromEntries(fields.map((field) => [field, treeOf(below(field))]));
}
